//! Counts and times requests. Every label is a text of the server's own, so clients cannot make the series grow.

use std::{collections::HashMap, sync::Arc, time::Instant};

use coracle_api::table::Resource;
use foldhash::fast::FixedState;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
};

use super::{Histograms, Report, latencies};
use crate::access::Attributes;

const BYTES: [f64; 7] = [1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
const NAMED_PATHS: [&str; 5] = ["/healthz", "/livez", "/metrics", "/readyz", "/version"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Route {
    component: &'static str,
    group: &'static str,
    resource: &'static str,
    scope: &'static str,
    subresource: &'static str,
    verb: &'static str,
    version: &'static str,
}

type DryRun = [(&'static str, &'static str); 1];
type Code = [(&'static str, u16); 1];
type Labels = (Code, (DryRun, Route));

#[derive(Debug)]
pub struct Requests {
    answered: Family<Labels, Counter>,
    durations: Histograms<(DryRun, Route)>,
    sizes: Histograms<Route>,
    long_running: Family<Route, Gauge>,
    reading: Gauge,
    mutating: Gauge,
    /// Spares a request its searches of the three families.
    series: Mutex<HashMap<Labels, Series, FixedState>>,
}

/// Where requests with the same labels are counted.
#[derive(Debug)]
struct Series {
    answered: Counter,
    durations: Histogram,
    /// Only for reads.
    sizes: Option<Histogram>,
}

/// One request, which is counted when this is dropped.
pub struct RequestMeter {
    requests: Arc<Requests>,
    route: Route,
    start: Instant,
    under_way: Gauge,
    pub is_dry_run: bool,
    /// Zero if the client left before it was answered.
    pub code: u16,
    /// Of the response's body, if it was encoded.
    pub bytes: Option<usize>,
}

impl Default for Requests {
    fn default() -> Self {
        Self {
            answered: Family::default(),
            durations: latencies(),
            sizes: Family::new_with_constructor(|| Histogram::new(BYTES)),
            long_running: Family::default(),
            reading: Gauge::default(),
            mutating: Gauge::default(),
            series: Mutex::default(),
        }
    }
}

impl Requests {
    /// `resource` is the one that the request names, if that is served.
    pub fn start(self: &Arc<Self>, request: &Attributes, resource: Option<&Resource>, is_apply: bool) -> RequestMeter {
        let route = route(request, resource, is_apply);
        let under_way = match route.verb {
            _ if request.is_long_running() => self.long_running.get_or_create_owned(&route),
            "GET" | "LIST" => self.reading.clone(),
            _ => self.mutating.clone(),
        };
        under_way.inc();
        let (requests, start) = (self.clone(), Instant::now());
        RequestMeter { requests, route, start, under_way, is_dry_run: false, code: 0, bytes: None }
    }

    pub fn report(&self, report: &mut Report) {
        report.add("apiserver_request", "Requests that have ended", self.answered.clone());
        report.add("apiserver_request_duration_seconds", "Time until the end of the response", self.durations.clone());
        report.add("apiserver_response_sizes", "Bytes in the responses to reads", self.sizes.clone());
        report.add("apiserver_longrunning_requests", "Open watches and streams", self.long_running.clone());
        let kinds = [("mutating", &self.mutating), ("readOnly", &self.reading)].into_iter();
        let under_way = kinds.map(|(kind, gauge)| ([("request_kind", kind)], gauge.clone()));
        report.rows("apiserver_current_inflight_requests", "Other requests that are under way", under_way);
    }
}

impl Drop for RequestMeter {
    fn drop(&mut self) {
        let (requests, route) = (&self.requests, self.route);
        let labels = ([("code", self.code)], ([("dry_run", if self.is_dry_run { "All" } else { "" })], route));
        self.under_way.dec();
        let mut all = requests.series.lock();
        let series = all.entry(labels).or_insert_with(|| Series {
            answered: requests.answered.get_or_create_owned(&labels),
            durations: requests.durations.get_or_create_owned(&labels.1),
            sizes: matches!(route.verb, "GET" | "LIST").then(|| requests.sizes.get_or_create_owned(&route)),
        });
        series.answered.inc();
        series.durations.observe(self.start.elapsed().as_secs_f64());
        if let (Some(sizes), Some(bytes)) = (&series.sizes, self.bytes) {
            sizes.observe(bytes as f64);
        }
    }
}

fn route(request: &Attributes, resource: Option<&Resource>, is_apply: bool) -> Route {
    let verb = match request.verb {
        "watch" => "WATCH",
        _ if request.is_long_running() => "CONNECT",
        "get" | "head" => "GET",
        "list" => "LIST",
        "create" | "post" => "POST",
        "update" | "put" => "PUT",
        "patch" if is_apply => "APPLY",
        "patch" => "PATCH",
        "delete" => "DELETE",
        "deletecollection" => "DELETECOLLECTION",
        _ => "other",
    };
    let Some(resource) = resource else {
        let subresource = NAMED_PATHS.into_iter().find(|path| request.path == Some(path)).unwrap_or_default();
        return Route { component: "", group: "", resource: "", scope: "", subresource, verb, version: "" };
    };
    let scope = match request.namespace {
        _ if !request.name.is_empty() || verb == "POST" => "resource",
        "" => "cluster",
        _ => "namespace",
    };
    let subresource = resource.subresource(request.subresource).map_or("", |subresource| subresource.name);
    let (group, version) = (resource.group, resource.version);
    Route { component: "apiserver", group, resource: resource.name, scope, subresource, verb, version }
}
