//! Where one volume is to be attached and detached.
//!
//! A node puts a volume in its `volumesInUse` and only then looks for it in `volumesAttached`. So taking it out of that
//! list, at the version of the Node that did not use it, shuts the node out before the attachment is deleted.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Time;
use coracle_api::core::{AttachedVolume, Node, ObjectReference, PersistentVolume};
use coracle_api::meta::ObjectMeta;
use coracle_api::storage::{VolumeAttachment, VolumeAttachmentSource, VolumeAttachmentSpec};
use coracle_rules::is_node_ready;
use coracle_rules::storage::{annotation, attachment_name, split_unique_name};

use crate::plan::{Action, Event, Plan};

/// How long a node that is not ready gets to unmount a volume that no pod wants there any more.
pub const PATIENCE_SECONDS: i64 = 360;
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// A pod that is on a node and has not ended.
pub struct User {
    pub pod: ObjectReference,
    pub node: String,
    /// With a `csi` source.
    pub volume: PersistentVolume,
    /// The pod names the disk itself, and there is no such PersistentVolume.
    pub is_inline: bool,
}

pub struct Situation<'a> {
    /// The volume's name in the status of nodes.
    pub name: &'a str,
    pub needs_attaching: bool,
    pub users: Vec<User>,
    pub attachments: Vec<VolumeAttachment>,
    /// Those of the users and the attachments that exist, and those that list the volume.
    pub nodes: BTreeMap<String, Node>,
}

/// Since when the volume has been waiting to be detached from each node.
pub type Unwanted = BTreeMap<String, Time>;

pub fn is_managed(node: &Node) -> bool {
    node.metadata.annotations.contains_key(annotation::MANAGED_ATTACHMENTS)
}

pub fn is_out_of_service(node: &Node) -> bool {
    node.spec.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE)
}

pub fn plan(situation: &Situation, unwanted: &mut Unwanted, now: Time) -> Plan {
    let Situation { users, attachments, nodes, .. } = situation;
    let mentioned = users.iter().map(|it| &it.node).chain(attachments.iter().map(|it| &it.spec.node_name));
    let mut draft =
        Draft { situation, plan: Plan::default(), listings: Vec::new(), moves: Vec::new(), is_taken: false };
    let earlier = std::mem::take(unwanted);
    for name in BTreeSet::from_iter(mentioned.chain(nodes.keys())) {
        let users = Vec::from_iter(users.iter().filter(|user| situation.needs_attaching && user.node == *name));
        let attachment = attachments.iter().find(|it| it.spec.node_name == *name);
        match (nodes.get(name), attachment) {
            (Some(node), _) if !is_managed(node) => {}
            (Some(node), _) if !users.is_empty() => draft.attach(node, attachment, &users),
            (Some(node), None) => draft.list(node, false, Vec::new()),
            (Some(node), Some(attachment)) => {
                let since = *unwanted.entry(name.clone()).or_insert(earlier.get(name).copied().unwrap_or(now));
                draft.detach(node, attachment, since.plus_seconds(PATIENCE_SECONDS), now);
            }
            // A node that was deleted while it ran registers again at once. Otherwise its pods are soon collected.
            (None, Some(attachment)) if users.is_empty() => draft.delete(attachment),
            (None, _) => {}
        }
    }
    draft.plan.then(draft.listings).then(draft.moves)
}

struct Draft<'a> {
    situation: &'a Situation<'a>,
    plan: Plan,
    listings: Vec<Action>,
    moves: Vec<Action>,
    /// Whether this plan attaches the volume somewhere.
    is_taken: bool,
}

impl Draft<'_> {
    fn attach(&mut self, node: &Node, attachment: Option<&VolumeAttachment>, users: &[&User]) {
        let (volume, modes) = (&users[0].volume.metadata.name, &users[0].volume.spec.access_modes);
        let to_all = |event: &dyn Fn() -> Event| Vec::from_iter(users.iter().map(|it| event().about(it.pod.clone())));
        let succeeded = format!("AttachVolume.Attach succeeded for volume {volume:?}");
        self.list(node, attachment.is_some_and(holds), to_all(&|| Event::normal("SuccessfulAttachVolume", &succeeded)));

        let failed = |why: &str| format!("AttachVolume.Attach failed for volume {volume:?} : {why}");
        let elsewhere = &self.situation.attachments;
        let is_exclusive = !modes.iter().any(|mode| mode.ends_with("Many"));
        let trouble = match attachment {
            Some(it) if it.metadata.deletion_timestamp.is_some() => {
                it.status.detach_error.as_ref().map(|it| failed(&format!("it is still being detached: {}", it.message)))
            }
            Some(it) => it.status.attach_error.as_ref().filter(|_| !it.status.attached).map(|it| failed(&it.message)),
            None if is_exclusive && (self.is_taken || !elsewhere.is_empty()) => {
                let stuck = elsewhere.iter().find_map(|it| it.status.detach_error.as_ref());
                let stuck =
                    stuck.map(|error| format!(", and detaching it fails: {}", error.message)).unwrap_or_default();
                Some(format!(
                    "Multi-Attach error for volume {volume:?} Volume is still attached to another node{stuck}"
                ))
            }
            None => {
                self.is_taken = true;
                self.moves.extend(new_attachment(self.situation.name, users[0]).map(Action::create));
                None
            }
        };
        self.plan.events.extend(trouble.iter().flat_map(|why| to_all(&|| Event::warning("FailedAttachVolume", why))));
    }

    fn detach(&mut self, node: &Node, attachment: &VolumeAttachment, deadline: Time, now: Time) {
        let is_mounted = node.status.volumes_in_use.iter().any(|name| name == self.situation.name);
        if is_mounted && !is_out_of_service(node) && (is_node_ready(node) || now < deadline) {
            self.list(node, holds(attachment), Vec::new());
            self.plan = std::mem::take(&mut self.plan).wake_at((!is_node_ready(node)).then_some(deadline));
        } else {
            self.list(node, false, Vec::new());
            self.delete(attachment);
        }
    }

    fn delete(&mut self, attachment: &VolumeAttachment) {
        self.moves.extend(attachment.metadata.deletion_timestamp.is_none().then(|| Action::delete(attachment)));
    }

    fn list(&mut self, node: &Node, is_attached: bool, events: Vec<Event>) {
        let name = self.situation.name;
        if node.status.volumes_attached.iter().any(|it| it.name == name) != is_attached {
            let mut changed = node.clone();
            let listed = &mut changed.status.volumes_attached;
            listed.retain(|it| it.name != name);
            listed.extend(is_attached.then(|| AttachedVolume { name: name.into(), device_path: String::new() }));
            self.listings.push(Action::update_status(changed).announce(events));
        }
    }
}

/// Once a detach has been asked for, nobody knows whether the volume is there, even if that has failed.
fn holds(attachment: &VolumeAttachment) -> bool {
    attachment.status.attached && attachment.metadata.deletion_timestamp.is_none()
}

fn new_attachment(name: &str, user: &User) -> Option<VolumeAttachment> {
    let (driver, handle) = split_unique_name(name)?;
    let source = VolumeAttachmentSource {
        persistent_volume_name: (!user.is_inline).then(|| user.volume.metadata.name.clone()),
        inline_volume_spec: user.is_inline.then(|| user.volume.spec.clone().into()),
    };
    Some(VolumeAttachment {
        metadata: ObjectMeta { name: attachment_name(driver, handle, &user.node), ..Default::default() },
        spec: VolumeAttachmentSpec { attacher: driver.into(), node_name: user.node.clone(), source },
        ..Default::default()
    })
}
