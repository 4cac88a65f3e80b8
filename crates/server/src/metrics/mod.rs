//! `/metrics`, under upstream's names. Events are counted as they happen; states are read only when someone asks.

mod process;
mod report;
mod requests;
mod storage;

use std::{sync::Arc, time::SystemTime};

use prometheus_client::metrics::{family::Family, histogram::Histogram};

pub use self::{report::Report, requests::RequestMeter, storage::WatchMeter};
use self::{requests::Requests, storage::Storage};
use crate::pipeline::Pipeline;

/// Upstream's bounds, which alerting rules name, and two below them, where most requests end.
const SECONDS: [f64; 25] = [
    0.000_25, 0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0,
    15.0, 20.0, 30.0, 45.0, 60.0,
];

type Histograms<L> = Family<L, Histogram, fn() -> Histogram>;

fn latencies<L: Clone + std::hash::Hash + Eq>() -> Histograms<L> {
    Family::new_with_constructor(|| Histogram::new(SECONDS))
}

pub struct Metrics {
    pub requests: Arc<Requests>,
    pub storage: Storage,
    start: SystemTime,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { requests: Arc::default(), storage: Storage::default(), start: SystemTime::now() }
    }
}

/// Everything, in Prometheus's text format.
pub fn scrape(pipeline: &Pipeline) -> String {
    let (Metrics { requests, storage, start }, mut report) = (&pipeline.metrics, Report::default());
    requests.report(&mut report);
    storage.report(pipeline, &mut report);
    pipeline.flow.report(&mut report);
    if let Some(auditor) = &pipeline.auditor {
        auditor.report(&mut report);
    }
    process::report(*start, &mut report);
    process::report_work_queues(&mut report);
    report.text()
}
