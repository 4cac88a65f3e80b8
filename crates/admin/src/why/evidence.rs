//! Gathers what could bear on an object. What the user may not read is left out, and that is said.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use coracle_api::apps::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use coracle_api::batch::Job;
use coracle_api::core::{Event, Node, PersistentVolume, PersistentVolumeClaim, Pod, Service};
use coracle_api::selector::Selector;
use coracle_api::storage::StorageClass;
use coracle_api::table::{RESOURCES, Resource};
use coracle_api::{Kind, Object};
use coracle_client::{Client, Selection, Served};
use coracle_rules::{HostPort, Resources, has_ended, is_node_ready};

use super::Item;
use super::pod::is_unschedulable;
use super::storage::{Storage, claims_of};

#[derive(Default)]
pub struct Evidence {
    /// The pods and workloads of the namespace.
    pub items: Vec<Item>,
    pub nodes: Vec<Node>,
    /// It is looked at only if a claim is involved.
    pub storage: Storage,
    /// What the pods of all namespaces take on each node. It is empty unless some pod cannot be scheduled.
    pub loads: HashMap<String, Load>,
    /// By the uid of their object, the latest last.
    warnings: HashMap<String, Vec<Event>>,
    /// Positions in `items`, by the uid of an owner.
    owned: OnceCell<HashMap<String, Vec<usize>>>,
    pub gaps: Vec<String>,
}

#[derive(Default)]
pub struct Load {
    pub requests: Resources,
    /// With the pod that holds each.
    pub ports: Vec<(HostPort, String)>,
}

impl Evidence {
    pub async fn gather(client: &Client, namespace: &str, object: &str) -> Result<(Item, Self)> {
        let parts = object.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        let (kind, name) =
            parts.with_context(|| format!("{object:?} is not of the form KIND/NAME, such as pod/web"))?;
        let served = client.discover().await?.resources.into_iter().find(|served| is_called(served, kind));
        let Served { name: resource, kind, namespaced, .. } =
            served.with_context(|| format!("there is no kind {kind:?}"))?;
        let object = client.collection(resource.clone(), if namespaced { namespace } else { "" }).get(name).await?;
        let namespace = if kind == "Namespace" { name } else { namespace };
        let (subject, mut evidence) = (Item { group: resource.group.into(), kind, object }, Self::default());

        let kinds = [
            Pod::RESOURCE,
            ReplicaSet::RESOURCE,
            Job::RESOURCE,
            Deployment::RESOURCE,
            StatefulSet::RESOURCE,
            DaemonSet::RESOURCE,
        ];
        for resource in kinds.into_iter().filter(|_| subject.as_pod().is_none()) {
            let objects = evidence.list(client, resource, namespace, Selection::all()).await;
            let item = |object| Item { group: resource.group.into(), kind: resource.kind.into(), object };
            evidence.items.extend(objects.into_iter().map(item));
        }
        let warnings =
            evidence.list(client, Event::RESOURCE, namespace, Selection::all().field("type", "Warning")).await;
        evidence.add_warnings(decoded(warnings));
        evidence.nodes = decoded(evidence.list(client, Node::RESOURCE, "", Selection::all()).await).collect();
        if evidence.items.iter().chain([&subject]).filter_map(Item::as_pod).any(|pod| is_unschedulable(&pod)) {
            let bound = evidence.list(client, Pod::RESOURCE, "", Selection::all().fields("spec.nodeName!=")).await;
            decoded(bound).for_each(|pod| evidence.add_load(&pod));
        }
        let has_claim = |item: &Item| item.as_pod().is_some_and(|pod| claims_of(&pod).next().is_some());
        if subject.as_claim().is_some() || evidence.items.iter().chain([&subject]).any(has_claim) {
            evidence.gather_storage(client, namespace).await;
        }
        Ok((subject, evidence))
    }

    async fn gather_storage(&mut self, client: &Client, namespace: &str) {
        let mut list = async |resource, namespace| {
            let gaps = self.gaps.len();
            let objects = self.list(client, resource, namespace, Selection::all()).await;
            (self.gaps.len() == gaps).then_some(objects)
        };
        let item = |object| Item { group: String::new(), kind: PersistentVolumeClaim::RESOURCE.kind.into(), object };
        self.storage = Storage {
            claims: list(PersistentVolumeClaim::RESOURCE, namespace)
                .await
                .map(|all| all.into_iter().map(item).collect()),
            volumes: list(PersistentVolume::RESOURCE, "").await.map(|all| decoded(all).collect()),
            classes: list(StorageClass::RESOURCE, "").await.map(|all| decoded(all).collect()),
        };
    }

    async fn list(
        &mut self,
        client: &Client,
        resource: &'static Resource,
        namespace: &str,
        which: Selection,
    ) -> Vec<Object> {
        let listed = client.collection(resource, namespace).list(&which).await;
        let listed = listed.inspect_err(|error| self.gaps.push(format!("(Not looked at: {}. {error})", resource.name)));
        listed.map(|(objects, _)| objects).unwrap_or_default()
    }

    pub fn add_warnings(&mut self, events: impl Iterator<Item = Event>) {
        let mut events: Vec<_> = events.collect();
        events.sort_by_key(|event| event.last_timestamp.or(event.metadata.creation_timestamp));
        events.into_iter().for_each(|it| self.warnings.entry(it.involved_object.uid.clone()).or_default().push(it));
    }

    pub fn add_load(&mut self, pod: &Pod) {
        if !has_ended(pod) {
            let load = self.loads.entry(pod.spec.node_name.clone()).or_default();
            load.requests += &Resources::requested_by(pod);
            let holder = format!("{}/{}", pod.metadata.namespace, pod.metadata.name);
            load.ports.extend(HostPort::of(&pod.spec).into_iter().map(|port| (port, holder.clone())));
        }
    }

    /// The latest first.
    pub fn warnings(&self, uid: &str) -> impl Iterator<Item = &Event> + use<'_> {
        self.warnings.get(uid).into_iter().flatten().rev()
    }

    /// The latest warning of each reason, as a line.
    pub fn latest_warnings(&self, uid: &str) -> Vec<String> {
        let mut latest = BTreeMap::new();
        self.warnings(uid).for_each(|event| _ = latest.entry(&event.reason).or_insert(&event.message));
        latest.into_iter().map(|(reason, message)| format!("Warning {reason}: {message}")).collect()
    }

    /// What it owns, the pods of a Service, or what is left to delete in a namespace.
    pub fn dependents(&self, item: &Item) -> impl Iterator<Item = &Item> + use<'_> {
        let all = self.items.iter();
        let found: Vec<_> = match (&*item.group, &*item.kind) {
            ("", "Service") => {
                let selector =
                    Selector::from_labels(&item.object.decode::<Service>().unwrap_or_default().spec.selector);
                all.filter(|it| it.kind == "Pod" && !selector.is_empty() && selector.matches_object(&it.object))
                    .collect()
            }
            ("", "Namespace") => all.filter(|it| it.object.meta().deletion_timestamp().is_some()).collect(),
            _ => {
                let owned = self.owned.get_or_init(|| self.index_by_owner()).get(item.object.meta().uid());
                owned.into_iter().flatten().map(|&position| &self.items[position]).collect()
            }
        };
        found.into_iter()
    }

    fn index_by_owner(&self) -> HashMap<String, Vec<usize>> {
        let mut owned = HashMap::<_, Vec<_>>::new();
        for (position, item) in self.items.iter().enumerate() {
            let meta = item.object.meta();
            if let Some(owner) = meta.controller().or_else(|| meta.owner_references().next()) {
                owned.entry(owner.uid).or_default().push(position);
            }
        }
        owned
    }

    /// Whether the node is known not to be ready.
    pub fn is_down(&self, node: &str) -> bool {
        self.nodes.iter().any(|known| known.metadata.name == node && !is_node_ready(known))
    }
}

fn decoded<K: Kind>(objects: Vec<Object>) -> impl Iterator<Item = K> {
    objects.into_iter().filter_map(|object| object.decode().ok())
}

/// By its kind, its plural or a short name, each with or without its group.
fn is_called(served: &Served, given: &str) -> bool {
    let (name, group) = given.split_once('.').map_or((given, None), |(name, group)| (name, Some(group)));
    let built_in = RESOURCES.iter().filter(|it| it.group == served.name.group && it.name == served.name.plural);
    let mut names = built_in.flat_map(|it| it.short_names).copied().chain([&*served.kind, &*served.name.plural]);
    group.is_none_or(|group| group == served.name.group) && names.any(|known| known.eq_ignore_ascii_case(name))
}
