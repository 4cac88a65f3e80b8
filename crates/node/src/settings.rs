//! What the flags of a node choose.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The ceiling of the crash back-off.
    pub max_restart_period: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_restart_period: Duration::from_secs(300) }
    }
}
