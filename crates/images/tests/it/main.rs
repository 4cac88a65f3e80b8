#![cfg(test)]

mod fixtures;
mod import;
mod pull;
mod reaching;
mod reclaim;
mod registry;
mod store;
mod trouble;
mod unpack;
