//! What a planner decides.

use std::borrow::Cow;

use coracle_api::core::ObjectReference;
use coracle_api::meta::{DeleteOptions, OwnerReference, Preconditions};
use coracle_api::request::{ResourceName, Target};
use coracle_api::{AnyKind, Kind, Object, Revision, Time};
use serde_json::Value;

/// The writes that bring one object nearer to what it asks for.
#[derive(Debug, Default)]
pub struct Plan {
    /// The actions of a stage run together. A stage runs only if all before it succeeded.
    pub stages: Vec<Vec<Action>>,
    /// What the plan's events are about.
    pub subject: ObjectReference,
    /// A warning that holds whatever the actions do.
    pub warning: Option<Note>,
    /// The same for a normal event.
    pub notice: Option<Note>,
    /// The same for events about other objects.
    pub events: Vec<Event>,
    /// When the passing of time alone will call for another plan.
    pub wake_at: Option<Time>,
}

impl Plan {
    pub fn about(subject: ObjectReference) -> Self {
        Self { subject, ..Self::default() }
    }

    /// Adds a stage, unless it is empty.
    pub fn then(mut self, actions: impl IntoIterator<Item = Action>) -> Self {
        let stage = Vec::from_iter(actions);
        if !stage.is_empty() {
            self.stages.push(stage);
        }
        self
    }

    /// Of several times, the earliest counts.
    pub fn wake_at(self, time: Option<Time>) -> Self {
        Self { wake_at: self.wake_at.into_iter().chain(time).min(), ..self }
    }
}

#[derive(Debug)]
pub struct Action {
    pub target: Target,
    pub operation: Operation,
    /// The name that the server generates for a new object is appended to the message.
    pub on_success: Option<Note>,
    /// The server's error is appended to the message.
    pub on_failure: Option<Note>,
    /// Further events, which are recorded if the action succeeds.
    pub events: Vec<Event>,
}

/// Each operation on an existing object names the version or the uid that the planner saw, so that a plan made from a
/// stale cache fails and does no harm.
#[derive(Debug)]
pub enum Operation {
    Create(Box<dyn AnyKind>),
    /// For a custom resource.
    CreateJson(Value),
    Update(Box<dyn AnyKind>),
    /// A merge patch. It names no version only if nothing else writes its fields.
    Merge(Value),
    /// An update for a role that may only patch. It cannot remove a field.
    MergeStatus(Box<dyn AnyKind>),
    SetOwners(Revision, Vec<OwnerReference>),
    SetFinalizers(Revision, Vec<String>),
    Delete(DeleteOptions),
    DeleteAll,
    /// Asks the server whether the object with this uid exists and is not being deleted.
    ConfirmAlive(String),
}

/// The text of an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub reason: &'static str,
    pub message: String,
}

impl Note {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

#[derive(Debug)]
pub struct Event {
    /// What it is about, if that is not the subject of the plan.
    pub subject: Option<Box<ObjectReference>>,
    pub is_warning: bool,
    pub reason: Cow<'static, str>,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { subject: None, is_warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { subject: None, is_warning: true, reason: reason.into(), message: message.into() }
    }

    pub fn about(self, subject: ObjectReference) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }
}

/// An action that the server refused, for a planner to show in a status.
#[derive(Debug)]
pub struct Failure {
    /// The action's [`Action::on_failure`].
    pub note: Option<Note>,
    pub error: String,
}

/// What becomes of the dependents of a deleted object.
#[derive(Clone, Copy, Debug)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

impl Action {
    pub fn new(target: Target, operation: Operation) -> Self {
        Self { target, operation, on_success: None, on_failure: None, events: Vec::new() }
    }

    pub fn create<K: Kind>(new: K) -> Self {
        Self::new(target(&new), Operation::Create(Box::new(new)))
    }

    pub fn update<K: Kind>(changed: K) -> Self {
        Self::new(target(&changed), Operation::Update(Box::new(changed)))
    }

    pub fn update_subresource<K: Kind>(subresource: &'static str, changed: K) -> Self {
        Self::new(target(&changed).subresource(subresource), Operation::Update(Box::new(changed)))
    }

    pub fn update_status<K: Kind>(changed: K) -> Self {
        Self::update_subresource("status", changed)
    }

    pub fn merge_status<K: Kind>(changed: K) -> Self {
        Self::new(target(&changed).subresource("status"), Operation::MergeStatus(Box::new(changed)))
    }

    pub fn set_owners(resource: impl Into<ResourceName>, object: &Object, owners: Vec<OwnerReference>) -> Self {
        Self::on(resource, object, Operation::SetOwners(object.revision(), owners))
    }

    /// Takes the owner with this uid off the object.
    pub fn disown(resource: impl Into<ResourceName>, object: &Object, uid: &str) -> Self {
        Self::set_owners(resource, object, object.meta().owner_references().filter(|it| it.uid != uid).collect())
    }

    pub fn add_finalizer(resource: impl Into<ResourceName>, object: &Object, finalizer: &str) -> Self {
        let finalizers = object.meta().finalizers().map(String::from).chain([finalizer.into()]).collect();
        Self::on(resource, object, Operation::SetFinalizers(object.revision(), finalizers))
    }

    pub fn remove_finalizer(resource: impl Into<ResourceName>, object: &Object, finalizer: &str) -> Self {
        let finalizers = object.meta().finalizers().filter(|it| *it != finalizer).map(String::from).collect();
        Self::on(resource, object, Operation::SetFinalizers(object.revision(), finalizers))
    }

    /// Deletes this object, even if it has changed, but no later one of the same name.
    pub fn delete<K: Kind>(object: &K) -> Self {
        Self::new(target(object), Operation::Delete(only(&object.metadata().uid)))
    }

    pub fn delete_object(resource: impl Into<ResourceName>, object: &Object) -> Self {
        Self::on(resource, object, Operation::Delete(only(object.meta().uid())))
    }

    /// Deletes a pod without waiting for its node.
    pub fn delete_at_once<K: Kind>(object: &K) -> Self {
        let options = DeleteOptions { grace_period_seconds: Some(0), ..only(&object.metadata().uid) };
        Self::new(target(object), Operation::Delete(options))
    }

    pub fn delete_unchanged(resource: impl Into<ResourceName>, object: &Object, propagation: Propagation) -> Self {
        let (uid, resource_version) = (Some(object.meta().uid().into()), Some(object.revision().to_string()));
        let preconditions = Some(Preconditions { uid, resource_version }.into());
        let propagation_policy = Some(format!("{propagation:?}"));
        Self::on(
            resource,
            object,
            Operation::Delete(DeleteOptions { preconditions, propagation_policy, ..Default::default() }),
        )
    }

    pub fn confirm_alive<K: Kind>(object: &K) -> Self {
        Self::new(target(object), Operation::ConfirmAlive(object.metadata().uid.clone()))
    }

    pub fn on_success(self, reason: &'static str, message: impl Into<String>) -> Self {
        Self { on_success: Some(Note::new(reason, message)), ..self }
    }

    pub fn on_failure(self, reason: &'static str, message: impl Into<String>) -> Self {
        Self { on_failure: Some(Note::new(reason, message)), ..self }
    }

    pub fn announce(mut self, events: impl IntoIterator<Item = Event>) -> Self {
        self.events.extend(events);
        self
    }

    fn on(resource: impl Into<ResourceName>, object: &Object, operation: Operation) -> Self {
        Self::new(Target::new(resource, object.namespace(), object.name()), operation)
    }
}

fn only(uid: &str) -> DeleteOptions {
    let preconditions = Preconditions { uid: Some(uid.into()), resource_version: None };
    DeleteOptions { preconditions: Some(preconditions.into()), ..Default::default() }
}

fn target<K: Kind>(object: &K) -> Target {
    Target::new(K::RESOURCE, &object.metadata().namespace, &object.metadata().name)
}
