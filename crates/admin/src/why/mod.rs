//! Follows an object down to what keeps it from running or from going, by API objects and events alone.
//!
//! `evidence` does the asking. The other modules are plain functions from the evidence to a [`Finding`].

mod deletion;
mod evidence;
mod finding;
mod placement;
mod pod;
mod storage;
#[cfg(test)]
mod tests;
mod workload;

use anyhow::Result;
use coracle_api::Object;
use coracle_api::core::{PersistentVolumeClaim, Pod};
use coracle_client::Client;

use self::evidence::Evidence;
pub use self::finding::Finding;

/// Owners may form a circle.
const MOST_LEVELS: usize = 5;

/// `object` is `KIND/NAME`, where the kind may be given in any way that kubectl takes for a built-in one.
pub async fn explain(client: &Client, namespace: &str, object: &str) -> Result<Finding> {
    let (subject, evidence) = Evidence::gather(client, namespace, object).await?;
    Ok(examine(&subject, &evidence, 0).details(evidence.gaps.iter().cloned()))
}

/// An object of any kind.
#[derive(Clone)]
struct Item {
    group: String,
    kind: String,
    object: Object,
}

impl Item {
    fn title(&self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.object.name())
    }

    fn as_pod(&self) -> Option<Pod> {
        (self.group.is_empty() && self.kind == "Pod").then(|| self.object.decode().ok()).flatten()
    }

    fn as_claim(&self) -> Option<PersistentVolumeClaim> {
        (self.group.is_empty() && self.kind == "PersistentVolumeClaim").then(|| self.object.decode().ok()).flatten()
    }
}

fn examine(item: &Item, evidence: &Evidence, level: usize) -> Finding {
    let finding = match item.as_pod() {
        _ if item.object.meta().deletion_timestamp().is_some() => deletion::examine(item, evidence),
        Some(pod) => pod::examine(&pod, evidence),
        None => match item.as_claim() {
            Some(claim) => storage::examine(&claim, evidence),
            None => workload::examine(item, evidence),
        },
    };
    let below = evidence.dependents(item).filter(|_| level < MOST_LEVELS);
    finding.about(item).because_of(below.map(|dependent| examine(dependent, evidence, level + 1)))
}
