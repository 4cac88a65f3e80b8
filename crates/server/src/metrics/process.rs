//! What the process uses, and the work queues of the parts that run in it.

use std::{fs, time::SystemTime};

use coracle_client::QueueFigures;
use prometheus_client::metrics::{counter::ConstCounter, gauge::ConstGauge};
use rustix::{
    param::page_size,
    time::{ClockId, clock_gettime},
};

use super::Report;

pub fn report(start: SystemTime, report: &mut Report) {
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    report.add("process_cpu_seconds", "CPU time", ConstCounter::new(cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9));
    let start = start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    report.add("process_start_time_seconds", "When the server started", ConstGauge::new(start));
    if let Some(pages) = resident_pages() {
        report.add("process_resident_memory_bytes", "Resident memory", ConstGauge::new((pages * page_size()) as f64));
    }
    if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
        report.add("process_open_fds", "Open file descriptors", ConstGauge::new(descriptors.count() as f64));
    }
}

fn resident_pages() -> Option<usize> {
    fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()
}

pub fn report_work_queues(report: &mut Report) {
    let queues = QueueFigures::of_all();
    let rows = || queues.iter().map(|(name, queue)| ([("name", name.clone())], queue));
    let mut gauge = |name, help, read: fn(&QueueFigures) -> f64| {
        report.gauges(name, help, rows().map(|(labels, queue)| (labels, read(queue))));
    };
    gauge("workqueue_depth", "Keys that wait", |it| it.depth as f64);
    gauge("workqueue_unfinished_work_seconds", "Time spent on the keys in hand", |it| it.unfinished.as_secs_f64());
    gauge("workqueue_longest_running_processor_seconds", "The longest of those times", |it| it.longest.as_secs_f64());
    report.rows("workqueue_adds", "Keys added", rows().map(|(name, it)| (name, it.totals.adds.clone())));
    report.rows("workqueue_retries", "Keys that failed", rows().map(|(name, it)| (name, it.totals.retries.clone())));
    let waits = rows().map(|(name, it)| (name, it.totals.waits.clone()));
    report.rows("workqueue_queue_duration_seconds", "Time that a key waited", waits);
    let work = rows().map(|(name, it)| (name, it.totals.work.clone()));
    report.rows("workqueue_work_duration_seconds", "Time spent on a key", work);
}
