//! The flags that say what a node keeps back from its pods, and when it evicts one.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, value_parser};
use coracle_node::{Reservation, ResourcePolicy, Threshold, period};

#[derive(Debug, Args)]
pub struct ResourceFlags {
    /// What pods cannot have, such as cpu=500m,memory=1Gi,ephemeral-storage=5Gi,pid=1000
    #[arg(long, env = "CORACLE_SYSTEM_RESERVED", value_name = "RESOURCE=AMOUNT", value_delimiter = ',')]
    system_reserved: Vec<Reservation>,

    /// The most processes and threads that one pod may have [default: a quarter of the machine's, up to 32768]
    #[arg(long, env = "CORACLE_POD_MAX_PIDS", value_name = "COUNT", value_parser = value_parser!(u64).range(1..))]
    pod_max_pids: Option<u64>,

    /// When pods are evicted at once, such as memory.available<200Mi,nodefs.available<10%
    #[arg(long, env = "CORACLE_EVICTION_HARD", value_name = "SIGNAL<LEVEL", value_delimiter = ',')]
    eviction_hard: Vec<Threshold>,

    /// When pods are evicted after a while, such as memory.available<1Gi:90s
    #[arg(long, env = "CORACLE_EVICTION_SOFT", value_name = "SIGNAL<LEVEL:PERIOD", value_delimiter = ',')]
    eviction_soft: Vec<Threshold>,

    /// The most time that a pod gets to end in after a soft threshold [default: 30s]
    #[arg(long, env = "CORACLE_EVICTION_MAX_POD_GRACE_PERIOD", value_name = "PERIOD", value_parser = period)]
    eviction_max_pod_grace_period: Option<Duration>,

    /// How long the node goes on reporting pressure after it has passed [default: 5m]
    #[arg(long, env = "CORACLE_EVICTION_PRESSURE_TRANSITION_PERIOD", value_name = "PERIOD", value_parser = period)]
    eviction_pressure_transition_period: Option<Duration>,
}

impl ResourceFlags {
    pub fn policy(&self) -> Result<ResourcePolicy> {
        if let Some(soft) = self.eviction_hard.iter().find(|threshold| threshold.grace.is_some()) {
            bail!("--eviction-hard takes no period after {}; use --eviction-soft for that", soft.signal.name());
        }
        if let Some(hard) = self.eviction_soft.iter().find(|threshold| threshold.grace.is_none()) {
            bail!("--eviction-soft needs a period after the level of {}, such as :90s", hard.signal.name());
        }
        let usual = ResourcePolicy::default();
        let mut policy = ResourcePolicy {
            reserved: self.system_reserved.clone(),
            pod_max_pids: self.pod_max_pids,
            max_pod_grace: self.eviction_max_pod_grace_period.unwrap_or(usual.max_pod_grace),
            transition_period: self.eviction_pressure_transition_period.unwrap_or(usual.transition_period),
            ..usual
        };
        self.eviction_hard.iter().chain(&self.eviction_soft).for_each(|threshold| policy.set_threshold(*threshold));
        Ok(policy)
    }
}
