//! What is stored, how long writing it takes, and who watches it.

use std::{collections::HashSet, fs, sync::Arc, time::Duration};

use coracle_api::table::Resource;
use prometheus_client::metrics::{counter::Counter, family::Family};

use super::{Histograms, Report, latencies};
use crate::{catalog::Served, pipeline::Pipeline};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Storage {
    writes: Histograms<Labels<3>>,
    events: Family<Labels<3>, Counter>,
    terminations: Family<Labels<2>, Counter>,
}

pub struct WatchMeter {
    pub events: Counter,
    pub terminations: Counter,
}

impl Default for Storage {
    fn default() -> Self {
        Self { writes: latencies(), events: Family::default(), terminations: Family::default() }
    }
}

fn of(resource: &Resource) -> Labels<2> {
    [("group", resource.group), ("resource", resource.name)]
}

impl Storage {
    pub fn note_write(&self, resource: &Resource, operation: &'static str, took: Duration) {
        let [group, resource] = of(resource);
        self.writes.get_or_create(&[group, ("operation", operation), resource]).observe(took.as_secs_f64());
    }

    pub fn watch(&self, resource: &Resource) -> WatchMeter {
        let [group, name] = of(resource);
        WatchMeter {
            events: self.events.get_or_create_owned(&[group, name, ("version", resource.version)]),
            terminations: self.terminations.get_or_create_owned(&[group, name]),
        }
    }

    pub fn report(&self, pipeline: &Pipeline, report: &mut Report) {
        report.add("etcd_request_duration_seconds", "Time until a write is durable", self.writes.clone());
        report.add("apiserver_watch_events", "Events sent to watchers", self.events.clone());
        report.add("apiserver_terminated_watchers", "Watchers closed for not keeping up", self.terminations.clone());

        let served = pipeline.catalog.resources().into_iter().filter_map(|it| pipeline.catalog.find(&it.into()).ok());
        // A view, or another version of a custom resource, shows objects that have been counted already.
        let mut seen = HashSet::new();
        let is_first = |it: &Arc<Served>| it.strategy.view.is_none() && seen.insert(of(it.resource));
        let stored = Vec::from_iter(served.filter(is_first));
        let usages = || stored.iter().map(|served| (served.resource, served.collection.usage()));
        let counts = usages().map(|(resource, usage)| ([("resource", resource.to_string())], usage.objects as f64));
        report.gauges("apiserver_storage_objects", "Stored objects", counts);
        let counts = usages().map(|(resource, usage)| (of(resource), usage.objects as f64));
        report.gauges("apiserver_resource_objects", "Stored objects", counts);
        let sizes = usages().map(|(resource, usage)| (of(resource), usage.bytes as f64));
        report.gauges("apiserver_resource_size_estimate_bytes", "The size of the stored objects", sizes);

        if pipeline.store.is_shared() {
            return;
        }
        let files = fs::read_dir(pipeline.config.store_dir()).into_iter().flatten();
        let bytes: u64 = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum();
        let size = [([("storage_cluster_id", "embedded")], bytes as f64)];
        report.gauges("apiserver_storage_size_bytes", "The size of the store's files", size.into_iter());
    }
}
