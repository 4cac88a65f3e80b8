//! Spreads endpoints over slices with few writes, since every write goes to every node.

use std::collections::BTreeMap;

use coracle_api::core::{ObjectReference, Service};
use coracle_api::discovery::{Endpoint, EndpointPort, EndpointSlice};
use coracle_api::meta::ObjectMeta;
use coracle_client::reference_to;
use coracle_rules::SERVICE_NAME_LABEL;

use super::endpoints::Group;
use crate::ownership::controlled_by;
use crate::plan::{Action, Plan};

pub const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
pub const MANAGER: &str = "endpointslice-controller.k8s.io";
const HEADLESS: &str = "service.kubernetes.io/headless";
const SLICE_SIZE: usize = 100;

/// What all slices of one owner have in common.
pub struct Blueprint {
    pub owner: ObjectReference,
    pub metadata: ObjectMeta,
    pub may_create: bool,
    /// Whether the annotations are kept as in `metadata` too. Otherwise they are left to others.
    pub has_annotations: bool,
    pub size: usize,
    /// What an endpoint is filed under in its group.
    pub identity: fn(&Endpoint) -> Option<&String>,
}

/// A slice as it should be, and as it is if it exists.
struct Draft {
    next: EndpointSlice,
    present: Option<EndpointSlice>,
}

impl Draft {
    fn is_changed(&self) -> bool {
        self.present.as_ref() != Some(&self.next)
    }

    fn is_for(&self, group: &Group) -> bool {
        let has = |port: &EndpointPort| self.next.ports.contains(port);
        self.next.address_type == group.address_type
            && self.next.ports.len() == group.ports.len()
            && group.ports.iter().all(has)
    }

    fn fill(&mut self, waiting: &mut BTreeMap<String, Endpoint>, size: usize) {
        let room = size.saturating_sub(self.next.endpoints.len());
        self.next.endpoints.extend(std::iter::from_fn(|| waiting.pop_first()).take(room).map(|(_, endpoint)| endpoint));
    }
}

pub fn plan(service: &Service, groups: Vec<Group>, slices: Vec<EndpointSlice>) -> Plan {
    let metadata = ObjectMeta {
        generate_name: format!("{}-", service.metadata.name),
        namespace: service.metadata.namespace.clone(),
        labels: service_labels(service, [(SERVICE_NAME_LABEL, &service.metadata.name), (MANAGED_BY, MANAGER)]),
        owner_references: vec![controlled_by(service)],
        ..Default::default()
    };
    let blueprint = Blueprint {
        owner: reference_to(service),
        metadata,
        may_create: service.metadata.deletion_timestamp.is_none(),
        has_annotations: false,
        size: SLICE_SIZE,
        identity: |endpoint| endpoint.target_ref.as_ref().map(|pod| &pod.name),
    };
    arrange(&blueprint, groups, slices)
}

pub fn arrange(blueprint: &Blueprint, mut groups: Vec<Group>, slices: Vec<EndpointSlice>) -> Plan {
    let is_owned =
        |slice: &EndpointSlice| slice.metadata.owner_references.iter().any(|it| it.uid == blueprint.owner.uid);
    let (owned, inherited): (Vec<_>, Vec<_>) = slices.into_iter().partition(is_owned);
    let mut spare: Vec<Draft> = owned.into_iter().map(|slice| draft(blueprint, slice)).collect();
    let mut kept: Vec<Vec<Draft>> =
        groups.iter_mut().map(|group| keep_in_place(blueprint, group, &mut spare)).collect();
    for (group, drafts) in groups.iter_mut().zip(&mut kept) {
        place_the_rest(blueprint, group, drafts, &mut spare);
    }

    let writes = kept.into_iter().flatten().filter(Draft::is_changed).filter_map(|draft| match draft.present {
        Some(_) => Some(Action::update(draft.next)),
        None => blueprint.may_create.then(|| Action::create(draft.next)),
    });
    let deletions = spare.iter().map(|draft| &draft.next).chain(&inherited).map(Action::delete);
    let announce = |it: Action| it.on_failure("FailedToUpdateEndpointSlices", "Error updating Endpoint Slices: ");
    Plan::about(blueprint.owner.clone()).then(writes.map(announce)).then(deletions.map(announce))
}

/// Takes from `spare` the slices that hold endpoints of the group, and those endpoints from the group.
fn keep_in_place(blueprint: &Blueprint, group: &mut Group, spare: &mut Vec<Draft>) -> Vec<Draft> {
    let stays_in_use = |draft: &mut Draft| {
        if !draft.is_for(group) {
            return false;
        }
        let listed = draft.next.endpoints.iter().filter_map(blueprint.identity);
        draft.next.endpoints = listed.filter_map(|identity| group.endpoints.remove(identity)).collect();
        !draft.next.endpoints.is_empty()
    };
    spare.extract_if(.., stays_in_use).collect()
}

/// Fills the slices that are written anyway, then those with room, then spare ones, and only then makes new ones.
fn place_the_rest(blueprint: &Blueprint, group: &mut Group, drafts: &mut Vec<Draft>, spare: &mut Vec<Draft>) {
    drafts.sort_by_cached_key(|draft| !draft.is_changed());
    drafts.iter_mut().for_each(|draft| draft.fill(&mut group.endpoints, blueprint.size));
    while !group.endpoints.is_empty() || drafts.is_empty() {
        let mut draft = match spare.iter().position(|draft| draft.next.address_type == group.address_type) {
            Some(at) => spare.remove(at),
            None => new_draft(blueprint, &group.address_type),
        };
        (draft.next.ports, draft.next.endpoints) = (group.ports.clone(), Vec::new());
        draft.fill(&mut group.endpoints, blueprint.size);
        drafts.push(draft);
    }
}

fn draft(blueprint: &Blueprint, slice: EndpointSlice) -> Draft {
    let mut next = slice.clone();
    next.metadata.labels.clone_from(&blueprint.metadata.labels);
    if blueprint.has_annotations {
        next.metadata.annotations.clone_from(&blueprint.metadata.annotations);
    }
    Draft { next, present: Some(slice) }
}

fn new_draft(blueprint: &Blueprint, address_type: &str) -> Draft {
    let metadata = blueprint.metadata.clone();
    Draft { next: EndpointSlice { metadata, address_type: address_type.into(), ..Default::default() }, present: None }
}

/// The labels of a list of the Service's endpoints: those of the Service, and the list's `own`.
pub fn service_labels<const N: usize>(service: &Service, own: [(&str, &str); N]) -> BTreeMap<String, String> {
    let mut labels = service.metadata.labels.clone();
    labels.remove(HEADLESS);
    let headless = (service.spec.cluster_ip == "None").then_some((HEADLESS, ""));
    labels.extend(own.into_iter().chain(headless).map(|(key, value)| (key.into(), value.into())));
    labels
}
