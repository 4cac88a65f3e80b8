#![cfg(test)]

mod clients;
mod command;
mod forward;
