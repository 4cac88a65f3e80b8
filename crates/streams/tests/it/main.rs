#![cfg(test)]

mod clients;
mod command;
mod feed;
mod forward;
