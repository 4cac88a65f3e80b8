//! `/configz`: the node's settings as the fields of a KubeletConfiguration, which audit tools and tests read.

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_api::Quantity;
use coracle_volumes::Amounts;
use serde_json::{Map, Value, json};

use crate::Config;
use crate::resource_policy::{Signal, Threshold};

fn span(duration: Duration) -> String {
    coracle_api::Duration(duration.as_nanos().try_into().unwrap_or(i64::MAX)).to_string()
}

pub fn document(config: &Config, supplies: &BTreeMap<Signal, Amounts>) -> Value {
    let (settings, policy) = (&config.settings, &config.settings.resources);
    let by_signal = |value: &dyn Fn(&Threshold) -> Option<String>| {
        Map::from_iter(policy.thresholds.iter().filter_map(|it| Some((it.signal.name().into(), value(it)?.into()))))
    };
    let level = |it: &Threshold| it.describe(supplies.get(&it.signal).map_or(0, |supply| supply.total)).to_string();
    let reserved = policy.reserved.iter().map(|it| (it.resource, policy.reserved(it.resource).to_string()));
    let general = json!({
        "kind": "KubeletConfiguration",
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "enableServer": true,
        "port": config.api_port,
        "readOnlyPort": 0,
        "authentication": {"anonymous": {"enabled": false}, "webhook": {"enabled": true}},
        "authorization": {"mode": "Webhook"},
        "clusterDomain": config.cluster_domain,
        "clusterDNS": [config.dns_address.to_string()],
        "podCIDR": Vec::from_iter(config.stacks.iter().map(|stack| stack.pod_range.to_string())).join(","),
        "maxPods": crate::host::MOST_PODS,
        "podPidsLimit": policy.pids_of_pod(crate::usage::machine::most_pids()),
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": true,
        "cgroupRoot": "/",
        "cpuCFSQuota": true,
        "cpuManagerPolicy": "none",
    });
    let limits = json!({
        "enforceNodeAllocatable": ["pods"],
        "systemReserved": BTreeMap::from_iter(reserved),
        "evictionHard": by_signal(&|it| it.grace.is_none().then(|| level(it))),
        "evictionSoft": by_signal(&|it| it.grace.map(|_| level(it))),
        "evictionSoftGracePeriod": by_signal(&|it| it.grace.map(span)),
        "evictionMaxPodGracePeriod": policy.max_pod_grace.as_secs(),
        "evictionPressureTransitionPeriod": span(policy.transition_period),
        "localStorageCapacityIsolation": true,
        "failSwapOn": false,
        "staticPodPath": settings.static_pods.as_ref().map_or_else(Default::default, |path| path.to_string_lossy()),
        "imageGCHighThresholdPercent": settings.image_thresholds.high,
        "imageGCLowThresholdPercent": settings.image_thresholds.low,
        "containerLogMaxSize": Quantity::from_bytes(settings.logs.max_file_bytes.cast_signed()).to_string(),
        "containerLogMaxFiles": settings.logs.max_files,
        "shutdownGracePeriod": span(settings.shutdown.grace),
        "shutdownGracePeriodCriticalPods": span(settings.shutdown.critical_grace),
        "podLogsDir": crate::logs::FOLDER,
        "crashLoopBackOff": {"maxContainerRestartPeriod": span(settings.max_restart_period)},
    });
    let fields = [general, limits].into_iter().filter_map(|part| part.as_object().cloned()).flatten();
    json!({"kubeletconfig": Map::from_iter(fields)})
}
