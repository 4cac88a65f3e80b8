//! Gathers what there is to see about one disk, and has the planner for its stage of life look at it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use coracle_api::core::{Node, PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::StorageClass;
use coracle_api::{ApiError, Kind};
use coracle_client::{Cache, Client, Index, Key, Selection, WorkQueue};
use coracle_rules::storage::disks::{Handle, Order, Source, is_copy, source_of};
use coracle_rules::storage::{DISK_DRIVER, allows_node, annotation, class_of_claim, is_block, waits_for_consumer};

use super::errands::{Desk, Keepers};
use super::provision::{self, Obstacle, Site};
use super::{reclaim, resize, snapshotter};
use crate::executor::{Controller, Executor};
use crate::plan::Plan;
use crate::snapshots;
use crate::storage::{all_decoded, claim_of, decoded};

type Claim = PersistentVolumeClaim;

/// What a claim is found by.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Term {
    Disk(String),
    Unbound,
    /// A claim or a snapshot: the rare namesake costs one empty plan.
    CopyOf(Key),
}

fn disk_for(claim: &Claim) -> String {
    format!("pvc-{}", claim.metadata.uid)
}

fn is_handed_over(claim: &Claim) -> bool {
    claim.metadata.annotations.get(annotation::PROVISIONER).is_some_and(|it| it == DISK_DRIVER)
}

/// The first is the disk that is made for it.
fn terms(claim: &Claim) -> Vec<Term> {
    let mut terms = Vec::from_iter(is_handed_over(claim).then(|| Term::Disk(disk_for(claim))));
    if !terms.is_empty() && claim.spec.volume_name.is_empty() {
        terms.push(Term::Unbound);
        if let Some(Source::Claim(name) | Source::Snapshot(name)) = source_of(claim) {
            terms.push(Term::CopyOf(Key::new(&claim.metadata.namespace, name)));
        }
    }
    terms
}

pub struct Volumes {
    client: Client,
    keepers: Keepers,
    claims: Cache<Vec<Term>>,
    by_term: Index<Vec<Term>, Term>,
    /// With the claim that each is bound to.
    volumes: Cache<(Handle, Option<Key>)>,
    by_disk: Index<(Handle, Option<Key>), String>,
    classes: Cache<()>,
}

impl Volumes {
    pub fn new(executor: &Executor, keepers: Keepers) -> Self {
        let informers = &executor.informers;
        let claims = informers.cache(Selection::all(), |claim| Some(terms(claim)));
        let volumes = informers.cache(Selection::all(), |volume| Some((Handle::of(volume)?, claim_of(volume))));
        let classes = informers.cache_objects(StorageClass::RESOURCE, Selection::all(), |_| Some(()));
        let (by_term, by_disk) =
            (claims.index(|it| it.summary.clone()), volumes.index(|it| [it.summary.0.disk.clone()]));
        Self { client: executor.client.clone(), keepers, claims, by_term, volumes, by_disk, classes }
    }

    pub async fn synced(&self) {
        tokio::join!(self.claims.synced(), self.volumes.synced(), self.classes.synced());
    }

    /// Returns what is to be called with each snapshot that changes.
    pub fn follow(&self, queue: &WorkQueue<String>) -> Arc<dyn Fn(&Key) + Send + Sync> {
        let wake_own = |queue: &WorkQueue<String>, terms: &[Term]| {
            if let Some(Term::Disk(disk)) = terms.first() {
                queue.add(disk.clone());
            }
        };
        let (by_term, woken) = (self.by_term.clone(), queue.clone());
        let wake_all = move |term| by_term.get(&term).iter().for_each(|claim| wake_own(&woken, &claim.summary));

        let (held, woken, wake) = (self.volumes.index(|it| it.summary.1.clone()), queue.clone(), wake_all.clone());
        self.claims.on_change(move |old, new| {
            let Some(claim) = new.or(old) else { return };
            wake_own(&woken, &claim.summary);
            held.get(&claim.key).iter().for_each(|volume| woken.add(volume.summary.0.disk.clone()));
            wake(Term::CopyOf(claim.key.clone()));
        });
        let woken = queue.clone();
        self.volumes.on_change(move |old, new| new.or(old).iter().for_each(|it| woken.add(it.summary.0.disk.clone())));
        let wake = wake_all.clone();
        self.classes.on_change(move |_, _| wake(Term::Unbound));
        let (all, woken, wake) = (self.volumes.index(|_| [()]), queue.clone(), wake_all.clone());
        self.keepers.on_change(move |disk| match disk {
            Some(disk) if snapshotter::is_snapshot(disk) => {}
            Some(disk) => woken.add(disk.into()),
            None => {
                wake(Term::Unbound);
                all.get(&()).iter().for_each(|volume| woken.add(volume.summary.0.disk.clone()));
            }
        });
        Arc::new(move |snapshot| wake_all(Term::CopyOf(snapshot.clone())))
    }
}

impl Controller for Volumes {
    type Key = String;

    async fn plan(&self, disk: &String) -> Result<Plan, ApiError> {
        let desks = self.keepers.desks(disk);
        let (plan, home) = match self.by_disk.get(disk).pop() {
            Some(entry) => {
                let ((handle, claim), volume) = (&entry.summary, entry.object.decode()?);
                let claim = decoded(claim.as_ref().and_then(|claim| self.claims.get(claim)))?;
                let desk = self.keepers.desk(&handle.node, disk);
                let plan = reclaim::plan(&entry.object, &volume, desk.as_ref());
                let plan = plan.or_else(|| Some(resize::plan(&volume, claim.as_ref(), &desk?)));
                (plan.unwrap_or_default(), Some(handle.node.clone()))
            }
            None => match decoded::<Claim, _>(self.by_term.get(&Term::Disk(disk.clone())).pop())? {
                // The cache of volumes may be behind.
                Some(claim) if claim.spec.volume_name == *disk => return Ok(Plan::default()),
                Some(claim) if provision::is_due(&claim) => self.provide(&claim, disk, &desks).await?,
                _ => (Plan::default(), None),
            },
        };
        Ok(plan.then(desks.iter().filter(|desk| Some(&desk.node) != home.as_ref()).filter_map(Desk::discard)))
    }
}

impl Volumes {
    /// With the node that the disk is to be on.
    async fn provide(&self, claim: &Claim, disk: &str, desks: &[Desk]) -> Result<(Plan, Option<String>), ApiError> {
        let class = decoded::<StorageClass, _>(self.classes.get(&Key::new("", class_of_claim(claim))))?;
        let Some(class) = class.filter(|class| class.provisioner == DISK_DRIVER) else { return Ok(Default::default()) };
        let selected = claim.metadata.annotations.get(annotation::SELECTED_NODE).filter(|_| !is_copy(claim));
        let begun = desks.iter().find_map(|desk| match desk.order() {
            Some(Order::Create { source, .. }) if selected.is_none_or(|node| *node == desk.node) => {
                Some(Site { desk: desk.clone(), source: source.clone() })
            }
            _ => None,
        });
        let at = |node: &str, source| match self.keepers.desk(node, disk) {
            Some(desk) => Ok(Site { desk, source }),
            None => Err(Obstacle::Node(format!("there is no node {node} that keeps disks"))),
        };
        let site = match (source_of(claim), selected, begun) {
            (None, None, _) if waits_for_consumer(&class) => return Ok(Default::default()),
            (_, _, Some(site)) => Ok(site),
            (Some(source), ..) => match self.origin(claim, source).await? {
                Ok(origin) => at(&origin.node, Some(origin.disk)),
                Err(why) => Err(Obstacle::Claim(why)),
            },
            (None, Some(node), _) => at(node, None),
            (None, None, _) => match self.any_node(&class, disk)? {
                Some(node) => at(&node, None),
                None => Err(Obstacle::Claim("no node that the class allows keeps disks and takes pods".into())),
            },
        };
        let home = site.as_ref().ok().map(|site| site.desk.node.clone());
        Ok((provision::plan(claim, &class, site), home))
    }

    /// The disk of a data source, or why it cannot be copied.
    async fn origin(&self, claim: &Claim, source: Source<'_>) -> Result<Result<Handle, String>, ApiError> {
        let namespace = &claim.metadata.namespace;
        let found = match source {
            Source::Claim(name) => {
                let original = decoded::<Claim, _>(self.claims.get(&Key::new(namespace, name)))?;
                let original = original.filter(|it| it.status.phase == "Bound");
                let volume = original.as_ref().and_then(|it| self.volumes.get(&Key::new("", &it.spec.volume_name)));
                let volume = decoded::<PersistentVolume, _>(volume)?;
                let found = volume.and_then(|it| Some((Handle::of(&it)?, Some(is_block(&it.spec.volume_mode)))));
                found.ok_or_else(|| format!("the claim {name:?} is not bound to a volume of {DISK_DRIVER}"))
            }
            Source::Snapshot(name) => snapshots::content_to_restore(&self.client, namespace, name)
                .await?
                .and_then(|content| snapshotter::origin(&content)),
            Source::Other => Err("its data source is of a kind for a populator".into()),
        };
        Ok(found.and_then(|(handle, is_raw)| match is_raw {
            Some(is_raw) if is_raw != is_block(&claim.spec.volume_mode) => {
                Err("its data source has another volumeMode".into())
            }
            _ => Ok(handle),
        }))
    }

    /// The same for a disk each time, and spread evenly.
    fn any_node(&self, class: &StorageClass, disk: &str) -> Result<Option<String>, ApiError> {
        let nodes = all_decoded::<Node, _>(self.keepers.nodes.list())?.into_iter();
        let usable = nodes.filter(|node| !node.spec.unschedulable && allows_node(class, &node.metadata.labels));
        let rank = |node: &Node| BuildHasherDefault::<DefaultHasher>::default().hash_one((&node.metadata.name, disk));
        Ok(usable.min_by_key(|node| (node.spec.taints.len(), rank(node))).map(|node| node.metadata.name))
    }
}
