//! What to delete next from a terminating namespace, and what to say about the rest.

use std::collections::BTreeMap;

use coracle_api::core::{Namespace, NamespaceCondition, Pod};
use coracle_api::request::Target;
use coracle_api::{Kind, Object, Time};
use coracle_client::Served;

use crate::catalog;
use crate::plan::{Action, Failure, Operation, Plan, Propagation};

const FINALIZER: &str = "kubernetes";
/// When to look again at something whose end no watch will report.
const RECHECK_SECONDS: i64 = 5;

pub struct Observed {
    pub namespace: Namespace,
    pub contents: Vec<Content>,
    /// The group versions whose resources are not known.
    pub undiscovered: Vec<String>,
}

pub struct Content {
    pub kind: Served,
    /// Or why they cannot be listed.
    pub objects: Result<Vec<Object>, String>,
}

impl Content {
    fn objects(&self) -> &[Object] {
        self.objects.as_deref().unwrap_or_default()
    }

    fn remains(&self) -> bool {
        !self.objects.as_ref().is_ok_and(Vec::is_empty)
    }

    fn deletions(&self, namespace: &str) -> Vec<Action> {
        let mut alive = self.objects().iter().filter(|object| object.meta().deletion_timestamp().is_none()).peekable();
        if alive.peek().is_some() && self.kind.allows("deletecollection") {
            return vec![Action::new(Target::new(self.kind.name.clone(), namespace, ""), Operation::DeleteAll)];
        }
        alive.map(|object| Action::delete_unchanged(self.kind.name.clone(), object, Propagation::Background)).collect()
    }
}

pub fn is_waiting(namespace: &Namespace) -> bool {
    namespace.metadata.deletion_timestamp.is_some() && namespace.spec.finalizers.iter().any(|it| it == FINALIZER)
}

pub fn plan(observed: &Observed, now: Time) -> Plan {
    let Observed { namespace, contents, undiscovered } = observed;
    let mut remaining: Vec<_> = contents.iter().filter(|content| content.remains()).collect();
    // Pods go first, so that none runs on without its network policies and secrets.
    if let Some(&pods) = remaining.iter().find(|content| content.kind.name == Pod::RESOURCE.into()) {
        remaining = vec![pods];
    }
    let deletions: Vec<_> = remaining.iter().flat_map(|content| content.deletions(&namespace.metadata.name)).collect();
    if !deletions.is_empty() {
        return Plan::default().then(deletions).wake_at(Some(now.plus_seconds(1)));
    }
    if remaining.is_empty() && undiscovered.is_empty() {
        let mut finalized = with_conditions(observed, None, now);
        // If the namespace outlasts this controller's finalizer, it must not go on naming content that is gone.
        let outlasts = namespace.spec.finalizers.len() > 1 || !namespace.metadata.finalizers.is_empty();
        if outlasts && finalized != *namespace {
            return Plan::default().then([Action::update_status(finalized)]);
        }
        finalized.spec.finalizers.retain(|it| it != FINALIZER);
        return Plan::default().then([Action::update_subresource("finalize", finalized)]);
    }
    let is_silent = |content: &&Content| content.objects.is_err() || !catalog::is_watched(&content.kind);
    let must_recheck = !undiscovered.is_empty() || remaining.iter().any(is_silent);
    write_status(observed, None, now).wake_at(must_recheck.then(|| now.plus_seconds(RECHECK_SECONDS)))
}

pub fn report(observed: &Observed, failure: &Failure, now: Time) -> Plan {
    write_status(observed, Some(&failure.error), now)
}

fn write_status(observed: &Observed, error: Option<&String>, now: Time) -> Plan {
    let next = with_conditions(observed, error, now);
    Plan::default().then((next != observed.namespace).then(|| Action::update_status(next)))
}

/// The words of one condition, each as a reason and a message.
struct Wording {
    r#type: &'static str,
    trouble: (&'static str, &'static str),
    clear: (&'static str, &'static str),
}

const DISCOVERY: Wording = Wording {
    r#type: "NamespaceDeletionDiscoveryFailure",
    trouble: ("DiscoveryFailed", "Discovery failed for some groups"),
    clear: ("ResourcesDiscovered", "All resources successfully discovered"),
};
const PARSING: Wording = Wording {
    r#type: "NamespaceDeletionGroupVersionParsingFailure",
    trouble: ("GroupVersionParsingFailed", "Some group versions cannot be parsed"),
    clear: ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
};
const DELETION: Wording = Wording {
    r#type: "NamespaceDeletionContentFailure",
    trouble: ("ContentDeletionFailed", "Failed to delete all resource types"),
    clear: ("ContentDeleted", "All content successfully deleted, may be waiting on finalization"),
};
const CONTENT: Wording = Wording {
    r#type: "NamespaceContentRemaining",
    trouble: ("SomeResourcesRemain", "Some resources are remaining"),
    clear: ("ContentRemoved", "All content successfully removed"),
};
const FINALIZERS: Wording = Wording {
    r#type: "NamespaceFinalizersRemaining",
    trouble: ("SomeFinalizersRemain", "Some content in the namespace has finalizers remaining"),
    clear: ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
};

fn with_conditions(observed: &Observed, error: Option<&String>, now: Time) -> Namespace {
    let contents = || observed.contents.iter();
    let errors = contents().filter_map(|content| content.objects.as_ref().err()).chain(error).cloned();
    let resources = contents().filter(|content| !content.objects().is_empty()).map(|content| {
        let name = &content.kind.name;
        format!("{}.{} has {} resource instances", name.plural, name.group, content.objects().len())
    });
    let mut finalizers = BTreeMap::<&str, usize>::new();
    for finalizer in contents().flat_map(Content::objects).flat_map(|object| object.meta().finalizers()) {
        *finalizers.entry(finalizer).or_default() += 1;
    }
    let finalizers = finalizers.iter().map(|(name, count)| format!("{name} in {count} resource instances"));

    let mut namespace = observed.namespace.clone();
    let findings = [
        (DISCOVERY, observed.undiscovered.clone()),
        (PARSING, Vec::new()),
        (DELETION, errors.collect()),
        (CONTENT, resources.collect()),
        (FINALIZERS, finalizers.collect()),
    ];
    for (wording, details) in findings {
        set_condition(&mut namespace.status.conditions, &wording, details, now);
    }
    namespace
}

fn set_condition(conditions: &mut Vec<NamespaceCondition>, wording: &Wording, mut details: Vec<String>, now: Time) {
    details.sort();
    let (status, reason, message) = match (details.is_empty(), wording.clear, wording.trouble) {
        (true, (reason, message), _) => ("False", reason, message.into()),
        (false, _, (reason, message)) => ("True", reason, format!("{message}: {}", details.join(", "))),
    };
    let (r#type, status, reason) = (wording.r#type.into(), status.into(), reason.into());
    let next = NamespaceCondition { r#type, status, reason, message, last_transition_time: Some(now) };
    match conditions.iter_mut().find(|known| known.r#type == next.r#type) {
        Some(known) if known.status == next.status => (known.reason, known.message) = (next.reason, next.message),
        Some(known) => *known = next,
        None => conditions.push(next),
    }
}
