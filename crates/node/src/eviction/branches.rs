//! The cgroups above pods, which hold all pods to what is not reserved and share CPU time out among the classes.

use std::collections::BTreeMap;

use coracle_api::Quantity;
use coracle_api::core::Pod;
use coracle_rules::Resources as Amounts;
use coracle_runtime::{Branch, Resources};

use crate::resource_policy::ResourcePolicy;

#[derive(Debug, PartialEq, Eq)]
pub struct Limits {
    all: Resources,
    burstable: Resources,
}

impl Limits {
    /// Eviction's margin is not taken off, since pods are to be evicted before the kernel has to kill.
    pub fn of(policy: &ResourcePolicy, capacity: &BTreeMap<String, Quantity>, most_pids: u64, pods: &[Pod]) -> Self {
        let left = |name: &str| capacity.get(name).map_or(Quantity::ZERO, |whole| *whole - policy.reserved(name));
        let positive = |amount: i64| u64::try_from(amount).ok().filter(|amount| *amount > 0);
        let burstable = pods.iter().filter(|pod| pod.status.qos_class == "Burstable");
        let burstable = burstable.map(|pod| Amounts::requested_by(pod).milli_cpu).fold(0, i64::saturating_add);
        Self {
            all: Resources {
                cpu_request_millis: positive(left("cpu").milli_value()).unwrap_or(0),
                memory_limit_bytes: positive(left("memory").value()),
                pids_limit: most_pids.checked_sub(policy.reserved_pids(most_pids)).filter(|it| *it > 0),
                ..Resources::default()
            },
            burstable: Resources { cpu_request_millis: positive(burstable).unwrap_or(0), ..Resources::default() },
        }
    }

    /// It blocks. The groups come and go with their pods, so it is repeated when those change.
    pub fn apply(&self, all: &Branch) -> coracle_runtime::Result<()> {
        all.child("besteffort").limit(&Resources::default())?;
        all.child("burstable").limit(&self.burstable)?;
        all.limit(&self.all)
    }
}
