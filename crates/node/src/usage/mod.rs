//! What the machine and its pods use. Nothing is measured until someone asks.

pub mod machine;
mod pod;
mod rates;

use std::path::Path;
use std::time::{Instant, SystemTime};

use coracle_api::core::Pod;
use coracle_runtime::{Branch, Detail, Usage};
use futures_util::future::join_all;
use parking_lot::Mutex;

pub use self::pod::{ContainerSample, PodSample};
use self::rates::History;
pub use self::rates::Rate;
use crate::context::{Context, blocking};
use crate::time::between;

/// The cgroup that holds all pods.
pub const ALL_PODS: &str = "kubepods";
const MACHINE: &str = "/";

/// The counters of a cgroup, or of the machine, at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub at: SystemTime,
    taken: Instant,
    pub usage: Usage,
    /// Only a [`Meter`] knows it.
    pub rate: Option<Rate>,
}

impl Reading {
    /// Gives what stamps counters with the present moment.
    pub fn now() -> impl Fn(Usage) -> Self + Copy {
        let (at, taken) = (SystemTime::now(), Instant::now());
        move |usage| Self { at, taken, usage, rate: None }
    }
}

pub struct Sample {
    pub machine: Reading,
    pub all_pods: Option<Reading>,
    pub pods: Vec<PodSample>,
}

impl Sample {
    /// Adds the persistent volumes. That asks their drivers, which most callers must not wait for.
    pub async fn with_claims(mut self, node: &Context) -> Self {
        join_all(self.pods.iter_mut().map(|pod| pod.add_persistent_volumes(node))).await;
        self
    }
}

/// Takes samples, and remembers enough of them to tell how busy each part has been of late.
#[derive(Default)]
pub struct Meter(Mutex<History>);

impl Meter {
    pub async fn sample(&self, node: &Context, pods: Vec<Pod>, detail: Detail) -> Sample {
        let (machine, all_pods) = blocking(|| {
            let all_pods = Branch::at(Path::new(ALL_PODS)).ok().and_then(|branch| branch.usage());
            (Reading::now()(machine::usage()), all_pods.map(Reading::now()))
        })
        .await;
        let mut sample = Sample { machine, all_pods, pods: PodSample::of_all(node, pods, detail).await };
        self.add_rates(&mut sample);
        sample
    }

    /// Returns once the next sample will have rates, which takes a second if nobody has asked of late.
    pub async fn warm_up(&self, node: &Context, pods: impl FnOnce() -> Vec<Pod>) {
        let mut wait = self.0.lock().wait_for_rate(MACHINE, Instant::now());
        if wait.is_none() {
            self.sample(node, pods(), Detail::Counters).await;
            wait = Some(rates::SHORTEST);
        }
        if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
            tokio::time::sleep(wait).await;
        }
    }

    fn add_rates(&self, sample: &mut Sample) {
        let mut history = self.0.lock();
        history.forget_old(Instant::now());
        let mut add = |key: &str, reading: Option<&mut Reading>, began: Option<SystemTime>| {
            if let Some(reading) = reading {
                let age = began.map(|began| between(began, reading.at));
                reading.rate = history.record(key, reading.taken, reading.usage.cpu.total_nanos, age);
            }
        };
        add(MACHINE, Some(&mut sample.machine), None);
        add(ALL_PODS, sample.all_pods.as_mut(), None);
        for pod in &mut sample.pods {
            add(&pod.sandbox.0, pod.total.as_mut(), Some(pod.started_at));
            for ContainerSample { status, running, .. } in &mut pod.containers {
                add(&status.id.0, running.as_mut(), Some(status.started_at));
            }
        }
    }
}
