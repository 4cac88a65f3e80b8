//! Real pods: how soon they run, and what the cluster uses with one and with many.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::{
    figures::{Figure, Figures},
    site::Site,
};

const SETTLING: Duration = Duration::from_secs(10);
const IDLING: Duration = Duration::from_secs(30);
const ONE_BY_ONE: usize = 9;
const AT_ONCE: usize = 50;

pub async fn run(site: &Site<'_>, figures: &mut Figures) -> Result<()> {
    start(site, "first", 1).await?;
    if let Some(start) = &site.cluster.start {
        figures.record(Figure::FIRST_POD, start.began.elapsed().as_secs_f64() * 1000.0);
    }
    let idling = async {
        sleep(SETTLING).await;
        let before = site.usage().await?;
        sleep(IDLING).await;
        Ok(site.usage().await?.cpu_since(&before) / IDLING.as_secs_f64() * 1000.0)
    };
    figures.measure(Figure::IDLE_CPU, idling).await?;
    let idle = site.usage().await?.memory_mib;
    figures.record(Figure::IDLE_MEMORY, idle);

    let one_by_one = async {
        let mut times = Vec::new();
        for number in 0..ONE_BY_ONE {
            times.push(start(site, &format!("one{number}"), 1).await?);
        }
        times.sort_by(f64::total_cmp);
        Ok(times[ONE_BY_ONE / 2])
    };
    figures.measure(Figure::POD_START, one_by_one).await?;
    figures.measure(Figure::START_MANY, start(site, "many", AT_ONCE)).await?;
    sleep(SETTLING).await;
    let growth = site.usage().await?.memory_mib - idle;
    figures.record(Figure::RUNNING_POD, growth * 1024.0 / (ONE_BY_ONE + AT_ONCE) as f64);
    Ok(())
}

/// Milliseconds until `count` new pods run.
async fn start(site: &Site<'_>, app: &str, count: usize) -> Result<f64> {
    let mut running = site.watch_pods(&format!("fieldSelector=status.phase=Running&labelSelector=app={app}")).await?;
    let (mut api, mut pod, asked) = (site.connect().await?, site.pod(app), Instant::now());
    for number in 0..count {
        pod["metadata"]["name"] = format!("{app}-{number}").into();
        api.create(&site.pods, &pod).await?;
    }
    running.until_seen(count).await?;
    Ok(asked.elapsed().as_secs_f64() * 1000.0)
}
