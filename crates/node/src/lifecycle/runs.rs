//! The runs of one container: those that the runtime has, and those that only the pod's status recalls.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use coracle_api::core::{self, ContainerStateTerminated};
use coracle_runtime::{ContainerId, ContainerStatus, Exit, ExitReason, SandboxId, SandboxStatus};

use super::Launch;
use super::memory::SLOW_BACKOFF;
use crate::time::{between, from_api};

const CRASHES_LABEL: &str = "crashes";
const IMAGE_LABEL: &str = "image";
/// A run this long ends a series of crashes.
const STABLE_RUN: Duration = Duration::from_secs(600);
/// The exit code of a container that nobody saw end.
pub(super) const LOST_CODE: i32 = 137;

impl Launch {
    /// What the runtime keeps with the container, so that a restart of the node forgets none of it.
    pub fn labels(&self) -> BTreeMap<String, String> {
        [(CRASHES_LABEL.into(), self.crashes.to_string()), (IMAGE_LABEL.into(), self.image.clone())].into()
    }
}

pub(super) struct Run<'a> {
    pub status: Cow<'a, ContainerStatus>,
    /// `None` if the runtime has forgotten it.
    pub sandbox: Option<&'a SandboxId>,
}

impl Run<'_> {
    pub fn id(&self) -> &ContainerId {
        &self.status.id
    }

    pub fn exit(&self) -> Option<&Exit> {
        self.status.exit.as_ref()
    }

    pub fn succeeded(&self) -> bool {
        self.exit().is_some_and(|exit| exit.code == 0)
    }

    pub fn has_other_image(&self, image: &str) -> bool {
        self.status.labels.get(IMAGE_LABEL).is_some_and(|own| own != image)
    }

    /// The short runs in a row before this one, or none if this one was long.
    pub fn earlier_crashes(&self) -> u32 {
        match self.exit() {
            Some(exit) if between(self.status.started_at, exit.finished_at) >= STABLE_RUN => 0,
            _ => self.status.labels.get(CRASHES_LABEL).and_then(|count| count.parse().ok()).unwrap_or(0),
        }
    }

    /// The first restart comes at once.
    pub fn restart_delay(&self, ceiling: Duration) -> Duration {
        self.earlier_crashes().checked_sub(1).map_or(Duration::ZERO, |earlier| SLOW_BACKOFF.delay(earlier).min(ceiling))
    }
}

/// The runs of the container `name`, the oldest first. One that is reported as running but is gone ended at `lost_at`.
pub(super) fn runs_of<'a>(
    name: &str,
    sandboxes: &'a [SandboxStatus],
    reported: Option<&core::ContainerStatus>,
    lost_at: SystemTime,
) -> Vec<Run<'a>> {
    let mut runs = Vec::new();
    for sandbox in sandboxes {
        let own = sandbox.containers.iter().filter(|container| container.name == name);
        runs.extend(own.map(|status| Run { status: Cow::Borrowed(status), sandbox: Some(&sandbox.id) }));
    }
    for status in reported.into_iter().flat_map(|reported| recalled(reported, lost_at)) {
        if runs.iter().all(|run| run.status.attempt != status.attempt) {
            runs.push(Run { status: Cow::Owned(status), sandbox: None });
        }
    }
    runs.sort_by_key(|run| run.status.attempt);
    runs
}

/// The id within `scheme://id`.
pub(super) fn bare_id(reported: &str) -> Option<&str> {
    reported.split_once("://").map(|(_, id)| id)
}

/// The runs that a status tells of. One that it calls running ended at `lost_at`.
pub fn recalled(reported: &core::ContainerStatus, lost_at: SystemTime) -> impl Iterator<Item = ContainerStatus> {
    let latest = u32::try_from(reported.restart_count).unwrap_or(0);
    let ended = |state: &ContainerStateTerminated| {
        let attempt = if state.container_id == reported.container_id { latest } else { latest.checked_sub(1)? };
        let known = [ExitReason::Completed, ExitReason::Error, ExitReason::OomKilled, ExitReason::StartError];
        let exit = Exit {
            code: state.exit_code,
            reason: known.into_iter().find(|reason| reason.as_str() == state.reason).unwrap_or(ExitReason::Unknown),
            message: state.message.clone(),
            finished_at: state.finished_at.map_or(UNIX_EPOCH, from_api),
        };
        Some((ContainerId(bare_id(&state.container_id)?.into()), attempt, state.started_at, exit))
    };
    let lost = reported.state.running.as_ref().and_then(|running| {
        let message = "The container was gone when the node came back".into();
        let exit = Exit { code: LOST_CODE, reason: ExitReason::Unknown, message, finished_at: lost_at };
        Some((ContainerId(bare_id(&reported.container_id)?.into()), latest, running.started_at, exit))
    });
    let ends = [&reported.state, &reported.last_state].map(|state| state.terminated.as_deref().and_then(ended));
    ends.into_iter().chain([lost]).flatten().map(|(id, attempt, started_at, exit)| ContainerStatus {
        id,
        name: reported.name.clone(),
        attempt,
        labels: BTreeMap::new(),
        image: reported.image.clone(),
        image_id: reported.image_id.clone(),
        log_path: PathBuf::new(),
        started_at: started_at.map_or(UNIX_EPOCH, from_api),
        user: None,
        exit: Some(exit),
    })
}
