//! A pod's status, as upstream's kubelet writes it.

use std::net::IpAddr;
use std::time::Duration;

use coracle_api::core::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
    ContainerUser, HostIP, LinuxContainerUser, PodIP, PodStatus, VolumeMountStatus,
};
use coracle_runtime::{ExitReason, RunAs};

use super::conditions::conditions;
use super::runs::{LOST_CODE, Run};
use super::view::{Ending, Role, Slot};
use super::{Eviction, Failure, View};
use crate::time::to_api;

pub const DEADLINE_MESSAGE: &str = "Pod was active on the node longer than the specified deadline";
/// How long a failed pull shows as `ErrImagePull` before it becomes `ImagePullBackOff`.
pub(super) const PULL_ERROR_SHOWN: Duration = Duration::from_secs(3);
const LOST_REASON: &str = "ContainerStatusUnknown";

/// The pod's last status with the node's part brought up to date. Container ids start with `runtime`.
pub fn status(view: &View, host_addresses: &[IpAddr], runtime: &str) -> PodStatus {
    let mut status = view.pod.status.clone();
    if view.ending == Some(Ending::Reported) && view.sandboxes.is_empty() {
        return status;
    }
    status.observed_generation = view.pod.metadata.generation;
    status.start_time = Some(to_api(view.start_time()));
    if let Some(rejection) = &view.memory.rejection {
        if rejection.fail_at <= view.now || view.pod.metadata.deletion_timestamp.is_some() {
            status.phase = "Failed".into();
        }
        status.reason.clone_from(&rejection.reason);
        status.message = format!("Pod was rejected: {}", rejection.message);
        return status;
    }
    status.phase = phase(view).into();
    if view.ending == Some(Ending::DeadlineExceeded) {
        (status.reason, status.message) = ("DeadlineExceeded".into(), DEADLINE_MESSAGE.into());
    }
    status.host_ip = host_addresses[0].to_string();
    status.host_ips = host_addresses.iter().map(|address| HostIP { ip: address.to_string() }).collect();
    let mut addresses = view.memory.network.as_ref().map(|(_, addresses)| &addresses[..]);
    if has_lost_its_address(view) {
        (status.pod_ip, status.pod_ips, addresses) = Default::default();
    }
    if let Some(addresses @ [first, ..]) = addresses.or(view.pod.spec.host_network.then_some(host_addresses)) {
        status.pod_ip = first.to_string();
        status.pod_ips = addresses.iter().map(|address| PodIP { ip: address.to_string() }).collect();
    }
    let reporter = Reporter { view, runtime };
    status.init_container_statuses =
        view.containers.iter().filter(|slot| slot.is_init()).map(|slot| reporter.container(slot)).collect();
    status.container_statuses = reporter.sorted_by_name(Role::Main);
    status.ephemeral_container_statuses = reporter.sorted_by_name(Role::Ephemeral);
    status.conditions = conditions(view, &status);
    if let Some(eviction) = view.memory.eviction.as_ref().filter(|_| view.ending == Some(Ending::Evicted)) {
        eviction.show_in(&mut status, view);
    }
    let was_halted = view.memory.halt_by.is_some() && view.memory.grace_ends.is_some();
    if was_halted && view.ending == Some(Ending::Finished) && status.phase == "Failed" {
        Eviction::by_shutdown().show_in(&mut status, view);
    }
    status
}

/// After a reboot or a shutdown another pod may get the address, and must not be taken for this one.
fn has_lost_its_address(view: &View) -> bool {
    match view.ending {
        None => view.memory.network.is_none() && view.ready_sandbox().is_none_or(|it| it.containers.is_empty()),
        Some(ending) => ending == Ending::Halted && view.ready_sandbox().is_none(),
    }
}

fn phase<'a>(view: &'a View) -> &'a str {
    let mut main = view.with_role(Role::Main);
    match view.ending {
        Some(Ending::Reported) => &view.pod.status.phase,
        Some(ending) if view.is_over() => {
            let succeeded = main.all(|slot| slot.latest().is_some_and(Run::succeeded));
            if succeeded && !matches!(ending, Ending::DeadlineExceeded | Ending::Evicted) {
                "Succeeded"
            } else {
                "Failed"
            }
        }
        _ if main.all(|slot| !slot.runs.is_empty()) => "Running",
        _ => "Pending",
    }
}

struct Reporter<'a> {
    view: &'a View<'a>,
    runtime: &'a str,
}

impl Reporter<'_> {
    fn sorted_by_name(&self, role: Role) -> Vec<ContainerStatus> {
        let mut statuses: Vec<_> = self.view.with_role(role).map(|slot| self.container(slot)).collect();
        statuses.sort_by(|a, b| a.name.cmp(&b.name));
        statuses
    }

    fn container(&self, slot: &Slot) -> ContainerStatus {
        let mut status = ContainerStatus {
            name: slot.spec.name.clone(),
            image: slot.spec.image.clone(),
            started: Some(false),
            volume_mounts: volume_mounts(&slot.spec),
            ..Default::default()
        };
        let waiting = self.waiting(slot).map(|(reason, message)| waiting(reason, message));
        let Some((run, earlier)) = slot.runs.split_last() else {
            status.state = waiting.unwrap_or_else(|| self.never_started());
            return status;
        };
        (status.state, status.last_state) = match waiting {
            Some(waiting) => (waiting, self.state(run)),
            None => (self.state(run), earlier.last().map(|run| self.state(run)).unwrap_or_default()),
        };
        let health = self.view.health(slot, run);
        status.started = Some(health.started);
        status.ready = match slot.role {
            Role::Init => run.succeeded(),
            Role::Ephemeral => false,
            Role::Main | Role::Sidecar => health.ready,
        };
        status.container_id = self.id(run);
        status.restart_count = run.status.attempt.try_into().unwrap_or(i32::MAX);
        status.image.clone_from(&run.status.image);
        status.image_id.clone_from(&run.status.image_id);
        status.allocated_resources.clone_from(&slot.spec.resources.requests);
        let resources = status.resources.insert(Box::new(slot.spec.resources.clone()));
        slot.running().into_iter().for_each(|run| slot.size_of(run).set_in(resources));
        status.user = run.status.user.as_ref().map(user).or_else(|| slot.report_of(run)?.user.clone());
        status
    }

    /// What keeps a container from starting although it is meant to.
    fn waiting(&self, slot: &Slot) -> Option<(&'static str, String)> {
        let (view, name) = (self.view, &slot.spec.name);
        let due = view.due_at(slot)?;
        if let Some(run) = slot.latest().filter(|_| due > view.now) {
            let delay = run.restart_delay(view.memory.longest_backoff);
            let delay = coracle_api::Duration(delay.as_nanos().try_into().unwrap_or(i64::MAX));
            let pod = &view.pod.metadata;
            let pod = format!("{}_{}({})", pod.name, pod.namespace, pod.uid);
            return Some((
                "CrashLoopBackOff",
                format!("back-off {delay} restarting failed container={name} pod={pod}"),
            ));
        }
        let setback = view.memory.start_setback(name)?;
        let Failure { reason, message } = &setback.failure;
        if *reason == Failure::PULL && setback.at + PULL_ERROR_SHOWN <= view.now {
            let message = format!("Back-off pulling image {:?}: {reason}: {message}", slot.spec.image);
            return Some(("ImagePullBackOff", message));
        }
        Some((reason, message.clone()))
    }

    fn never_started(&self) -> ContainerState {
        let view = self.view;
        if view.is_over() && view.blocking_init().is_none() {
            let message = "The pod ended before this container started".into();
            let ended = ContainerStateTerminated {
                exit_code: LOST_CODE,
                reason: LOST_REASON.into(),
                message,
                ..Default::default()
            };
            return ContainerState { terminated: Some(Box::new(ended)), ..Default::default() };
        }
        let has_init = !view.pod.spec.init_containers.is_empty();
        waiting(if has_init { "PodInitializing" } else { "ContainerCreating" }, String::new())
    }

    fn state(&self, run: &Run) -> ContainerState {
        let started_at = Some(to_api(run.status.started_at));
        let Some(exit) = run.exit() else {
            return ContainerState {
                running: Some(Box::new(ContainerStateRunning { started_at })),
                ..Default::default()
            };
        };
        let written = self.view.memory.termination_messages.get(run.id()).filter(|message| !message.is_empty());
        let ended = ContainerStateTerminated {
            exit_code: exit.code,
            reason: if exit.reason == ExitReason::Unknown { LOST_REASON } else { exit.reason.as_str() }.into(),
            message: written.unwrap_or(&exit.message).clone(),
            started_at,
            finished_at: Some(to_api(exit.finished_at)),
            container_id: self.id(run),
            ..Default::default()
        };
        ContainerState { terminated: Some(Box::new(ended)), ..Default::default() }
    }

    fn id(&self, run: &Run) -> String {
        format!("{}://{}", self.runtime, run.id())
    }
}

fn user(RunAs { uid, gid, groups }: &RunAs) -> Box<ContainerUser> {
    let supplemental_groups = groups.iter().map(|group| i64::from(*group)).collect();
    let linux = LinuxContainerUser { uid: (*uid).into(), gid: (*gid).into(), supplemental_groups };
    Box::new(ContainerUser { linux: Some(Box::new(linux)) })
}

fn waiting(reason: &str, message: String) -> ContainerState {
    let waiting = ContainerStateWaiting { reason: reason.into(), message };
    ContainerState { waiting: Some(Box::new(waiting)), ..Default::default() }
}

fn volume_mounts(spec: &Container) -> Vec<VolumeMountStatus> {
    let status = |mount: &coracle_api::core::VolumeMount| {
        let recursive = matches!(mount.recursive_read_only.as_deref(), Some("Enabled" | "IfPossible"));
        VolumeMountStatus {
            name: mount.name.clone(),
            mount_path: mount.mount_path.clone(),
            read_only: mount.read_only,
            recursive_read_only: mount.read_only.then(|| if recursive { "Enabled" } else { "Disabled" }.into()),
        }
    };
    spec.volume_mounts.iter().map(status).collect()
}
