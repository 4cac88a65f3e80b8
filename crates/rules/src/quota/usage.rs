//! What an object of each resource uses.

use std::collections::BTreeMap;

use coracle_api::core::{PersistentVolumeClaim, Pod, Service};
use coracle_api::request::ResourceName;
use coracle_api::resource::ResourceClaim;
use coracle_api::table::MessageType;
use coracle_api::{AnyKind, Described, Quantity, Time};

use super::{Amounts, pods};

pub(super) const ONE: Quantity = Quantity::from_units(1);

/// Resources whose number can also be limited under their bare name.
const BARE_COUNTS: [&str; 4] = ["configmaps", "replicationcontrollers", "resourcequotas", "secrets"];
const CLAIMS: &str = "persistentvolumeclaims";
const STORAGE: &str = "requests.storage";
const STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
const STORAGE_CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const SERVICE_NAMES: [&str; 3] = ["services", "services.loadbalancers", "services.nodeports"];
const DEVICES: &str = ".deviceclass.resource.k8s.io/devices";
/// The most that one claim can be given.
const ALL_DEVICES: i64 = 32;

/// A resource that quotas can limit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Counted {
    /// Such as `count/jobs.batch`.
    count: String,
    extra: Extra,
}

/// What a resource is limited by beside `count/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Extra {
    Nothing,
    BareCount(&'static str),
    Pod,
    Service,
    VolumeClaim,
    DeviceClaim,
}

impl Counted {
    /// Events are not counted: they tell of trouble, which includes a full quota.
    pub fn of(ResourceName { group, plural, .. }: &ResourceName) -> Option<Self> {
        let extra = match (&**group, &**plural) {
            ("" | "events.k8s.io", "events") => return None,
            ("", "pods") => Extra::Pod,
            ("", "services") => Extra::Service,
            ("", CLAIMS) => Extra::VolumeClaim,
            ("resource.k8s.io", "resourceclaims") => Extra::DeviceClaim,
            ("", _) => BARE_COUNTS.into_iter().find(|it| it == plural).map_or(Extra::Nothing, Extra::BareCount),
            _ => Extra::Nothing,
        };
        let count = if group.is_empty() { format!("count/{plural}") } else { format!("count/{plural}.{group}") };
        Some(Self { count, extra })
    }

    pub fn counts_against(&self, name: &str) -> bool {
        name == self.count
            || match self.extra {
                Extra::Nothing => false,
                Extra::BareCount(bare) => name == bare,
                Extra::Pod => pods::count_against(name),
                Extra::Service => SERVICE_NAMES.contains(&name),
                Extra::VolumeClaim => {
                    matches!(name.split_once(STORAGE_CLASS).map_or(name, |(_, rest)| rest), CLAIMS | STORAGE)
                }
                Extra::DeviceClaim => name.ends_with(DEVICES),
            }
    }

    /// Whether an object's usage depends on what it holds, so that an update can change it.
    pub fn varies(&self) -> bool {
        self.varying_type().is_some()
    }

    pub(super) fn varying_type(&self) -> Option<&'static MessageType> {
        match self.extra {
            Extra::Nothing | Extra::BareCount(_) => None,
            Extra::Pod => Some(Pod::TYPE),
            Extra::Service => Some(Service::TYPE),
            Extra::VolumeClaim => Some(PersistentVolumeClaim::TYPE),
            Extra::DeviceClaim => Some(ResourceClaim::TYPE),
        }
    }

    pub(super) fn usage(&self, object: &dyn AnyKind, now: Time) -> Amounts {
        let extra = match self.extra {
            Extra::Nothing => None,
            Extra::BareCount(bare) => Some([(bare.into(), ONE)].into()),
            Extra::Pod => object.downcast_ref().map(|pod| pods::usage(pod, now)),
            Extra::Service => object.downcast_ref().map(of_service),
            Extra::VolumeClaim => object.downcast_ref().map(of_volume_claim),
            Extra::DeviceClaim => object.downcast_ref().map(of_device_claim),
        };
        let mut usage = extra.unwrap_or_default();
        usage.insert(self.count.clone(), ONE);
        usage
    }
}

pub(super) fn number(count: usize) -> Quantity {
    Quantity::from_units(count.try_into().unwrap_or(i64::MAX))
}

fn of_service(Service { spec, .. }: &Service) -> Amounts {
    let is_balanced = spec.r#type == "LoadBalancer";
    let node_ports = if is_balanced && spec.allocate_load_balancer_node_ports == Some(false) {
        spec.ports.iter().filter(|port| port.node_port != 0).count()
    } else if is_balanced || spec.r#type == "NodePort" {
        spec.ports.len()
    } else {
        0
    };
    SERVICE_NAMES.map(String::from).into_iter().zip([1, is_balanced.into(), node_ports].map(number)).collect()
}

/// A claim that was made smaller after a failed expansion still counts for what it may have been given.
fn of_volume_claim(claim: &PersistentVolumeClaim) -> Amounts {
    let sizes = [&claim.status.allocated_resources, &claim.spec.resources.requests];
    let size = sizes.into_iter().filter_map(|list| list.get("storage").copied()).max().unwrap_or(Quantity::ZERO);
    let whole_bytes = Quantity::from_nanos(Quantity::from_units(size.value()).nanos(), size.format());
    let class = claim.metadata.annotations.get(STORAGE_CLASS_ANNOTATION).or(claim.spec.storage_class_name.as_ref());
    let of_class = class.filter(|class| !class.is_empty()).map(|class| [class, STORAGE_CLASS].concat());
    let prefixes = of_class.into_iter().chain([String::new()]);
    prefixes.flat_map(|prefix| [(prefix.clone() + CLAIMS, ONE), (prefix + STORAGE, whole_bytes)]).collect()
}

/// Any of a request's alternatives may be chosen, so each class is charged for its largest.
fn of_device_claim(claim: &ResourceClaim) -> Amounts {
    let mut usage = Amounts::new();
    for request in &claim.spec.devices.requests {
        let exact = request.exactly.iter().map(|it| (&it.device_class_name, &it.allocation_mode, it.count));
        let alternatives =
            request.first_available.iter().map(|it| (&it.device_class_name, &it.allocation_mode, it.count));
        let mut largest = BTreeMap::new();
        for (class, mode, count) in exact.chain(alternatives) {
            let most = largest.entry(class).or_insert(0);
            *most = if mode == "All" { ALL_DEVICES } else { count }.max(*most);
        }
        for (class, count) in largest {
            *usage.entry([class, DEVICES].concat()).or_insert(Quantity::ZERO) += Quantity::from_units(count);
        }
    }
    usage
}
