//! End-to-end tests, which run the built program as its users do.

mod access;
mod certificates;
mod cluster;
mod command_line;
mod control_plane;
mod controllers;
mod conversion;
mod independent_client;
mod node;
mod operations;
mod operator;
mod outside;
mod pod_security;
mod pods;
mod policies;
mod proxies;
mod quotas;
mod scenarios;
mod secrets;
mod simulated;
mod webhooks;
