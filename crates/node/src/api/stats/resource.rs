//! `/metrics/resource`, which metrics-server reads. It expects the labels in this order.

use coracle_runtime::Usage;

use super::exposition::{Exposition, Labels, epoch_seconds, seconds};
use crate::usage::{PodSample, Reading, Sample};

type Read = fn(&Usage) -> f64;

const METRICS: [(&str, &str, Read); 3] = [
    ("cpu_usage_seconds_total", "CPU time", |it| seconds(it.cpu.total_nanos)),
    ("memory_working_set_bytes", "Memory in use", |it| it.memory.working_set_bytes as f64),
    ("swap_usage_bytes", "Swap in use", |it| it.memory.swap_bytes as f64),
];

pub fn write(sample: &Sample, page: &mut Exposition) {
    let named = |first: Labels, PodSample { pod, .. }: &PodSample| {
        first.with("namespace", &pod.metadata.namespace).with("pod", &pod.metadata.name)
    };
    let (mut pods, mut containers, mut starts) = (Vec::new(), Vec::new(), Vec::new());
    for pod in &sample.pods {
        pods.extend(pod.total.map(|total| (named(Labels::default(), pod), total)));
        for (status, reading) in pod.containers.iter().filter_map(|it| Some((&it.status, it.running?))) {
            let labels = named(Labels::of(&[("container", &status.name)]), pod);
            starts.push((labels.clone(), status.started_at));
            containers.push((labels, reading));
        }
    }
    for (level, readings) in
        [("container", containers), ("node", vec![(Labels::default(), sample.machine)]), ("pod", pods)]
    {
        for (name, help, read) in METRICS {
            let name = format!("{level}_{name}");
            let mut family = page.metric(&name, help);
            readings.iter().for_each(|(labels, Reading { usage, at, .. })| family.add_at(labels, read(usage), *at));
        }
    }
    let mut family = page.metric("container_start_time_seconds", "When the container started");
    starts.iter().for_each(|(labels, at)| family.add(labels, epoch_seconds(*at)));
    page.metric("resource_scrape_error", "Whether usage could not be read").add(&Labels::default(), 0.0);
}
