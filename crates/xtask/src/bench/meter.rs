//! The CPU time and the memory of a cluster, without its workloads.

use std::{path::Path, process, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;

use super::site::WORKLOAD;
use crate::{
    connection::{JSON, User},
    processes,
};

pub enum Meter {
    /// All that this program has started.
    Descendants,
    /// The local processes that run programs of these names.
    Named(Vec<String>),
    /// What the API server says of itself.
    Metrics,
}

pub struct Usage {
    pub cpu: Duration,
    pub memory_mib: f64,
}

impl Usage {
    /// In seconds. Less than a tick cannot be told from none, so it counts as one.
    pub fn cpu_since(&self, earlier: &Self) -> f64 {
        self.cpu.saturating_sub(earlier.cpu).max(processes::TICK).as_secs_f64()
    }
}

impl Meter {
    pub async fn read(&self, user: &User) -> Result<Usage> {
        let ids = match self {
            Self::Descendants => {
                let mut ids = processes::descendants(process::id())?;
                ids.retain(|&id| processes::arguments(id) != WORKLOAD);
                ids
            }
            Self::Named(names) => {
                let is_named = |program: &String| names.iter().any(|name| Path::new(program).ends_with(name));
                let mut ids = processes::all()?;
                ids.retain(|&id| processes::arguments(id).first().is_some_and(is_named));
                ensure!(!ids.is_empty(), "no process here runs {}", names.join(" or "));
                ids
            }
            Self::Metrics => {
                let page = user.connect(false).await?.open(Method::GET, "/metrics", JSON, Bytes::new()).await?;
                return from_metrics(str::from_utf8(&page.collect().await?.to_bytes())?);
            }
        };
        let memory_mib = processes::memory_mib(&ids);
        ensure!(memory_mib > 0.0, "cannot read the memory of the cluster's processes; it needs their user, or root");
        Ok(Usage { cpu: processes::cpu_time(&ids), memory_mib })
    }
}

fn from_metrics(page: &str) -> Result<Usage> {
    let value = |name: &str| {
        let found = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<f64>().ok());
        found.with_context(|| format!("/metrics lacks {name}"))
    };
    let cpu = Duration::try_from_secs_f64(value("process_cpu_seconds_total")?)?;
    Ok(Usage { cpu, memory_mib: value("process_resident_memory_bytes")? / f64::from(1 << 20) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metrics_are_read_by_their_whole_names() {
        let page = "# HELP process_cpu_seconds_total 9\nprocess_cpu_seconds_total_x 8\nprocess_cpu_seconds_total 1.5\n\
                    process_resident_memory_bytes 2.097152e+06\n";
        let usage = from_metrics(page).unwrap();
        assert_eq!((usage.cpu, usage.memory_mib), (Duration::from_millis(1500), 2.0));
        assert_eq!(from_metrics("").err().unwrap().to_string(), "/metrics lacks process_cpu_seconds_total");
    }
}
