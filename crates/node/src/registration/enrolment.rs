//! Who the node is in its cluster: its name must be its own, and its pods' addresses those that it was given.

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_api::core::{Node, Taint};
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Client, Informers};
use coracle_rules::membership::{KEY_ANNOTATION, OVERLAY_ADDRESS, OVERLAY_LABEL, ranges_of_node};
use ipnet::IpNet;
use tokio::time::{sleep, timeout};

use super::{LastKnown, OwnNode, RETRY};
use crate::context::{Context, SERVER_PATIENCE};
use crate::{Config, Error};

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const PROVIDED_ADDRESS: &str = "alpha.kubernetes.io/provided-node-ip";
const USUAL_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Enrolment {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// The fingerprint of the machine's key, if it has joined.
    pub key: Option<String>,
    /// Whether the cluster gives it its pod ranges. Otherwise it takes those of its configuration.
    pub is_given_ranges: bool,
    pub is_in_overlay: bool,
    /// Whether a cloud's controller manager initializes it, and sets its addresses.
    pub has_cloud: bool,
    /// Whether a person chose its addresses, which the cloud is then told.
    pub has_chosen_address: bool,
}

/// Sets what the Node says of its place in the cluster. A node may set its taints only as it registers.
pub fn mark(node: &mut Node, config: &Config) {
    let (enrolment, metadata) = (&config.settings.enrolment, &mut node.metadata);
    metadata.name.clone_from(&config.name);
    metadata.labels.extend(enrolment.labels.clone());
    if metadata.uid.is_empty() {
        let awaits_cloud =
            || Taint { key: UNINITIALIZED.into(), value: "true".into(), effect: "NoSchedule".into(), time_added: None };
        node.spec.taints.extend(enrolment.taints.iter().cloned().chain(enrolment.has_cloud.then(awaits_cloud)));
    }
    if let Some(key) = &enrolment.key {
        metadata.annotations.entry(KEY_ANNOTATION.into()).or_insert_with(|| key.clone());
    }
    let set = |map: &mut BTreeMap<String, String>, key: &str, value: Option<String>| match value {
        Some(value) => map.insert(key.into(), value),
        None => map.remove(key),
    };
    set(&mut metadata.labels, OVERLAY_LABEL, enrolment.is_in_overlay.then(|| "vxlan".into()));
    set(&mut metadata.annotations, OVERLAY_ADDRESS, enrolment.is_in_overlay.then(|| config.address.to_string()));
    let addresses = || Vec::from_iter(config.addresses().iter().map(ToString::to_string)).join(",");
    set(
        &mut metadata.annotations,
        PROVIDED_ADDRESS,
        (enrolment.has_cloud && enrolment.has_chosen_address).then(addresses),
    );
    if node.spec.pod_cidrs.is_empty() && !enrolment.is_given_ranges {
        node.spec.pod_cidrs = config.stacks.iter().map(|stack| stack.pod_range.to_string()).collect();
        node.spec.pod_cidr = node.spec.pod_cidrs[0].clone();
    }
}

/// Makes the Node if there is none, and puts its pod ranges into the configuration. While no server answers, those
/// that it last had will do.
pub async fn enrol(
    mut config: Config,
    last_known: &LastKnown,
    client: &Client,
    informers: &Informers,
) -> Result<Config, Error> {
    let own = OwnNode::in_cache_of(informers, &config.name);
    let (mut changes, mut failures) = (own.changes(), 0);
    if let Some(ranges) = last_known.pod_ranges(&config)
        && timeout(SERVER_PATIENCE, own.cache.synced()).await.is_err()
    {
        tracing::warn!("no server answers; until one does, the node starts only static pods");
        config.stacks.iter_mut().zip(ranges).for_each(|(stack, range)| stack.pod_range = range);
        return Ok(config);
    }
    own.cache.synced().await;
    loop {
        changes.mark_unchanged();
        let Some(node) = own.get() else {
            match client.api("").create(&super::object::newborn(&config, Time::now())).await {
                Ok(created) => own.cache.caught_up(created.revision()).await,
                Err(error) if matches!(error.code(), 400 | 403 | 422) => return Err(Error::Registration(error)),
                Err(error) => {
                    tracing::debug!(%error, "cannot make the {}", Node::RESOURCE.kind);
                    sleep(RETRY.delay(failures)).await;
                    failures += 1;
                }
            }
            continue;
        };
        if let Some(ranges) = given_ranges(&node.decode().map_err(ApiError::from)?, &config)? {
            config.stacks.iter_mut().zip(ranges).for_each(|(stack, range)| stack.pod_range = range);
            return Ok(config);
        }
        if timeout(USUAL_WAIT, changes.changed()).await.is_err() {
            // Many plugins have addresses of their own.
            if !config.network_options.connects_pods() {
                return Ok(config);
            }
            tracing::warn!("the node waits for a pod range; see `kubectl describe node {}`", config.name);
        }
    }
}

/// Returns if the Node is made anew for another machine or with other ranges, as it may be after a deletion.
pub async fn displacement(node: &Context) -> Error {
    let (own, config) = (OwnNode::follow(node), &node.config);
    let mut changes = own.changes();
    loop {
        changes.mark_unchanged();
        match own.get().and_then(|it| it.decode().ok()).map_or(Ok(None), |it| given_ranges(&it, config)) {
            Ok(Some(ranges)) if config.stacks.iter().zip(&ranges).any(|(stack, range)| stack.pod_range != *range) => {
                return Error::RangesChanged;
            }
            Ok(_) => _ = changes.changed().await,
            Err(error) => return error,
        }
    }
}

fn given_ranges(node: &Node, config: &Config) -> Result<Option<Vec<IpNet>>, Error> {
    let (held, own) = (node.metadata.annotations.get(KEY_ANNOTATION), config.settings.enrolment.key.as_ref());
    if held.zip(own).is_some_and(|(held, own)| held != own) {
        return Err(Error::NameTaken(config.name.clone()));
    }
    if node.spec.pod_cidrs.is_empty() {
        let configured = || config.stacks.iter().map(|stack| stack.pod_range).collect();
        return Ok((!config.settings.enrolment.is_given_ranges).then(configured));
    }
    let cluster = Vec::from_iter(config.stacks.iter().map(|stack| stack.cluster_pod_range));
    let is_inside = |ranges: &Vec<IpNet>| cluster.iter().zip(ranges).all(|(whole, part)| whole.contains(part));
    let outside = || Error::ForeignRanges { node: config.name.clone(), ranges: node.spec.pod_cidrs.join(",") };
    ranges_of_node(node, &cluster).filter(is_inside).map(Some).ok_or_else(outside)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::config;

    fn enrolled(enrolment: Enrolment) -> Config {
        let mut config = config();
        config.settings.enrolment = enrolment;
        config
    }

    #[test]
    fn a_node_awaits_its_cloud_only_when_it_is_new() {
        let (config, mut node) = (enrolled(Enrolment { has_cloud: true, ..Default::default() }), Node::default());
        mark(&mut node, &config);
        assert_eq!(Vec::from_iter(node.spec.taints.drain(..).map(|taint| taint.key)), [UNINITIALIZED]);
        node.metadata.uid = "stored".into();
        mark(&mut node, &config);
        assert_eq!(node.spec.taints, []);
    }

    #[test]
    fn a_node_runs_with_the_ranges_of_its_own_node() {
        let joined =
            |key: &str| enrolled(Enrolment { key: Some(key.into()), is_given_ranges: true, ..Default::default() });
        let mut node = Node::default();
        mark(&mut node, &joined("first"));
        let mut outcome = |key, ranges: &[&str]| {
            node.spec.pod_cidrs = ranges.iter().map(|&range| range.into()).collect();
            mark(&mut node, &joined(key));
            given_ranges(&node, &joined(key)).map_or_else(|error| error.to_string(), |ranges| format!("{ranges:?}"))
        };
        assert_eq!(outcome("first", &[]), "None");
        assert_eq!(outcome("first", &["10.244.7.0/24"]), "Some([10.244.7.0/24])");
        assert!(outcome("first", &["10.1.7.0/24"]).contains("outside"));
        assert!(outcome("second", &["10.244.7.0/24"]).contains("another machine"));
    }
}
