//! End-to-end tests, which run the built program as its users do.

mod cluster;
mod command_line;
mod controllers;
mod independent_client;
mod node;
mod pods;
mod scenarios;
