//! What all controllers do that make pods from a template.

use coracle_api::core::{Pod, PodTemplateSpec};
use coracle_api::meta::ObjectMeta;
use coracle_api::{IntOrString, Kind, Message, Object};

use crate::ownership::controlled_by;
use crate::plan::{Action, Plan};

/// The most pods that one plan creates or deletes.
pub const BURST: usize = 500;

/// The metadata of an object that `owner` makes from a template. It has no name yet.
pub fn metadata_from<K: Kind>(template: &ObjectMeta, owner: &K) -> ObjectMeta {
    ObjectMeta {
        namespace: owner.metadata().namespace.clone(),
        labels: template.labels.clone(),
        annotations: template.annotations.clone(),
        owner_references: vec![controlled_by(owner)],
        ..Default::default()
    }
}

pub fn pod_from<K: Kind>(template: &PodTemplateSpec, owner: &K) -> Pod {
    let metadata = ObjectMeta {
        generate_name: format!("{}-", owner.metadata().name),
        finalizers: template.metadata.finalizers.clone(),
        ..metadata_from(&template.metadata, owner)
    };
    Pod { metadata, spec: template.spec.clone(), ..Default::default() }
}

pub fn create_pod(pod: Pod) -> Action {
    Action::create(pod).on_success("SuccessfulCreate", "Created pod: ").on_failure("FailedCreate", "Error creating: ")
}

pub fn delete_pod(pod: &Object) -> Action {
    Action::delete_object(Pod::RESOURCE, pod)
        .on_success("SuccessfulDelete", format!("Deleted pod: {}", pod.name()))
        .on_failure("FailedDelete", "Error deleting: ")
}

/// Up to a burst of items in batches that double from one, so that an owner whose pods are all refused makes one
/// request and not hundreds.
pub fn slow_start<T>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter().take(BURST);
    (0..).map(move |round| Vec::from_iter(items.by_ref().take(1 << round))).take_while(|batch| !batch.is_empty())
}

pub fn then_create(plan: Plan, pods: impl IntoIterator<Item = Pod>) -> Plan {
    slow_start(pods).fold(plan, |plan, batch| plan.then(batch.into_iter().map(create_pod)))
}

/// FNV-1a, since the value must stay the same across releases, in digits and consonants that spell no words.
pub fn hash(template: &PodTemplateSpec, collisions: Option<i32>) -> String {
    let mut bytes = template.encode();
    bytes.extend(collisions.iter().flat_map(|count| count.to_le_bytes()));
    let hash = bytes.iter().fold(0x811c_9dc5_u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash.to_string().bytes().map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')])).collect()
}

/// `STEM-SUFFIX`, with the stem cut so that the whole has at most `longest` bytes.
pub fn suffixed(stem: &str, suffix: &str, longest: usize) -> String {
    let stem = &stem[..stem.floor_char_boundary(longest.saturating_sub(1 + suffix.len()))];
    format!("{}-{suffix}", stem.trim_end_matches('.'))
}

/// A count for a status.
pub fn count(items: impl IntoIterator) -> i32 {
    items.into_iter().count().try_into().unwrap_or(i32::MAX)
}

/// A number of pods, or a percentage of `total` that is rounded up.
pub fn share_of(total: i32, share: &IntOrString) -> i32 {
    match share {
        IntOrString::Int(count) => *count,
        percentage => {
            let hundredths = i64::from(percentage.percent().unwrap_or(0)) * i64::from(total);
            ((hundredths + 99) / 100).try_into().unwrap_or(i32::MAX)
        }
    }
}
