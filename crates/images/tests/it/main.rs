#![cfg(test)]

mod fixtures;
mod import;
mod pull;
mod registry;
mod store;
mod unpack;
