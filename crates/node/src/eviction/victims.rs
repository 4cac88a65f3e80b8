//! Which pod has to go when the machine is short of something, and what it is told. No I/O.

use std::cmp::Reverse;

use coracle_api::Quantity;
use coracle_rules::Resources;

use super::pressure::Shortage;
use crate::critical::is_critical;
use crate::resource_policy::Signal;
use crate::usage::PodSample;

/// Evicting a pod with less on disk frees next to nothing, so such pods go on when something else has filled the disk.
const LEAST_BYTES: u64 = 1 << 20;
const LEAST_INODES: u64 = 100;

/// First the pods that use more than they asked for, then those of low priority, then those with the largest excess.
pub fn choose(signal: Signal, one_disk: bool, pods: &[PodSample]) -> Option<&PodSample> {
    let candidates = pods.iter().filter(|sample| sample.total.is_some() && !is_critical(&sample.pod));
    let least = if signal.counts_bytes() { LEAST_BYTES } else { LEAST_INODES };
    let candidates = candidates.filter(|sample| !signal.concerns_disk() || used(signal, one_disk, sample) >= least);
    candidates.min_by_key(|sample| {
        let excess = i128::from(used(signal, one_disk, sample)) - i128::from(requested(signal, sample));
        (excess <= 0, sample.pod.spec.priority.unwrap_or(0), Reverse(excess))
    })
}

/// Whether `victim` has more than all other pods together, and the supply will be ample without it.
pub fn is_sole_cause(
    Shortage { threshold, supply }: &Shortage,
    one_disk: bool,
    victim: &PodSample,
    all: &[PodSample],
) -> bool {
    let used = |sample| used(threshold.signal, one_disk, sample);
    let (own, of_all) = (used(victim), all.iter().map(used).fold(0, u64::saturating_add));
    own > of_all - own && supply.available.saturating_add(own) / 2 >= threshold.level(supply.total)
}

fn used(signal: Signal, one_disk: bool, sample: &PodSample) -> u64 {
    let usage = sample.total.map(|reading| reading.usage).unwrap_or_default();
    let on_disk = match signal {
        Signal::Memory => return usage.memory.working_set_bytes,
        Signal::Pids => return usage.tasks,
        _ if one_disk => sample.ephemeral_storage(),
        Signal::NodeBytes | Signal::NodeInodes => sample.files(),
        Signal::ImageBytes | Signal::ImageInodes => sample.layers(),
    };
    if signal.counts_bytes() { on_disk.bytes } else { on_disk.inodes }
}

fn requested(signal: Signal, sample: &PodSample) -> i64 {
    Resources::requested_by(&sample.pod).of(signal.resource())
}

/// Dashboards and scripts match on the first sentence.
pub fn explain(Shortage { threshold, supply }: &Shortage, one_disk: bool, victim: &PodSample) -> String {
    let signal = threshold.signal;
    let show = |amount: u64| {
        let amount = amount.try_into().unwrap_or(i64::MAX);
        if signal.counts_bytes() { Quantity::from_bytes(amount).to_string() } else { amount.to_string() }
    };
    let (level, available) = (show(threshold.level(supply.total)), show(supply.available));
    let (used, requested) = (show(used(signal, one_disk, victim)), show(requested(signal, victim).unsigned_abs()));
    format!(
        "The node was low on resource: {}. Threshold quantity: {level}, available: {available}. \
         The pod was using {used}, and requested {requested}.",
        signal.resource()
    )
}

#[cfg(test)]
mod tests {
    use coracle_volumes::Amounts;

    use super::*;
    use crate::fixtures::pod;

    fn sample(name: &str, priority: i32, requested: u64, memory: u64, disk: u64) -> PodSample {
        let requests = format!("{{requests: {{memory: '{requested}'}}}}");
        let mut pod = pod(&format!("priority: {priority}, containers: [{{name: c, resources: {requests}}}]"));
        pod.metadata.name = name.into();
        PodSample::example(pod, memory, disk << 20)
    }

    fn order(signal: Signal, mut pods: Vec<PodSample>) -> Vec<String> {
        let mut names = Vec::new();
        while let Some(name) = choose(signal, true, &pods).map(|victim| victim.pod.metadata.name.clone()) {
            pods.retain(|sample| sample.pod.metadata.name != name);
            names.push(name);
        }
        names
    }

    #[test]
    fn excess_comes_before_priority_and_priority_before_size() {
        let pods = || {
            vec![
                sample("within", -5, 900, 800, 1),
                sample("critical", 2_000_000_000, 0, 9000, 9000),
                sample("important", 10, 0, 5000, 50),
                sample("small", 0, 0, 100, 30),
                sample("large", 0, 400, 700, 20),
                sample("no files", 20, 900, 1, 0),
            ]
        };
        assert_eq!(order(Signal::Memory, pods()), ["large", "small", "important", "within", "no files"]);
        assert_eq!(order(Signal::NodeBytes, pods()), ["within", "small", "large", "important"]);
    }

    #[test]
    fn a_pod_is_the_sole_cause_if_it_outweighs_the_rest_and_its_going_leaves_plenty() {
        let supply = Amounts { total: 1000, used: 0, available: 50 };
        let shortage = Shortage { threshold: "memory.available<100".parse().unwrap(), supply };
        for (own, other, expected) in [(500, 400, true), (400, 400, false), (149, 10, false), (150, 10, true)] {
            let pods = [sample("a", 0, 0, own, 0), sample("b", 0, 0, other, 0)];
            assert_eq!(is_sole_cause(&shortage, true, &pods[0], &pods), expected, "{own} {other}");
        }
    }

    #[test]
    fn the_message_has_the_figures() {
        let supply = Amounts { total: 1 << 30, used: 0, available: 50 << 20 };
        let shortage = Shortage { threshold: "memory.available<100Mi".parse().unwrap(), supply };
        assert_eq!(
            explain(&shortage, true, &sample("a", 0, 1024, 2 << 20, 0)),
            "The node was low on resource: memory. Threshold quantity: 100Mi, available: 50Mi. \
             The pod was using 2Mi, and requested 1Ki."
        );
    }
}
