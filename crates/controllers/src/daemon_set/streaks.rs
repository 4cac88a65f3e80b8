//! How often a DaemonSet's pods have ended on each node, so that a node that rejects them is not fought in a loop.

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::Time;
use coracle_client::Cache;
use parking_lot::Mutex;

use super::placement::Daemon;
use crate::waits::end_of_wait;

const LONGEST_DELAY_SECONDS: i64 = 900;
const FORGOTTEN_AFTER_SECONDS: i64 = 2 * LONGEST_DELAY_SECONDS;

/// By the uid of the set and the name of the node: how many pods have ended in a row, and when the last one did.
#[derive(Default)]
pub struct Streaks(HashMap<(String, String), (u32, Time)>);

impl Streaks {
    pub fn follow(pods: &Cache<Daemon>) -> Arc<Mutex<Self>> {
        let streaks = Arc::<Mutex<Self>>::default();
        let noted = streaks.clone();
        pods.on_change(move |old, new| {
            let was_running = old.is_none_or(|old| !old.summary.state.finished);
            let ended = new.filter(|new| was_running && new.summary.state.finished && !new.summary.state.terminating);
            if let Some((pod, set)) = ended.and_then(|pod| Some((pod, pod.object.meta().controller()?))) {
                noted.lock().note(&set.uid, &pod.summary.node, Time::now());
            }
        });
        streaks
    }

    pub fn note(&mut self, set: &str, node: &str, now: Time) {
        self.0.retain(|_, (_, last)| last.plus_seconds(FORGOTTEN_AFTER_SECONDS) > now);
        let (length, last) = self.0.entry((set.into(), node.into())).or_default();
        (*length, *last) = (length.saturating_add(1), now);
    }

    /// The first pod is replaced at once, the second after a second, and from there the delay doubles.
    pub fn retry_at(&self, set: &str, node: &str, now: Time) -> Option<Time> {
        let (length, last) = self.0.get(&(set.into(), node.into()))?;
        Some(end_of_wait(*last, (1 << length.checked_sub(2)?.min(16)).min(LONGEST_DELAY_SECONDS), now))
    }
}
