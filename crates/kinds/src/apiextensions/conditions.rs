//! What the status of a definition says: which of its names it has been given, and whether it is served.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::apiextensions::{
    CustomResourceDefinition as Definition, CustomResourceDefinitionCondition as Condition,
    CustomResourceDefinitionNames as Names, CustomResourceDefinitionStatus as Status,
};

/// Held until the definition's objects are gone.
pub const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
pub(super) const APPROVAL: &str = "api-approved.kubernetes.io";
const ESTABLISHED: &str = "Established";

/// What a definition in one of Kubernetes' own groups says of its review.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Approval {
    Given,
    Waived,
    Missing,
    Invalid,
}

impl Approval {
    /// `None` in any other group.
    pub(super) fn of(definition: &Definition) -> Option<Self> {
        let group = format!(".{}", definition.spec.group);
        let is_url = |text: &str| {
            let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|it| it.is_ascii_alphanumeric());
            text.split_once("://").is_some_and(|(scheme, rest)| is_scheme(scheme) && rest.starts_with(|it| it != '/'))
        };
        (group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io")).then(|| {
            match definition.metadata.annotations.get(APPROVAL).map_or("", String::as_str) {
                "" => Self::Missing,
                text if text.starts_with("unapproved") => Self::Waived,
                text if is_url(text) => Self::Given,
                _ => Self::Invalid,
            }
        })
    }
}

pub fn is_established(definition: &Definition) -> bool {
    definition.status.conditions.iter().any(|it| it.r#type == ESTABLISHED && it.status == "True")
}

pub(super) fn begin_termination(status: &mut Status, now: Time) {
    set(status, "Terminating", true, ("InstanceDeletionPending", "its objects are about to be deleted"), now);
}

/// The status that a definition should have, given the names that the other definitions of its group hold.
pub fn settled_status<'a>(definition: &Definition, taken: impl Iterator<Item = &'a Names>, now: Time) -> Status {
    let mut status = definition.status.clone();
    let conflict = accept_names(&definition.spec.names, &mut status.accepted_names, taken);
    let why = conflict.as_ref().map_or(("NoConflicts", "no conflicts found"), |(reason, message)| (reason, message));
    set(&mut status, "NamesAccepted", conflict.is_none(), why, now);
    if !is_established(definition) {
        let why = match conflict {
            None => ("InitialNamesAccepted", "the initial names have been accepted"),
            Some(_) => ("NotAccepted", "not all names are accepted"),
        };
        set(&mut status, ESTABLISHED, conflict.is_none(), why, now);
    }
    if let Some(approval) = Approval::of(definition) {
        let reason = match approval {
            Approval::Given => "ApprovedAnnotation",
            Approval::Waived => "UnapprovedAnnotation",
            Approval::Missing => "MissingAnnotation",
            Approval::Invalid => "InvalidAnnotation",
        };
        let annotation = definition.metadata.annotations.get(APPROVAL).map_or("", String::as_str);
        let message =
            format!("{} {annotation}", if approval == Approval::Given { "approved in" } else { "not approved:" });
        set(&mut status, "KubernetesAPIApprovalPolicyConformant", approval == Approval::Given, (reason, &message), now);
    }
    if definition.metadata.deletion_timestamp.is_some() {
        let is_clearing = definition.metadata.finalizers.iter().any(|name| name == CLEANUP_FINALIZER);
        let why = match is_clearing {
            true => ("InstanceDeletionInProgress", "its objects are being deleted"),
            false => ("InstanceDeletionCompleted", "its objects have been deleted"),
        };
        set(&mut status, "Terminating", is_clearing, why, now);
    }
    status
}

/// Takes each wanted name that is free or already held, and gives the reason and message for the last that is not.
fn accept_names<'a>(
    wanted: &Names,
    held: &mut Names,
    taken: impl Iterator<Item = &'a Names>,
) -> Option<(&'static str, String)> {
    let (mut resources, mut kinds) = (BTreeSet::new(), BTreeSet::new());
    for names in taken {
        resources.extend([&names.plural, &names.singular].into_iter().chain(&names.short_names));
        kinds.extend([&names.kind, &names.list_kind]);
    }
    let mut conflict = None;
    let mut claim = |wanted: &String, held: &mut String, taken: &BTreeSet<&String>, reason| match taken.get(wanted) {
        Some(_) if wanted != held => conflict = Some((reason, format!("{wanted:?} is already in use"))),
        _ => held.clone_from(wanted),
    };
    claim(&wanted.plural, &mut held.plural, &resources, "PluralConflict");
    claim(&wanted.singular, &mut held.singular, &resources, "SingularConflict");
    match wanted.short_names.iter().find(|name| resources.contains(name) && !held.short_names.contains(name)) {
        Some(contested) => claim(contested, &mut String::new(), &resources, "ShortNamesConflict"),
        None => held.short_names.clone_from(&wanted.short_names),
    }
    claim(&wanted.kind, &mut held.kind, &kinds, "KindConflict");
    claim(&wanted.list_kind, &mut held.list_kind, &kinds, "ListKindConflict");
    held.categories.clone_from(&wanted.categories);
    conflict
}

fn set(status: &mut Status, r#type: &str, holds: bool, (reason, message): (&str, &str), now: Time) {
    let position = status.conditions.iter().position(|it| it.r#type == r#type);
    let condition = match position {
        Some(position) => &mut status.conditions[position],
        None => status.conditions.push_mut(Condition { r#type: r#type.into(), ..Condition::default() }),
    };
    let value = if holds { "True" } else { "False" };
    if condition.status != value {
        (condition.status, condition.last_transition_time) = (value.into(), Some(now));
    }
    (condition.reason, condition.message) = (reason.into(), message.into());
}
