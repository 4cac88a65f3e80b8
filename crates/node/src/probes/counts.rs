//! How the probes of each container have ended, over all its runs.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use super::Finding;

/// In seconds.
pub const DURATION_BOUNDS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub pod_uid: String,
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// `Startup`, `Liveness` or `Readiness`.
    pub kind: &'static str,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub successful: u64,
    pub failed: u64,
    pub unknown: u64,
    /// The successful ones that took no longer than each of [`DURATION_BOUNDS`], and what all of them took.
    pub within: [u64; DURATION_BOUNDS.len()],
    pub seconds: f64,
}

#[derive(Default)]
pub struct ProbeCounts(Mutex<BTreeMap<Subject, Tally>>);

impl ProbeCounts {
    pub(super) fn record(&self, subject: Subject, finding: &Finding, took: Duration) {
        let mut all = self.0.lock();
        let tally = all.entry(subject).or_default();
        match finding {
            Finding::Failed(_) => tally.failed += 1,
            Finding::Errored(_) => tally.unknown += 1,
            Finding::Passed | Finding::Warned(_) => {
                tally.successful += 1;
                tally.seconds += took.as_secs_f64();
                for (count, bound) in tally.within.iter_mut().zip(DURATION_BOUNDS) {
                    *count += u64::from(took.as_secs_f64() <= bound);
                }
            }
        }
    }

    pub fn all(&self) -> Vec<(Subject, Tally)> {
        self.0.lock().clone().into_iter().collect()
    }

    pub fn forget(&self, pod_uid: &str) {
        self.0.lock().retain(|subject, _| subject.pod_uid != pod_uid);
    }
}
