use std::cell::RefCell;

use coracle_rules::storage::annotation;
use serde_json::json;

use super::*;
use crate::testing::{NOW, World};

const DISK: &str = "kubernetes.io/csi/driver^disk";

/// Two ready nodes, `a` and `b`, and one volume. Each pod is named after its node.
struct Bench {
    world: World,
    mode: &'static str,
    unwanted: RefCell<Unwanted>,
    now: Time,
}

impl Bench {
    /// The volume is attached to `a`, and mounted there by a pod.
    fn mounted(mode: &'static str) -> Self {
        let mut bench = Self { world: World::default(), mode, unwanted: RefCell::default(), now: *NOW };
        for name in ["a", "b"] {
            let metadata = json!({"name": name, "annotations": {annotation::MANAGED_ATTACHMENTS: "true"}});
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            bench.world.add::<Node>(json!({"metadata": metadata, "status": status}));
        }
        bench.add_pod("a");
        assert_eq!(bench.settle(), "attachments [a] listed []");
        bench.confirm("a");
        assert_eq!(bench.settle(), "attachments [a] listed [a]");
        bench.world.patch::<Node>("a", json!({"status": {"volumesInUse": [DISK]}}));
        bench
    }

    fn add_pod(&mut self, node: &str) {
        self.world.add::<Pod>(json!({"metadata": {"name": node}, "spec": {"nodeName": node}}));
    }

    /// As the driver's attacher does.
    fn confirm(&mut self, node: &str) {
        self.world.edit(&attachment_name("driver", "disk", node), |it: &mut VolumeAttachment| {
            (it.status.attached, it.metadata.finalizers) = (true, vec!["attacher".into()]);
        });
    }

    fn confirm_detach(&mut self, node: &str) {
        self.world.remove::<VolumeAttachment>(&attachment_name("driver", "disk", node));
    }

    fn unmount(&mut self) {
        self.world.patch::<Node>("a", json!({"status": {"volumesInUse": null}}));
    }

    fn plan(&self) -> Plan {
        let mut volume = PersistentVolume::default();
        (volume.metadata.name, volume.spec.access_modes) = ("v".into(), vec![self.mode.into()]);
        let user = |pod: Pod| User {
            pod: reference_to(&pod),
            node: pod.spec.node_name,
            volume: volume.clone(),
            is_inline: false,
        };
        let users = self.world.all().into_iter().map(user).collect();
        let nodes = self.world.all::<Node>().into_iter().map(|it| (it.metadata.name.clone(), it)).collect();
        let situation = Situation { name: DISK, needs_attaching: true, users, attachments: self.world.all(), nodes };
        plan::plan(&situation, &mut self.unwanted.borrow_mut(), self.now)
    }

    /// An attachment that is being deleted has a dash before its node.
    fn settle(&mut self) -> String {
        for _ in 0..5 {
            let plan = self.plan();
            self.world.carry_out(plan);
        }
        assert!(self.plan().stages.is_empty());
        let dash = |it: &VolumeAttachment| if it.metadata.deletion_timestamp.is_some() { "-" } else { "" };
        let attachments =
            Vec::from_iter(self.world.all().iter().map(|it| format!("{}{}", dash(it), it.spec.node_name)));
        let listing = self.world.all::<Node>().into_iter().filter(|node| !node.status.volumes_attached.is_empty());
        let listing = Vec::from_iter(listing.map(|node| node.metadata.name));
        format!("attachments [{}] listed [{}]", attachments.join(" "), listing.join(" "))
    }

    fn warning(&self) -> String {
        self.plan().events.pop().map(|event| event.message).unwrap_or_default()
    }
}

#[test]
fn a_volume_is_never_detached_while_a_healthy_node_has_it_mounted() {
    let mut bench = Bench::mounted("ReadWriteOnce");
    bench.world.remove::<Pod>("a");
    bench.settle();
    bench.now = NOW.plus_seconds(1_000_000);
    assert_eq!((bench.settle().as_str(), bench.plan().wake_at), ("attachments [a] listed [a]", None));
    bench.unmount();
    assert_eq!(bench.settle(), "attachments [-a] listed []");
}

#[test]
fn a_node_that_is_down_loses_the_volume_after_a_wait_or_when_it_is_out_of_service() {
    for is_out_of_service in [false, true] {
        let mut bench = Bench::mounted("ReadWriteOnce");
        bench.world.patch::<Node>("a", json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
        bench.world.remove::<Pod>("a");
        assert_eq!(bench.settle(), "attachments [a] listed [a]");
        assert_eq!(bench.plan().wake_at, Some(NOW.plus_seconds(plan::PATIENCE_SECONDS)));
        if is_out_of_service {
            bench.world.patch::<Node>("a", json!({"spec": {"taints": [{"key": "node.kubernetes.io/out-of-service"}]}}));
        } else {
            bench.now = NOW.plus_seconds(plan::PATIENCE_SECONDS);
        }
        assert_eq!(bench.settle(), "attachments [-a] listed []");
    }
}

#[test]
fn a_volume_is_detached_from_a_node_that_no_longer_exists_once_its_pods_are_collected() {
    let mut bench = Bench::mounted("ReadWriteOnce");
    bench.world.remove::<Node>("a");
    assert_eq!(bench.settle(), "attachments [a] listed []");
    bench.world.remove::<Pod>("a");
    assert_eq!(bench.settle(), "attachments [-a] listed []");
}

#[test]
fn a_volume_on_the_wrong_node_is_detached_and_only_then_attached() {
    let mut bench = Bench::mounted("ReadWriteOnce");
    bench.world.remove::<Pod>("a");
    bench.unmount();
    bench.add_pod("b");
    assert_eq!(bench.settle(), "attachments [-a] listed []");
    assert!(bench.warning().starts_with("Multi-Attach error for volume \"v\""));
    bench.confirm_detach("a");
    bench.settle();
    bench.confirm("b");
    assert_eq!(bench.settle(), "attachments [b] listed [b]");
}

#[test]
fn only_a_shared_volume_is_attached_to_two_nodes() {
    for (mode, expected) in [("ReadWriteOnce", 1), ("ReadWriteOncePod", 1), ("ReadWriteMany", 2), ("ReadOnlyMany", 2)] {
        let mut bench = Bench::mounted(mode);
        bench.confirm_detach("a");
        bench.add_pod("b");
        bench.settle();
        assert_eq!(bench.world.all::<VolumeAttachment>().len(), expected, "{mode}");
    }
}

#[test]
fn nothing_is_detached_unless_the_status_update_has_gone_through() {
    let mut bench = Bench::mounted("ReadWriteOnce");
    bench.world.remove::<Pod>("a");
    bench.unmount();
    let outline = crate::testing::outline(&bench.plan());
    assert!(outline.starts_with("update nodes/a/status; delete volumeattachments/"), "{outline}");
    // The update has met a conflict, because the node uses the volume again.
    bench.world.patch::<Node>("a", json!({"status": {"volumesInUse": [DISK]}}));
    assert_eq!(bench.settle(), "attachments [a] listed [a]");
}

#[test]
fn the_status_is_put_right_after_a_deletion_that_was_refused() {
    let mut bench = Bench::mounted("ReadWriteOnce");
    bench.world.remove::<Pod>("a");
    bench.unmount();
    let mut plan = bench.plan();
    plan.stages.truncate(1);
    bench.world.carry_out(plan);
    bench.add_pod("a");
    assert_eq!(bench.settle(), "attachments [a] listed [a]");
}

#[test]
fn a_volume_whose_detach_fails_is_not_listed_until_it_is_attached_anew() {
    let mut bench = Bench::mounted("ReadWriteOnce");
    bench.world.remove::<Pod>("a");
    bench.unmount();
    bench.settle();
    let failed = json!({"status": {"detachError": {"message": "busy"}}});
    bench.world.patch::<VolumeAttachment>(&attachment_name("driver", "disk", "a"), failed);
    bench.add_pod("a");
    assert_eq!(bench.settle(), "attachments [-a] listed []");
    assert!(bench.warning().ends_with("it is still being detached: busy"));
    bench.confirm_detach("a");
    assert_eq!(bench.settle(), "attachments [a] listed []");
}
