//! The workloads whose pod has used up a supply alone. Their next pods wait, so that the node need not turn away all.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use coracle_api::core::Pod;

/// By the uid of the pod's controller.
#[derive(Default)]
pub struct Culprits(HashMap<String, Culprit>);

struct Culprit {
    pod: String,
    resource: &'static str,
    until: Instant,
}

fn controller(pod: &Pod) -> Option<&str> {
    pod.metadata.owner_references.iter().find(|owner| owner.controller == Some(true)).map(|owner| &*owner.uid)
}

impl Culprits {
    pub fn note(&mut self, pod: &Pod, resource: &'static str, until: Instant) {
        let culprit = Culprit { pod: pod.metadata.name.clone(), resource, until };
        self.0.extend(controller(pod).map(|uid| (uid.into(), culprit)));
    }

    /// How long a new pod has to wait, and the reason.
    pub fn hold_on(&mut self, pod: &Pod, now: Instant) -> Option<(Duration, String)> {
        self.0.retain(|_, culprit| culprit.until > now);
        let Culprit { pod: earlier, resource, until } =
            self.0.get(controller(pod).filter(|_| pod.metadata.deletion_timestamp.is_none())?)?;
        let wait = *until - now;
        let message = format!(
            "The pod {earlier} of the same owner used up the node's {resource} and was evicted. This one waits for {}s.",
            wait.as_secs()
        );
        Some((wait, message))
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::meta::OwnerReference;

    use super::*;

    fn pod_of(owner: &str) -> Pod {
        let mut pod = Pod::default();
        pod.metadata.owner_references =
            vec![OwnerReference { uid: owner.into(), controller: Some(true), ..Default::default() }];
        pod
    }

    #[test]
    fn only_pods_of_the_same_owner_wait_and_only_for_a_time() {
        let (mut culprits, start) = (Culprits::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        culprits.note(&pod_of("a"), "memory", at(300));
        for (owner, second, expected) in [("a", 100, Some(200)), ("b", 100, None), ("a", 300, None)] {
            assert_eq!(culprits.hold_on(&pod_of(owner), at(second)).map(|(wait, _)| wait.as_secs()), expected);
        }
    }
}
