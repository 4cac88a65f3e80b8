//! Objects for planners to look at, and just enough of a server to show that planning comes to an end.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use coracle_api::meta::ObjectMeta;
use coracle_api::selector::Selector;
use coracle_api::{AnyKind, Kind, Object, Time, json};
use coracle_client::{Entry, Key};
use serde_json::{Value, json};

use crate::ownership::Claims;
use crate::plan::{Action, Operation, Plan};

pub static NOW: LazyLock<Time> = LazyLock::new(|| Time::from_seconds(1_000_000_000));

/// The time that many seconds before [`NOW`], as JSON has it.
pub fn ago(seconds: i64) -> String {
    NOW.plus_seconds(-seconds).to_string()
}

/// An object in the namespace `ns`, if its kind has one, whose uid is its name.
pub fn object<K: Kind>(value: Value) -> Object {
    let mut kind = K::default();
    let findings = json::read_value_into(&mut kind, &value).unwrap();
    assert_eq!(findings.complaints, [""; 0]);
    let metadata = kind.metadata_mut();
    metadata.namespace = if K::RESOURCE.namespaced { "ns" } else { "" }.into();
    metadata.uid = metadata.name.clone();
    Object::new(&kind)
}

/// The result of a JSON merge patch.
pub fn merged(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

pub fn entry<S>(object: &Object, summary: S) -> Arc<Entry<S>> {
    Arc::new(Entry { key: Key::of(object), object: object.clone(), summary })
}

/// The plan in a line: actions are separated by commas and stages by semicolons.
pub fn outline(plan: &Plan) -> String {
    let stages = plan.stages.iter().map(|stage| stage.iter().map(describe).collect::<Vec<_>>().join(", "));
    stages.collect::<Vec<_>>().join("; ")
}

fn describe(Action { target, operation, .. }: &Action) -> String {
    let path = [&*target.resource.plural, &target.name, &target.subresource].join("/");
    let path = path.trim_end_matches('/');
    match operation {
        Operation::Create(_) | Operation::CreateJson(_) => format!("create {path}"),
        Operation::MergeStatus(_) => format!("patch {path}"),
        Operation::Merge(_) => format!("merge {path}"),
        Operation::Update(_) => format!("update {path}"),
        Operation::SetOwners(_, owners) => {
            let blocks = |block| if block == Some(true) { "!" } else { "" };
            let owners: Vec<_> = owners.iter().map(|it| it.name.clone() + blocks(it.block_owner_deletion)).collect();
            format!("owners {path} [{}]", owners.join(", "))
        }
        Operation::SetFinalizers(_, finalizers) => format!("finalizers {path} [{}]", finalizers.join(", ")),
        Operation::Delete(options) => match &options.propagation_policy {
            Some(policy) => format!("delete {path} {policy}"),
            None => format!("delete {path}"),
        },
        Operation::DeleteAll => format!("delete all {path}"),
        Operation::ConfirmAlive(_) => format!("confirm {path}"),
    }
}

/// The objects of one namespace, by resource and name.
#[derive(Default)]
pub struct World {
    objects: BTreeMap<(String, String), Object>,
    created: i64,
    /// The messages of the events so far.
    pub events: Vec<String>,
}

impl World {
    pub fn add<K: Kind>(&mut self, value: Value) {
        let object = object::<K>(value);
        self.objects.insert((K::RESOURCE.name.into(), object.name().into()), object);
    }

    pub fn get<K: Kind>(&self, name: &str) -> K {
        self.objects[&(K::RESOURCE.name.into(), name.into())].decode().unwrap()
    }

    /// Oldest first.
    pub fn all<K: Kind>(&self) -> Vec<K> {
        let objects = self.objects.iter().filter(|((resource, _), _)| resource == K::RESOURCE.name);
        let mut all: Vec<K> = objects.map(|(_, object)| object.decode().unwrap()).collect();
        all.sort_by_key(|it| it.metadata().creation_timestamp);
        all
    }

    pub fn edit<K: Kind>(&mut self, name: &str, change: impl FnOnce(&mut K)) {
        let mut object = self.get(name);
        change(&mut object);
        self.objects.insert((K::RESOURCE.name.into(), name.into()), Object::new(&object));
    }

    pub fn patch<K: Kind>(&mut self, name: &str, patch: Value) {
        let untyped = merged(json::to_value(&self.get::<K>(name)).unwrap(), json!({"apiVersion": null, "kind": null}));
        self.add::<K>(merged(untyped, patch));
    }

    pub fn remove<K: Kind>(&mut self, name: &str) {
        self.objects.remove(&(K::RESOURCE.name.into(), name.into())).unwrap();
    }

    pub fn find<K: Kind>(&self, name: &str) -> Option<Object> {
        self.objects.get(&(K::RESOURCE.name.into(), name.into())).cloned()
    }

    pub fn claims<K: Kind, S>(&self, uid: &str, selector: Selector, summarize: fn(&K) -> S) -> Claims<S> {
        let mut claims = Claims { selector, controlled: Vec::new(), orphans: Vec::new() };
        for member in self.all::<K>() {
            let entry = entry(&Object::new(&member), summarize(&member));
            match entry.object.meta().controller() {
                Some(controller) if controller.uid == uid => claims.controlled.push(entry),
                None if claims.selector.matches_object(&entry.object) => claims.orphans.push(entry),
                _ => {}
            }
        }
        claims
    }

    /// Plans and acts until a plan is empty. Returns the outlines of those before it.
    pub fn settle(&mut self, planner: impl Fn(&Self) -> Plan) -> Vec<String> {
        let mut outlines = Vec::new();
        loop {
            let plan = planner(self);
            if plan.stages.is_empty() {
                return outlines;
            }
            outlines.push(outline(&plan));
            assert!(outlines.len() < 20, "planning does not end: {outlines:#?}");
            self.carry_out(plan);
        }
    }

    pub fn carry_out(&mut self, plan: Plan) {
        self.events.extend(plan.warning.map(|note| note.message));
        plan.stages.into_iter().flatten().for_each(|action| self.perform(action));
    }

    fn perform(&mut self, Action { target, operation, on_success, events, .. }: Action) {
        self.events.extend(on_success.map(|note| note.message));
        self.events.extend(events.into_iter().map(|event| event.message));
        let key = (target.resource.plural.to_string(), target.name);
        let edited = |change: &dyn Fn(&mut ObjectMeta)| {
            let mut changed = self.objects[&key].decode_as(target.resource.built_in().unwrap().message).unwrap();
            change(changed.metadata_mut());
            changed
        };
        let is_deletion = matches!(operation, Operation::Delete(_) | Operation::SetFinalizers(..));
        let next: Box<dyn AnyKind> = match operation {
            Operation::Create(mut new) => {
                self.created += 1;
                let metadata = new.metadata_mut();
                if metadata.name.is_empty() {
                    metadata.name = format!("{}{}", metadata.generate_name, self.created);
                }
                (metadata.uid, metadata.creation_timestamp) =
                    (metadata.name.clone(), Some(NOW.plus_seconds(self.created)));
                assert!(!self.objects.contains_key(&key), "{key:?} exists");
                new
            }
            Operation::Update(changed) | Operation::MergeStatus(changed) => changed,
            Operation::SetOwners(_, owners) => edited(&|it| it.owner_references.clone_from(&owners)),
            Operation::SetFinalizers(_, finalizers) => edited(&|it| it.finalizers.clone_from(&finalizers)),
            Operation::Delete(options) => edited(&|it| {
                (it.deletion_timestamp, it.deletion_grace_period_seconds) = (Some(*NOW), options.grace_period_seconds);
            }),
            Operation::ConfirmAlive(_) => return,
            other => panic!("{other:?} is not modelled"),
        };
        if is_deletion && next.metadata().deletion_timestamp.is_some() && next.metadata().finalizers.is_empty() {
            return drop(self.objects.remove(&key));
        }
        self.objects.insert((key.0, next.metadata().name.clone()), Object::new(&*next));
    }
}
