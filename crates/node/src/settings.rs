//! What the flags of a node choose.

use std::path::PathBuf;
use std::time::Duration;

use coracle_images::Thresholds;
use coracle_runtime::LogConfig;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The ceiling of the back-off after crashes and failed pulls.
    pub max_restart_period: Duration,
    pub resources: crate::ResourcePolicy,
    /// The folder of the manifests of static pods.
    pub static_pods: Option<PathBuf>,
    /// How containers' logs are rotated. Its path is not used.
    pub logs: LogConfig,
    pub enrolment: crate::Enrolment,
    pub image_thresholds: Thresholds,
    pub containers: crate::ContainerPolicy,
    /// The socket of the CRI runtime that takes the place of the embedded one.
    pub cri: Option<PathBuf>,
    pub shutdown: crate::ShutdownPolicy,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_restart_period: Duration::from_secs(300),
            resources: Default::default(),
            enrolment: Default::default(),
            static_pods: None,
            cri: None,
            shutdown: Default::default(),
            logs: LogConfig::default(),
            image_thresholds: Thresholds::default(),
            containers: Default::default(),
        }
    }
}
