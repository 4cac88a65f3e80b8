//! One object may be written under several API versions, and each entry names fields as its own version does.
//!
//! Nearly all paths are the same in every version. The few that are not are translated by name, which spares
//! converting and comparing the object once more for each version that has an entry.

use std::borrow::Cow;

use crate::fields::FieldSet;

struct Synonyms {
    versions: [&'static str; 2],
    paths: &'static [[&'static str; 2]],
}

const SYNONYMS: [Synonyms; 2] = [
    Synonyms {
        versions: ["autoscaling/v1", "autoscaling/v2"],
        paths: &[
            ["spec.targetCPUUtilizationPercentage", "spec.metrics"],
            ["status.currentCPUUtilizationPercentage", "status.currentMetrics"],
        ],
    },
    Synonyms {
        versions: ["v1", "events.k8s.io/v1"],
        paths: &[
            ["count", "deprecatedCount"],
            ["firstTimestamp", "deprecatedFirstTimestamp"],
            ["involvedObject", "regarding"],
            ["lastTimestamp", "deprecatedLastTimestamp"],
            ["message", "note"],
            ["reportingComponent", "reportingController"],
            ["source", "deprecatedSource"],
        ],
    },
];

/// Gives the paths of `set`, which are those of version `from`, as version `to` names them.
pub fn translate<'s, 'a>(set: &'s FieldSet<'a>, from: &str, to: &str) -> Cow<'s, FieldSet<'a>> {
    let mut set = Cow::Borrowed(set);
    for Synonyms { versions, paths } in &SYNONYMS {
        for [source, target] in [[0, 1], [1, 0]] {
            if versions[source] == from && versions[target] == to {
                for path in *paths {
                    let moved = set.to_mut().take(path[source]);
                    set.to_mut().add(moved.under(path[target]));
                }
            }
        }
    }
    set
}
