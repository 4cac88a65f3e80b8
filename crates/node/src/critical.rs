//! The pods that a node cannot do without. They are never evicted, and others make room for them.

use coracle_api::core::Pod;
use coracle_rules::Resources;

use crate::static_pods::is_static;

/// That of `system-cluster-critical`.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

pub fn is_critical(pod: &Pod) -> bool {
    is_static(pod) || pod.spec.priority.is_some_and(|priority| priority >= CRITICAL_PRIORITY)
}

/// Those of `others` that must go for the critical `pod` to fit, or `None` if it cannot. The pods that are `leaving`
/// go first, then the lowest class of service and the lowest priority, and none goes that could stay.
pub fn victims<'a>(
    pod: &Pod,
    others: &'a [Pod],
    allocatable: &Resources,
    leaving: impl Fn(&Pod) -> bool,
) -> Option<Vec<&'a Pod>> {
    let is_outranked = |other: &Pod| other.spec.priority.zip(pod.spec.priority).is_some_and(|(its, own)| its < own);
    let may_go = |other: &&Pod| leaving(other) || !is_static(other) && (!is_critical(other) || is_outranked(other));
    let (mut candidates, fixed): (Vec<_>, Vec<_>) = others.iter().partition(may_go);
    let (wanted, mut used) = (Resources::requested_by(pod), Resources::default());
    fixed.into_iter().for_each(|other| used += &Resources::requested_by(other));
    if !wanted.fits(&used, allocatable) {
        return None;
    }
    let class = |other: &Pod| ["Burstable", "Guaranteed"].iter().position(|class| *class == other.status.qos_class);
    candidates.sort_by_key(|other| (!leaving(other), is_critical(other), class(other), other.spec.priority));
    // The most deserving are let back in first.
    candidates.reverse();
    candidates.retain(|other| {
        let mut with_it = used.clone();
        with_it += &Resources::requested_by(other);
        let can_stay = wanted.fits(&with_it, allocatable);
        if can_stay {
            used = with_it;
        }
        !can_stay
    });
    Some(candidates)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::parse;

    #[test]
    fn the_least_deserving_make_room_and_no_more_than_needed() {
        let pod = |name: &str, priority: i32, class: &str, cpu: i32| -> Pod {
            let spec = format!("priority: {priority}, containers: [{{resources: {{requests: {{cpu: '{cpu}'}}}}}}]");
            parse(&format!("metadata: {{name: {name}}}, spec: {{{spec}}}, status: {{qosClass: {class}}}"))
        };
        let others = [
            pod("idle", 0, "BestEffort", 0),
            pod("sure", 0, "Guaranteed", 2),
            pod("low", 1, "Burstable", 1),
            pod("high", 2, "Burstable", 1),
            pod("peer", CRITICAL_PRIORITY, "Burstable", 1),
        ];
        for (cpu, room_for_pods, leaving, expected) in [
            (1, 9, "", Some("low")),
            (2, 9, "", Some("high low")),
            (4, 9, "", Some("sure high low")),
            (5, 9, "", None),
            (1, 9, "sure", Some("sure")),
            (0, 5, "", Some("idle")),
        ] {
            let allocatable = Resources { milli_cpu: 5000, pods: room_for_pods, ..Default::default() };
            let critical = pod("new", CRITICAL_PRIORITY, "Burstable", cpu);
            let chosen = victims(&critical, &others, &allocatable, |other| other.metadata.name == leaving);
            let names = chosen.map(|chosen| Vec::from_iter(chosen.iter().map(|it| &*it.metadata.name)).join(" "));
            assert_eq!(names.as_deref(), expected, "{cpu} cores");
        }
    }
}
