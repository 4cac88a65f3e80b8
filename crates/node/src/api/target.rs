//! From the names in a request to a sandbox or a container of the runtime.

use std::sync::Arc;

use coracle_api::core::{self, ContainerState, Pod};
use coracle_runtime::{ContainerId, ContainerStatus, Runtime, SandboxId, SandboxState, SandboxStatus};

use super::Pods;
use super::reply::Failure;

pub struct Target {
    pod: Pod,
    sandboxes: Vec<SandboxStatus>,
    pub runtime: Arc<dyn Runtime>,
}

impl Target {
    /// `uid` is the part of the path that may hold one.
    pub fn find(
        pods: &dyn Pods,
        runtime: &Arc<dyn Runtime>,
        namespace: &str,
        name: &str,
        uid: &[&str],
    ) -> Result<Self, Failure> {
        let pod = pods.get(namespace, name).filter(|pod| uid.is_empty() || uid == [pod.metadata.uid.as_str()]);
        let pod = pod.ok_or_else(|| Failure::not_found(format!("pod {name:?} does not exist")))?;
        let mut sandboxes = runtime.sandboxes();
        sandboxes.retain(|sandbox| sandbox.config.uid == pod.metadata.uid);
        Ok(Self { pod, sandboxes, runtime: runtime.clone() })
    }

    pub fn ready_sandbox(&self) -> Result<SandboxId, Failure> {
        let sandbox = self.sandboxes.iter().find(|sandbox| sandbox.state == SandboxState::Ready);
        let missing = || Failure::internal(format!("pod {:?} is not running", self.pod.metadata.name));
        sandbox.map(|sandbox| sandbox.id.clone()).ok_or_else(missing)
    }

    pub fn running_container(&self, name: &str) -> Result<ContainerId, Failure> {
        let found = self.containers().find(|(_, container)| container.name == name && container.exit.is_none());
        // Clients match on this text when they try again.
        found.map(|(_, run)| run.id.clone()).ok_or_else(|| Failure::internal(format!("container not found ({name:?})")))
    }

    /// The run of a container whose log is asked for.
    pub fn logged_run(&self, name: &str, previous: bool) -> Result<(&SandboxId, &ContainerStatus), Failure> {
        let described = format!("container {name:?} in pod {:?}", self.pod.metadata.name);
        let (spec, status) = (&self.pod.spec, &self.pod.status);
        let mut declared = spec.containers.iter().chain(&spec.init_containers);
        let mut statuses = [&status.container_statuses, &status.init_container_statuses]
            .into_iter()
            .chain([&status.ephemeral_container_statuses])
            .flatten();
        let id = match statuses.find(|status| status.name == name) {
            Some(status) => logged_id(status, previous, &described).map_err(Failure::bad_request)?,
            None if declared.any(|container| container.name == name) => {
                return Err(Failure::bad_request(format!("{described} is not available")));
            }
            None => return Err(Failure::not_found(format!("{described} not found"))),
        };
        let id = id.split_once("://").map_or(id, |(_, id)| id);
        let run = self.containers().find(|(_, container)| container.id.0 == id);
        run.ok_or_else(|| Failure::bad_request(format!("the log of {described} has been removed")))
    }

    fn containers(&self) -> impl Iterator<Item = (&SandboxId, &ContainerStatus)> {
        self.sandboxes.iter().flat_map(|sandbox| sandbox.containers.iter().map(|container| (&sandbox.id, container)))
    }
}

/// A container that waits to be restarted shows the log of its last run.
fn logged_id<'a>(status: &'a core::ContainerStatus, previous: bool, described: &str) -> Result<&'a str, String> {
    let ended = |state: &'a ContainerState| {
        state.terminated.as_ref().map(|run| run.container_id.as_str()).filter(|id| !id.is_empty())
    };
    if previous {
        return ended(&status.last_state).ok_or_else(|| format!("previous terminated {described} not found"));
    }
    let running = status.state.running.as_ref().map(|_| status.container_id.as_str());
    running.or_else(|| ended(&status.state)).or_else(|| ended(&status.last_state)).ok_or_else(|| {
        let reason = match status.state.waiting.as_ref().map(|waiting| waiting.reason.as_str()) {
            Some("ErrImagePull") => "image can't be pulled",
            Some("ImagePullBackOff") => "trying and failing to pull image",
            Some(reason) => reason,
            None => return format!("{described} is terminated"),
        };
        format!("{described} is waiting to start: {reason}")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_log_is_that_of_the_latest_run_unless_the_previous_is_asked_for() {
        let ended = |id: &str| json!({"terminated": {"containerID": id}});
        let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
        for (state, last_state, previous, expected) in [
            (json!({"running": {}}), ended("old"), false, Ok("current")),
            (json!({"running": {}}), ended("old"), true, Ok("old")),
            (json!({"running": {}}), json!({}), true, Err("previous terminated c not found")),
            (ended("new"), ended("old"), false, Ok("new")),
            (ended(""), ended("old"), false, Ok("old")),
            (ended(""), json!({}), false, Err("c is terminated")),
            (waiting("CrashLoopBackOff"), ended("old"), false, Ok("old")),
            (waiting("PodInitializing"), json!({}), false, Err("c is waiting to start: PodInitializing")),
            (waiting("ErrImagePull"), json!({}), false, Err("c is waiting to start: image can't be pulled")),
        ] {
            let given = json!({"containerID": "current", "state": state, "lastState": last_state});
            let status = coracle_api::json::from_value(&given).unwrap();
            assert_eq!(logged_id(&status, previous, "c"), expected.map_err(String::from), "{given}");
        }
    }
}
