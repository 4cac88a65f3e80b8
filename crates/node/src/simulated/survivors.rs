//! Simulated containers outlive the program, as real ones do. All that there is to know of them is in their pods.

use std::net::IpAddr;
use std::time::SystemTime;

use coracle_api::core::{self, Pod};
use coracle_images::Reference;
use coracle_rules::has_ended;
use coracle_runtime::{ContainerStatus, SandboxId, SandboxState, SandboxStatus};

use super::runtime::{Fate, new_id};
use crate::lifecycle::{Launch, Size, container_spec, recalled};
use crate::{Config, spec};

/// The sandbox and the address of a pod that has begun to run and has not ended.
pub fn of(pod: &Pod, config: &Config) -> Option<(SandboxStatus, IpAddr)> {
    let (status, id) = (&pod.status, SandboxId(new_id()));
    let address = status.pod_ip.parse().ok().filter(|_| !has_ended(pod))?;
    let reports = [&status.init_container_statuses, &status.container_statuses, &status.ephemeral_container_statuses];
    let containers = Vec::from_iter(reports.into_iter().flatten().flat_map(|report| runs(pod, report, &id)));
    if containers.is_empty() || !containers.iter().all(|container| Fate::is_told_by(&container.id)) {
        return None;
    }
    let (config, created_at) = (spec::sandbox(pod, config, 0).ok()?, SystemTime::now());
    Some((SandboxStatus { id, config, created_at, state: SandboxState::Ready, containers }, address))
}

/// The oldest first.
fn runs(pod: &Pod, report: &core::ContainerStatus, sandbox: &SandboxId) -> Vec<ContainerStatus> {
    let Some(spec) = container_spec(pod, &report.name) else { return Vec::new() };
    let has_its_image = spec.image.parse::<Reference>().is_ok_and(|name| name.to_string() == report.image);
    let image = if has_its_image { &spec.image } else { &report.image }.clone();
    let launch = Launch { sandbox: sandbox.clone(), name: report.name.clone(), image, attempt: 0, crashes: 0 };
    let size = Size::of(report.resources.as_deref().unwrap_or(&spec.resources));
    let mut runs = Vec::from_iter(recalled(report, SystemTime::now()));
    runs.sort_by_key(|run| run.attempt);
    runs.iter_mut().for_each(|run| run.labels = launch.labels().into_iter().chain([size.label()]).collect());
    if let Some(running) = runs.last_mut().filter(|_| report.state.running.is_some()) {
        running.exit = None;
    }
    runs
}
