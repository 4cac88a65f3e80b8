//! Has CSI drivers attach volumes to the nodes of their pods and detach them again, by way of VolumeAttachments.
//!
//! The key is a volume's name in the status of nodes, so that all decisions about one disk are made in turn.

mod plan;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use coracle_api::core::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::storage::{CSIDriver, VolumeAttachment};
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Cache, Entry, Index, Key, Selection, WorkQueue, reference_to};
use coracle_rules::has_ended;
use coracle_rules::storage::{
    DISK_DRIVER, attachment_name, check_owner, claim_name, inline_to_csi, split_unique_name, to_csi, unique_name,
    unique_name_of,
};
use parking_lot::Mutex;

use self::plan::{Situation, Unwanted, User};
use super::{all_decoded, claim_of, decoded};
use crate::executor::{Controller, Executor};
use crate::plan::Plan;

/// What objects are linked by.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Link {
    /// By its name in the status of nodes.
    Disk(String),
    Volume(String),
    Claim(Key),
    Node(String),
    Driver(String),
}

type Links = Vec<Link>;

/// A cache, and its entries by their links.
struct Linked {
    cache: Cache<Links>,
    by_link: Index<Links, Link>,
}

impl Linked {
    fn new<K: Kind>(executor: &Executor, links: fn(&K) -> Option<Links>) -> Self {
        let cache = executor.informers.cache(Selection::all(), links);
        Self { by_link: cache.index(|entry| entry.summary.clone()), cache }
    }
}

fn links_of_pod(pod: &Pod) -> Option<Links> {
    let namespace = &pod.metadata.namespace;
    let volumes = pod.spec.volumes.iter().filter(|_| !pod.spec.node_name.is_empty() && !has_ended(pod));
    let mut links = Vec::from_iter(volumes.filter_map(|volume| match claim_name(pod, volume) {
        Some(claim) => Some(Link::Claim(Key::new(namespace, &claim))),
        None => unique_name_of(&inline_to_csi(volume, namespace).ok()??).map(Link::Disk),
    }));
    (!links.is_empty()).then(|| {
        links.push(Link::Node(pod.spec.node_name.clone()));
        links
    })
}

fn links_of_volume(volume: &PersistentVolume) -> Option<Links> {
    let csi = to_csi(volume.clone()).ok()?.spec.persistent_volume_source.csi.filter(|csi| csi.driver != DISK_DRIVER)?;
    let disk = Link::Disk(unique_name(&csi.driver, &csi.volume_handle));
    let own = [disk, Link::Driver(csi.driver), Link::Volume(volume.metadata.name.clone())];
    Some(own.into_iter().chain(claim_of(volume).map(Link::Claim)).collect())
}

fn links_of_attachment(VolumeAttachment { spec, .. }: &VolumeAttachment) -> Option<Links> {
    let inline = spec.source.inline_volume_spec.as_ref().and_then(|it| it.persistent_volume_source.csi.as_ref());
    let disk = inline.map(|csi| Link::Disk(unique_name(&csi.driver, &csi.volume_handle)));
    let source = spec.source.persistent_volume_name.clone().map(Link::Volume).or(disk)?;
    Some(vec![source, Link::Node(spec.node_name.clone())])
}

/// What matters about a node. A heartbeat does not change it.
#[derive(PartialEq)]
struct Berth {
    state: [bool; 3],
    attached: Vec<String>,
    in_use: Vec<String>,
}

impl Berth {
    fn of(node: &Node) -> Option<Self> {
        let state = [plan::is_managed, coracle_rules::is_node_ready, plan::is_out_of_service].map(|holds| holds(node));
        let attached = node.status.volumes_attached.iter().map(|it| it.name.clone()).collect();
        Some(Self { state, attached, in_use: node.status.volumes_in_use.clone() })
    }
}

/// Queues the disks that links lead to.
#[derive(Clone)]
struct Waker {
    queue: WorkQueue<String>,
    volumes: Index<Links, Link>,
}

impl Waker {
    fn wake<'a>(&self, links: impl IntoIterator<Item = &'a Link>) {
        for link in links {
            match link {
                Link::Disk(name) => self.queue.add(name.clone()),
                link => self.volumes.get(link).iter().for_each(|volume| self.wake(volume.summary.first())),
            }
        }
    }

    fn follow<S: Send + Sync + 'static>(&self, cache: &Cache<S>, links: fn(&Entry<S>) -> Links) {
        let waker = self.clone();
        cache.on_change(move |old, new| old.into_iter().chain(new).for_each(|entry| waker.wake(&links(entry))));
    }
}

pub async fn run(executor: Executor) {
    let (volumes, pods) = (Linked::new(&executor, links_of_volume), Linked::new(&executor, links_of_pod));
    let attachments = Linked::new(&executor, links_of_attachment);
    let informers = &executor.informers;
    let claims = informers.cache_objects(PersistentVolumeClaim::RESOURCE, Selection::all(), |_| Some(()));
    let drivers = informers.cache(Selection::all(), |driver: &CSIDriver| driver.spec.attach_required);
    let nodes = informers.cache(Selection::all(), Berth::of);
    let listing = nodes.index(|node| node.summary.attached.clone());

    let waker = Waker { queue: WorkQueue::default(), volumes: volumes.by_link.clone() };
    waker.follow(&volumes.cache, |volume| volume.summary[..1].to_vec());
    waker.follow(&pods.cache, |pod| pod.summary.clone());
    waker.follow(&attachments.cache, |attachment| attachment.summary.clone());
    waker.follow(&claims, |claim| vec![Link::Claim(claim.key.clone())]);
    waker.follow(&drivers, |driver| vec![Link::Driver(driver.key.name().into())]);
    let (queue, residents) = (waker.queue.clone(), [pods.by_link.clone(), attachments.by_link.clone()]);
    nodes.on_change(move |old, new| {
        let [before, after] = [old, new].map(|node| node.map(|node| &node.summary));
        let Some(node) = new.or(old).filter(|_| before != after) else { return };
        let listed = before.into_iter().chain(after).flat_map(|it| it.attached.iter().chain(&it.in_use));
        listed.for_each(|name| waker.queue.add(name.clone()));
        if before.map(|it| it.state) != after.map(|it| it.state) {
            let here = Link::Node(node.key.name().into());
            residents.iter().flat_map(|index| index.get(&here)).for_each(|entry| waker.wake(&entry.summary));
        }
    });

    tokio::join!(volumes.cache.synced(), pods.cache.synced(), attachments.cache.synced());
    tokio::join!(claims.synced(), drivers.synced(), nodes.synced());
    let unwanted = Mutex::default();
    executor.run(Attacher { volumes, pods, attachments, claims, drivers, nodes, listing, unwanted }, queue).await;
}

struct Attacher {
    volumes: Linked,
    pods: Linked,
    attachments: Linked,
    claims: Cache<()>,
    drivers: Cache<bool>,
    nodes: Cache<Berth>,
    listing: Index<Berth, String>,
    unwanted: Mutex<HashMap<String, Unwanted>>,
}

impl Controller for Attacher {
    type Key = String;

    async fn plan(&self, name: &String) -> Result<Plan, ApiError> {
        let Some((driver, handle)) = split_unique_name(name) else { return Ok(Plan::default()) };
        let disk = Link::Disk(name.clone());
        let volumes: Vec<PersistentVolume> = all_decoded(self.volumes.by_link.get(&disk))?;
        let users = self.users(name, &volumes)?;

        let sources = volumes.iter().map(|volume| Link::Volume(volume.metadata.name.clone())).chain([disk]);
        let known = Vec::from_iter(sources.flat_map(|source| self.attachments.by_link.get(&source)));
        let mut places = Vec::from_iter(self.listing.get(name).iter().map(|node| node.key.name().to_owned()));
        places.extend(users.iter().map(|user| user.node.clone()));
        places.extend(all_decoded(known)?.into_iter().map(|it: VolumeAttachment| it.spec.node_name));
        places.sort();
        places.dedup();
        let (mut nodes, mut attachments) = (BTreeMap::new(), Vec::new());
        for node in places {
            let attachment = Key::new("", &attachment_name(driver, handle, &node));
            attachments.extend(decoded::<VolumeAttachment, _>(self.attachments.cache.get(&attachment))?);
            nodes.extend(decoded::<Node, _>(self.nodes.get(&Key::new("", &node)))?.map(|found| (node, found)));
        }

        let needs_attaching = self.drivers.get(&Key::new("", driver)).is_none_or(|driver| driver.summary);
        let mut unwanted = self.unwanted.lock().remove(name).unwrap_or_default();
        let plan =
            plan::plan(&Situation { name, needs_attaching, users, attachments, nodes }, &mut unwanted, Time::now());
        if !unwanted.is_empty() {
            self.unwanted.lock().insert(name.clone(), unwanted);
        }
        Ok(plan)
    }
}

impl Attacher {
    fn users(&self, name: &str, volumes: &[PersistentVolume]) -> Result<Vec<User>, ApiError> {
        let user = |pod: &Pod, volume, is_inline| User {
            pod: reference_to(pod),
            node: pod.spec.node_name.clone(),
            volume,
            is_inline,
        };
        let mut users = Vec::new();
        for volume in volumes {
            let Some(key) = claim_of(volume) else { continue };
            let Some(claim) = decoded(self.claims.get(&key))?.filter(|claim| is_bound_to(claim, volume)) else {
                continue;
            };
            let Ok(translated) = to_csi(volume.clone()) else { continue };
            let pods: Vec<Pod> = all_decoded(self.pods.by_link.get(&Link::Claim(key)))?;
            users
                .extend(pods.iter().filter(|pod| may_use(pod, &claim)).map(|pod| user(pod, translated.clone(), false)));
        }
        for pod in all_decoded::<Pod, _>(self.pods.by_link.get(&Link::Disk(name.into())))? {
            let mut disks = pod.spec.volumes.iter().filter_map(|it| inline_to_csi(it, &pod.metadata.namespace).ok()?);
            users.extend(disks.find(|it| unique_name_of(it).as_deref() == Some(name)).map(|it| user(&pod, it, true)));
        }
        Ok(users)
    }
}

fn is_bound_to(claim: &PersistentVolumeClaim, volume: &PersistentVolume) -> bool {
    let is_its_claim = volume.spec.claim_ref.as_ref().is_some_and(|it| it.uid == claim.metadata.uid);
    is_its_claim && claim.spec.volume_name == volume.metadata.name
}

fn may_use(pod: &Pod, claim: &PersistentVolumeClaim) -> bool {
    let mut named = pod.spec.volumes.iter().filter(|it| claim_name(pod, it).as_ref() == Some(&claim.metadata.name));
    named.any(|volume| volume.volume_source.ephemeral.is_none() || check_owner(pod, claim).is_ok())
}
