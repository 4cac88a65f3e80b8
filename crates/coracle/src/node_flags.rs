//! The flags that every command which runs a node has.

use std::time::Duration;

use clap::{Args, value_parser};
use coracle_node::Settings;

#[derive(Debug, Args)]
#[command(next_help_heading = "Node")]
pub struct NodeFlags {
    /// The longest wait before a container that keeps crashing is started again
    #[arg(long, env = "CORACLE_MAX_CONTAINER_RESTART_PERIOD", value_name = "SECONDS")]
    #[arg(value_parser = value_parser!(u64).range(1..=300), default_value_t = 300)]
    max_container_restart_period: u64,
}

impl NodeFlags {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        Ok(Settings { max_restart_period: Duration::from_secs(self.max_container_restart_period) })
    }
}
