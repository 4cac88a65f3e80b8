//! The flags that every command which runs a node has.

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;
use clap::{Args, value_parser};
use coracle_images::Thresholds;
use coracle_node::Settings;
use coracle_runtime::LogConfig;

#[derive(Debug, Args)]
#[command(next_help_heading = "Node")]
pub struct NodeFlags {
    /// The longest wait before a container that keeps crashing is started again, or a failed pull is tried again
    #[arg(long, env = "CORACLE_MAX_CONTAINER_RESTART_PERIOD", value_name = "SECONDS")]
    #[arg(value_parser = value_parser!(u64).range(1..=300), default_value_t = 300)]
    max_container_restart_period: u64,

    #[command(flatten)]
    pub enrolment: crate::enrolment_flags::EnrolmentFlags,
    #[command(flatten)]
    pub network: crate::network_flags::NetworkFlags,
    #[command(flatten)]
    resources: crate::resource_flags::ResourceFlags,
    /// Run the pods of the manifests in this folder as static pods
    #[arg(long, env = "CORACLE_POD_MANIFEST_PATH", value_name = "DIR")]
    pod_manifest_path: Option<PathBuf>,
    /// The most that a shutdown of the host waits for pods to stop. 0s leaves them to the host
    #[arg(long, env = "CORACLE_SHUTDOWN_GRACE_PERIOD", value_name = "PERIOD", default_value = "90s")]
    #[arg(value_parser = coracle_node::period)]
    shutdown_grace_period: Duration,
    /// The last part of that, in which critical pods stop [default: a third]
    #[arg(long, env = "CORACLE_SHUTDOWN_GRACE_PERIOD_CRITICAL_PODS", value_name = "PERIOD")]
    #[arg(value_parser = coracle_node::period)]
    shutdown_grace_period_critical_pods: Option<Duration>,
    /// The size at which a container's log is set aside and a new one begun
    #[arg(long, env = "CORACLE_CONTAINER_LOG_MAX_SIZE", value_name = "MIB")]
    #[arg(value_parser = value_parser!(u64).range(1..=1 << 20), default_value_t = LogConfig::default().max_file_bytes >> 20)]
    container_log_max_size: u64,
    /// How many files of a container's log are kept, with the current one
    #[arg(long, env = "CORACLE_CONTAINER_LOG_MAX_FILES", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u32).range(2..=1000), default_value_t = LogConfig::default().max_files)]
    container_log_max_files: u32,
    /// How full the disk may be before a pull removes unused images first. 100 means never
    #[arg(long, env = "CORACLE_IMAGE_GC_HIGH_THRESHOLD", value_name = "PERCENT")]
    #[arg(value_parser = value_parser!(u8).range(..=100), default_value_t = Thresholds::default().high)]
    image_gc_high_threshold: u8,
    /// How full the disk may be afterwards
    #[arg(long, env = "CORACLE_IMAGE_GC_LOW_THRESHOLD", value_name = "PERCENT")]
    #[arg(value_parser = value_parser!(u8).range(..=100), default_value_t = Thresholds::default().low)]
    image_gc_low_threshold: u8,
    /// Let pods set these sysctls too; a name may end in *
    #[arg(long, env = "CORACLE_ALLOWED_UNSAFE_SYSCTLS", value_name = "NAME,...", value_delimiter = ',')]
    allowed_unsafe_sysctls: Vec<String>,
    /// The OCI runtime, with any flags, for a RuntimeClass's handler. runc, crun and runsc are found on the PATH
    #[arg(long, env = "CORACLE_RUNTIME_HANDLER", value_name = "NAME=PROGRAM,...", value_delimiter = ',')]
    runtime_handler: Vec<String>,
    /// Run pods in the containerd or CRI-O at this socket, which also connects them with its own CNI plugins
    #[arg(long, env = "CORACLE_CRI", value_name = "SOCKET", value_parser = socket, conflicts_with = "runtime_handler")]
    pub cri: Option<PathBuf>,
}

/// Takes the kubelet's form, `unix:///path`, too.
fn socket(text: &str) -> anyhow::Result<PathBuf> {
    let path = text.strip_prefix("unix://").unwrap_or(text);
    ensure!(!path.contains("://"), "only a Unix socket will do");
    Ok(std::path::absolute(path)?)
}

impl NodeFlags {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let (high, low) = (self.image_gc_high_threshold, self.image_gc_low_threshold);
        ensure!(low <= high, "--image-gc-low-threshold ({low}) is above --image-gc-high-threshold ({high})");
        let (max_file_bytes, max_files) = (self.container_log_max_size << 20, self.container_log_max_files);
        let grace = self.shutdown_grace_period;
        let critical_grace = self.shutdown_grace_period_critical_pods.unwrap_or(grace / 3);
        ensure!(
            critical_grace <= grace,
            "--shutdown-grace-period-critical-pods is longer than --shutdown-grace-period"
        );
        Ok(Settings {
            shutdown: coracle_node::ShutdownPolicy { grace, critical_grace },
            enrolment: self.enrolment.enrolment(),
            cri: self.cri.clone(),
            static_pods: self.pod_manifest_path.as_ref().map(std::path::absolute).transpose()?,
            logs: LogConfig { max_file_bytes, max_files, ..Default::default() },
            image_thresholds: Thresholds { high, low },
            containers: coracle_node::ContainerPolicy::new(&self.allowed_unsafe_sysctls, &self.runtime_handler)
                .map_err(anyhow::Error::msg)?,
            max_restart_period: Duration::from_secs(self.max_container_restart_period),
            resources: self.resources.policy()?,
        })
    }
}
