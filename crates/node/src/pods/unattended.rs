//! Pods that may hold things on the machine and have no worker, as after a restart or a panic. A worker clears its pod
//! away, but one of these may be deleted before it gets one.

use std::collections::HashMap;

use coracle_client::Key;

#[derive(Default)]
pub struct Unattended(HashMap<Key, String>);

impl Unattended {
    pub fn note(&mut self, key: Key, uid: &str) {
        self.0.insert(key, uid.into());
    }

    /// It has got a worker.
    pub fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }

    /// The uid of the pod to clear away, now that the one at `key` has the uid `current`, or there is none.
    pub fn gone(&mut self, key: &Key, current: Option<&str>) -> Option<String> {
        if self.0.get(key).map(String::as_str) == current { None } else { self.0.remove(key) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_is_deleted_or_replaced_before_it_has_a_worker_is_cleared_away_once() {
        for (current, expected) in [(None, Some("old")), (Some("new"), Some("old")), (Some("old"), None)] {
            let (mut unattended, key) = (Unattended::default(), Key::new("default", "db-0"));
            unattended.note(key.clone(), "old");
            assert_eq!(unattended.gone(&key, current).as_deref(), expected, "{current:?}");
            assert_eq!(unattended.gone(&key, current), None);
        }
    }
}
