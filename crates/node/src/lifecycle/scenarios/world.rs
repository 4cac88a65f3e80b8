//! A pod, a runtime and a clock that follow a script.
//!
//! Each line is `EVENT | ACTIONS | STATUS`. After the event every planned action is carried out at once, except that a
//! container which is told to stop runs on until the script ends it. An empty status is not checked.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use coracle_api::core::{self, Pod};
use coracle_runtime::{
    ContainerId, ContainerStatus, Exit, ExitReason, SandboxConfig, SandboxId, SandboxState, SandboxStatus,
};

use crate::fixtures::{config, parse, pod};
use crate::lifecycle::*;
use crate::time::{between, to_api};

pub fn check(spec: &str, script: &str) {
    let now = UNIX_EPOCH + Duration::from_secs(1_000_000);
    let pod = pod(&format!("terminationGracePeriodSeconds: 30, {spec}"));
    let mut world = World {
        pod,
        sandboxes: Vec::new(),
        memory: Memory::new(now, None),
        now,
        wake_at: None,
        broken: BTreeMap::new(),
    };
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let [event, actions, status] = *line.split('|').map(str::trim).collect::<Vec<_>>() else { panic!("{line}") };
        event.split(", ").for_each(|event| world.happen(event));
        assert_eq!(world.settle().join(", "), actions, "actions at: {line}");
        if !status.is_empty() {
            assert_eq!(world.summary(), status, "status at: {line}");
        }
    }
}

struct World {
    pod: Pod,
    sandboxes: Vec<SandboxStatus>,
    memory: Memory,
    now: SystemTime,
    wake_at: Option<SystemTime>,
    /// Why containers with these images cannot start.
    broken: BTreeMap<String, Failure>,
}

impl World {
    fn happen(&mut self, event: &str) {
        match *event.split(' ').collect::<Vec<_>>() {
            ["create"] => {}
            ["wait", seconds] => self.now += Duration::from_secs(seconds.parse().unwrap()),
            ["clock-back", seconds] => self.now -= Duration::from_secs(seconds.parse().unwrap()),
            // Like `wait`, and the planner must have asked to be woken just then.
            ["wake", seconds] => {
                self.now += Duration::from_secs_f64(seconds.parse().unwrap());
                assert_eq!(self.wake_at, Some(self.now), "{event}");
            }
            ["exit", name, code] => self.end(|container| container.name == name, code.parse().unwrap()),
            ["delete", grace] => {
                self.pod.metadata.deletion_timestamp = Some(to_api(self.now));
                self.pod.metadata.deletion_grace_period_seconds = grace.parse().ok();
            }
            ["probed", name, found] => {
                let failed = (found == "dead").then_some(ProbeFailure::Liveness);
                let health = Health { started: true, ready: found == "ready", failed };
                let id = self.containers().rfind(|container| container.name == name).unwrap().id.clone();
                self.memory.record(Outcome::Probed(id, health), self.now);
            }
            ["unpullable", image] => drop(self.broken.insert(image.into(), Failure::new(Failure::PULL, "no"))),
            ["misconfigured", image] => drop(self.broken.insert(image.into(), Failure::config("no"))),
            ["mended"] => self.broken.clear(),
            ["image", image] => self.pod.spec.containers[0].image = image.into(),
            ["resize", name, limit] => {
                self.pod.spec.containers[0].resources.limits.insert(name.into(), limit.parse().unwrap());
            }
            ["memory-in-use"] => drop(self.broken.insert("resize".into(), Failure::config("no"))),
            ["debug", name] => self.pod.spec.ephemeral_containers.push(parse(&format!("name: {name}"))),
            ["gate", name] => self.pod.status.conditions.push(parse(&format!("type: {name}, status: 'True'"))),
            ["reject", delay] => {
                let fail_at = self.now + Duration::from_secs(delay.parse().unwrap());
                self.memory.rejection = Some(Rejection { reason: "OutOfcpu".into(), message: String::new(), fail_at });
            }
            ["evict"] => {
                self.memory.eviction = Some(Eviction { is_disruption: true, ..Eviction::at_once("low".into()) })
            }
            ["host-down", grace] => self.memory.halt_by = Some(self.now + Duration::from_secs(grace.parse().unwrap())),
            ["address", expected] => assert_eq!(self.pod.status.pod_ip, expected.replace("none", "")),
            ["no-network"] => drop(self.broken.insert("connect".into(), Failure::config("no"))),
            ["ceiling", seconds] => self.memory.longest_backoff = Duration::from_secs(seconds.parse().unwrap()),
            ["node-restarts"] => self.memory = Memory::new(self.now, None),
            ["sandbox-dies"] => self.stop_sandboxes(),
            ["runtime-wiped"] => self.sandboxes.clear(),
            _ => panic!("unknown event: {event}"),
        }
    }

    fn containers(&mut self) -> impl DoubleEndedIterator<Item = &mut ContainerStatus> {
        self.sandboxes.iter_mut().flat_map(|sandbox| &mut sandbox.containers)
    }

    fn end(&mut self, which: impl Fn(&ContainerStatus) -> bool, code: i32) {
        let reason = if code == 0 { ExitReason::Completed } else { ExitReason::Error };
        let exit = Exit { code, reason, message: String::new(), finished_at: self.now };
        for container in self.containers().filter(|container| container.exit.is_none() && which(container)) {
            container.exit = Some(exit.clone());
        }
    }

    fn stop_sandboxes(&mut self) {
        self.end(|_| true, 137);
        self.sandboxes.iter_mut().for_each(|sandbox| sandbox.state = SandboxState::Stopped);
    }

    /// Plans and reports until neither changes anything.
    fn settle(&mut self) -> Vec<String> {
        let mut done = Vec::new();
        for _ in 0..50 {
            self.memory.forget_all_but(&self.sandboxes);
            let view = View::new(&self.pod, &self.sandboxes, &self.memory, self.now);
            let (plan, status) = (plan(&view), status(&view, &config().addresses(), "test"));
            self.wake_at = plan.wake_at;
            if plan.actions.is_empty() && status == self.pod.status {
                return done;
            }
            self.pod.status = status;
            for action in plan.actions {
                self.memory.begin(&action);
                done.push(self.carry_out(action));
            }
        }
        panic!("it does not settle: {done:?}");
    }

    fn carry_out(&mut self, action: Action) -> String {
        let (name, outcome) = match action {
            Action::MountVolumes => ("mount".into(), Outcome::VolumesMounted),
            Action::Step(step) => self.step(step),
            Action::Stop(stop) => {
                return format!("stop {} in {}", stop.name, between(self.now, stop.kill_at).as_secs());
            }
            Action::Probe { name, .. } => return format!("probe {name}"),
            Action::Announce(_) => return "event".into(),
        };
        self.memory.record(outcome, self.now);
        name
    }

    fn step(&mut self, step: Step) -> (String, Outcome) {
        let name = match step {
            Step::Connect(sandbox) => {
                if let Some(failure) = self.broken.get("connect") {
                    return ("fail connect".into(), Outcome::StepFailed(failure.clone()));
                }
                return ("connect".into(), Outcome::Connected(sandbox, vec![[10, 244, 0, 2].into()]));
            }
            Step::Start(launch) => match self.broken.get(&launch.image) {
                Some(failure) => return (format!("fail {}", launch.name), Outcome::StepFailed(failure.clone())),
                None => self.start(launch),
            },
            Step::Resize(_, resize) => {
                if let Some(failure) = self.broken.get("resize") {
                    return ("fail resize".into(), Outcome::StepFailed(failure.clone()));
                }
                let name = format!("resize {}", resize.containers.len());
                self.sandboxes.last_mut().unwrap().apply(resize);
                name
            }
            Step::StartSandbox { attempt } => {
                let resources = crate::spec::pod_resources(&self.pod);
                let config = SandboxConfig { attempt, resources, ..Default::default() };
                let id = SandboxId(attempt.to_string());
                self.sandboxes.push(SandboxStatus {
                    id,
                    config,
                    created_at: self.now,
                    state: SandboxState::Ready,
                    containers: Vec::new(),
                });
                "sandbox".into()
            }
            Step::RemoveContainer(id) => {
                self.sandboxes.iter_mut().for_each(|sandbox| sandbox.containers.retain(|container| container.id != id));
                format!("remove {id}")
            }
            Step::RemoveSandbox(id) => {
                self.sandboxes.retain(|sandbox| sandbox.id != id);
                "remove sandbox".into()
            }
            Step::Release => {
                self.stop_sandboxes();
                "release".into()
            }
        };
        (name, Outcome::StepDone)
    }

    fn start(&mut self, launch: Launch) -> String {
        let id = format!("{}#{}", launch.name, launch.attempt);
        let size = Size::of(&container_spec(&self.pod, &launch.name).unwrap().resources);
        self.sandboxes.last_mut().unwrap().containers.push(ContainerStatus {
            id: ContainerId(id.clone()),
            labels: launch.labels().into_iter().chain([size.label()]).collect(),
            name: launch.name,
            attempt: launch.attempt,
            image: launch.image,
            image_id: String::new(),
            log_path: Default::default(),
            started_at: self.now,
            user: None,
            exit: None,
        });
        format!("start {id}")
    }

    /// The phase, the reason, the conditions of interest that hold, and each container as `NAME:STATE<LAST#RESTARTS`.
    fn summary(&self) -> String {
        let status = &self.pod.status;
        let shown = ["DisruptionTarget", "Initialized", "Ready", "PodResizeInProgress"];
        let conditions = status.conditions.iter().filter(|it| it.status == "True" && shown.contains(&&*it.r#type));
        let state = |state: &core::ContainerState| match (&state.waiting, &state.running, &state.terminated) {
            (Some(waiting), ..) => Some(waiting.reason.clone()),
            (_, Some(_), _) => Some("running".into()),
            (.., ended) => ended.as_ref().map(|ended| ended.exit_code.to_string()),
        };
        let container = |it: &core::ContainerStatus| {
            let last = state(&it.last_state).map(|last| format!("<{last}#{}", it.restart_count));
            format!("{}:{}{}", it.name, state(&it.state).unwrap(), last.unwrap_or_default())
        };
        let lists = [&status.init_container_statuses, &status.container_statuses, &status.ephemeral_container_statuses];
        let words =
            [status.phase.clone(), status.reason.clone()].into_iter().chain(conditions.map(|it| it.r#type.clone()));
        words
            .chain(lists.into_iter().flatten().map(container))
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }
}
