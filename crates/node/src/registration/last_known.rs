//! What a machine that has joined must know of its cluster to run static pods while no server answers.

use std::sync::atomic::Ordering;

use coracle_api::Kind;
use coracle_api::networking::NetworkPolicy;
use coracle_client::{Informers, Selection};
use coracle_network::Part;
use coracle_plugins::StateFile;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::config::runtime_folder;
use crate::context::Context;
use crate::{Config, Error};

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Facts {
    pod_ranges: Vec<String>,
    has_no_policies: bool,
}

/// It stays empty beside a server, whose node is never without it.
pub struct LastKnown(StateFile<Facts>);

impl LastKnown {
    pub fn open(config: &Config) -> Result<Self, Error> {
        let path = runtime_folder(&config.data_dir).join("last-known.json");
        StateFile::open(path).map(Self).map_err(Error::io("read what the node last knew of its cluster"))
    }

    /// The node's own, if they still suit the cluster's.
    pub fn pod_ranges(&self, config: &Config) -> Option<Vec<IpNet>> {
        let ranges = Vec::from_iter(self.0.lock().pod_ranges.iter().filter_map(|range| range.parse().ok()));
        let is_inside = config.stacks.iter().zip(&ranges).all(|(stack, range)| stack.cluster_pod_range.contains(range));
        (is_inside && ranges.len() == config.stacks.len()).then_some(ranges)
    }

    /// Never returns. `informers` are those of the network, whose watch of the policies it shares.
    pub async fn keep(&self, node: &Context, informers: &Informers) {
        node.has_no_policies.store(self.0.lock().has_no_policies, Ordering::Relaxed);
        if node.config.settings.enrolment.key.is_none() {
            return std::future::pending().await;
        }
        let pod_ranges = Vec::from_iter(node.config.stacks.iter().map(|stack| stack.pod_range.to_string()));
        if node.config.network_options.without.contains(&Part::NetworkPolicy) {
            self.replace(Facts { pod_ranges, has_no_policies: false }).await;
            return std::future::pending().await;
        }
        let policies = informers.cache_objects(NetworkPolicy::RESOURCE, Selection::all(), |_| Some(()));
        let (changed, mut changes) = watch::channel(());
        policies.on_change(move |_, _| changed.send_replace(()));
        policies.synced().await;
        loop {
            let has_no_policies = policies.list().is_empty();
            node.has_no_policies.store(has_no_policies, Ordering::Relaxed);
            self.replace(Facts { pod_ranges: pod_ranges.clone(), has_no_policies }).await;
            _ = changes.changed().await;
        }
    }

    /// For when it has turned out to be wrong.
    pub async fn forget(&self) {
        self.replace(Facts::default()).await;
    }

    async fn replace(&self, facts: Facts) {
        if *self.0.lock() == facts {
            return;
        }
        *self.0.lock() = facts;
        if let Err(error) = self.0.save().await {
            tracing::warn!(error, "cannot note what the node knows of its cluster");
        }
    }
}
