//! What `/metrics` says about flow control.

use std::sync::Arc;

use prometheus_client::metrics::{counter::Counter, gauge::Gauge, histogram::Histogram};

use super::{FlowControl, level::Level, schema::Schema, ticket::Rejection};
use crate::metrics::Report;

const SECONDS: [f64; 13] = [0.0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 15.0, 30.0];
const SEATS: [f64; 4] = [1.0, 2.0, 4.0, 10.0];

#[derive(Default)]
pub struct Load {
    requests: Gauge,
    seats: Gauge,
}

impl Load {
    pub fn add(&self, seats: u32) {
        self.requests.inc();
        self.seats.inc_by(seats.into());
    }

    pub fn remove(&self, seats: u32) {
        self.requests.dec();
        self.seats.dec_by(seats.into());
    }
}

/// The figures of one schema, which are forgotten with it.
pub struct SchemaMeters {
    pub waiting: Load,
    pub running: Load,
    pub dispatched: Counter,
    pub rejected: [Counter; Rejection::ALL.len()],
    pub waits: Histogram,
    pub vain_waits: Histogram,
    pub executions: Histogram,
    pub widths: Histogram,
}

impl Default for SchemaMeters {
    fn default() -> Self {
        Self {
            waiting: Load::default(),
            running: Load::default(),
            dispatched: Counter::default(),
            rejected: Default::default(),
            waits: Histogram::new(SECONDS),
            vain_waits: Histogram::new(SECONDS),
            executions: Histogram::new(SECONDS),
            widths: Histogram::new(SEATS),
        }
    }
}

impl SchemaMeters {
    fn is_used(&self) -> bool {
        self.waiting.requests.get() > 0 || self.rejected.iter().chain([&self.dispatched]).any(|count| count.get() > 0)
    }
}

impl FlowControl {
    pub fn report(&self, report: &mut Report) {
        let (state, _) = self.current();
        let mut of_levels = |name: &str, help, read: fn(&Level) -> f64| {
            let rows = state.levels.iter().map(|(name, level)| ([("priority_level", name.clone())], read(level)));
            report.gauges(&format!("apiserver_flowcontrol_{name}"), help, rows);
        };
        of_levels("nominal_limit_seats", "The seats that a level's shares give it", |it| it.bounds.nominal.into());
        of_levels("lower_limit_seats", "The seats that a level never lends", |it| it.bounds.lower.into());
        of_levels("upper_limit_seats", "The most seats that a level can reach", |it| it.bounds.upper.into());
        of_levels("current_limit_seats", "A level's seats after borrowing", |it| it.queues.limit.into());
        of_levels("target_seats", "The seats that a level bids for", |it| it.bid().target());
        of_levels("demand_seats_high_watermark", "The highest demand of the last period", |it| {
            it.demand.statistics.high_watermark.into()
        });
        of_levels("demand_seats_average", "The mean demand of the last period", |it| it.demand.statistics.average);
        of_levels("demand_seats_stdev", "How demand varied in the last period", |it| it.demand.statistics.deviation);
        of_levels("demand_seats_smoothed", "Demand over the last minutes", |it| it.demand.statistics.smoothed);

        let used = Vec::from_iter(state.schemas.iter().filter(|it| it.meters.is_used()).cloned());
        drop(state);
        report_schemas(&used, report);
    }
}

fn report_schemas(schemas: &[Arc<Schema>], report: &mut Report) {
    let rows = |extra: Option<(&'static str, &'static str)>| {
        schemas.iter().map(move |schema| {
            let labels = [("flow_schema", &*schema.name), ("priority_level", schema.level())].into_iter().chain(extra);
            (Vec::from_iter(labels.map(|(key, value)| (key, value.to_owned()))), &*schema.meters)
        })
    };
    let name = |name| format!("apiserver_flowcontrol_{name}");
    let mut gauge = |gauge, help, read: fn(&SchemaMeters) -> &Gauge| {
        report.rows(&name(gauge), help, rows(None).map(|(labels, meters)| (labels, read(meters).clone())));
    };
    gauge("current_inqueue_requests", "Requests that wait", |it| &it.waiting.requests);
    gauge("current_inqueue_seats", "The seats of requests that wait", |it| &it.waiting.seats);
    gauge("current_executing_requests", "Requests that run", |it| &it.running.requests);
    gauge("current_executing_seats", "The seats of requests that run", |it| &it.running.seats);

    let dispatched = rows(None).map(|(labels, it)| (labels, it.dispatched.clone()));
    report.rows(&name("dispatched_requests"), "Requests that got their seats", dispatched);
    let rejected = Rejection::ALL.into_iter().flat_map(|why| {
        rows(Some(("reason", why.label()))).map(move |(labels, it)| (labels, it.rejected[why as usize].clone()))
    });
    report.rows(&name("rejected_requests"), "Requests that got no seats", rejected);
    let waits = rows(Some(("execute", "true"))).map(|(labels, it)| (labels, it.waits.clone()));
    let vain_waits = rows(Some(("execute", "false"))).map(|(labels, it)| (labels, it.vain_waits.clone()));
    report.rows(&name("request_wait_duration_seconds"), "Time in a queue", waits.chain(vain_waits));
    let executions = rows(Some(("type", "regular"))).map(|(labels, it)| (labels, it.executions.clone()));
    report.rows(&name("request_execution_seconds"), "Time on seats", executions);
    let widths = rows(None).map(|(labels, it)| (labels, it.widths.clone()));
    report.rows(&name("work_estimated_seats"), "The seats of each request", widths);
}
