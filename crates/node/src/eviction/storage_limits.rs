//! The limits that a pod sets on what it keeps on the node's disk. No I/O.

use std::time::Duration;

use coracle_api::Quantity;
use coracle_api::core::Pod;
use coracle_rules::Resources;

use crate::usage::PodSample;

const RESOURCE: &str = "ephemeral-storage";
const FASTEST_BYTES_PER_SECOND: u64 = 64 << 20;
const LOOKS_AGAIN: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// With the name under which metrics count it.
    Exceeded {
        signal: &'static str,
        message: String,
    },
    LookAgainIn(Duration),
}

enum Scope<'a> {
    Volume(&'a str),
    Container(&'a str),
    Pod,
}

pub fn has_any(pod: &Pod) -> bool {
    limits(pod).next().is_some()
}

fn limits(pod: &Pod) -> impl Iterator<Item = (Scope<'_>, Quantity)> {
    let volumes = pod.spec.volumes.iter().filter_map(|volume| {
        let on_disk = volume.volume_source.empty_dir.as_ref().filter(|empty| empty.medium.is_empty())?;
        Some((Scope::Volume(&volume.name), on_disk.size_limit?))
    });
    let containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
    let containers =
        containers.filter_map(|it| Some((Scope::Container(&it.name), *it.resources.limits.get(RESOURCE)?)));
    let whole = (Scope::Pod, Quantity::from_bytes(Resources::limits_of(pod).ephemeral_storage));
    volumes.chain(containers).chain([whole]).filter(|(_, limit)| limit.value() > 0)
}

pub fn judge(sample: &PodSample) -> Verdict {
    let mut headroom = u64::MAX;
    for (scope, limit) in limits(&sample.pod) {
        let used = match scope {
            Scope::Volume(name) => sample.volumes.iter().find(|it| it.name == name).map_or(0, |it| it.stats.bytes.used),
            Scope::Container(name) => {
                let container = sample.containers.iter().find(|it| it.status.name == name);
                container.map_or(0, |it| it.layer.bytes.saturating_add(it.logs.bytes))
            }
            Scope::Pod => sample.ephemeral_storage().bytes,
        };
        match limit.value().unsigned_abs().checked_sub(used) {
            Some(left) => headroom = headroom.min(left),
            None => return exceeded(&scope, limit),
        }
    }
    Verdict::LookAgainIn(Duration::from_secs(headroom / FASTEST_BYTES_PER_SECOND).clamp(LOOKS_AGAIN.0, LOOKS_AGAIN.1))
}

/// In upstream's words, which people search for.
fn exceeded(scope: &Scope, limit: Quantity) -> Verdict {
    let (signal, message) = match scope {
        Scope::Volume(name) => {
            ("emptydirfs.limit", format!("Usage of EmptyDir volume {name:?} exceeds the limit \"{limit}\". "))
        }
        Scope::Container(name) => (
            "ephemeralcontainerfs.limit",
            format!("Container {name} exceeded its local ephemeral storage limit \"{limit}\". "),
        ),
        Scope::Pod => (
            "ephemeralpodfs.limit",
            format!("Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "),
        ),
    };
    Verdict::Exceeded { signal, message }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    #[test]
    fn each_limit_binds_what_it_covers() {
        let limited = |limit| format!("containers: [{{name: c, resources: {{limits: {{{RESOURCE}: {limit}}}}}}}]");
        let volume = |fields| format!("containers: [{{name: c}}], volumes: [{{name: v, emptyDir: {{{fields}}}}}]");
        for (spec, expected) in [
            (limited("9Mi"), Err("Container c exceeded its local ephemeral storage limit \"9Mi\". ")),
            (limited("19Mi"), Err("Pod ephemeral local storage usage exceeds the total limit of containers 19Mi. ")),
            (limited("20Mi"), Ok(5)),
            (limited("1300Mi"), Ok(20)),
            (volume("sizeLimit: 9Mi"), Err("Usage of EmptyDir volume \"v\" exceeds the limit \"9Mi\". ")),
            (volume("sizeLimit: 1Ti"), Ok(60)),
        ] {
            assert!(has_any(&pod(&spec)));
            match judge(&PodSample::example(pod(&spec), 0, 10 << 20)) {
                Verdict::Exceeded { message, .. } => assert_eq!(Err(&*message), expected),
                Verdict::LookAgainIn(wait) => assert_eq!(Ok(wait.as_secs()), expected),
            }
        }
        for unlimited in [limited("'0'"), volume(""), volume("sizeLimit: 1Mi, medium: Memory")] {
            assert!(!has_any(&pod(&unlimited)), "{unlimited}");
        }
    }
}
