//! What requests cost the server, and how many it serves when it is never left waiting.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::try_join_all;
use http::Method;
use serde_json::json;

use super::{
    figures::{Figure, Figures},
    site::Site,
};
use crate::connection::{Connection, JSON};
use crate::times::percentiles;

const PODS: usize = 4000;
const APPLIES: usize = 1000;
const LISTS: usize = 20;
const WATCHERS: usize = 100;
const WATCHED_UPDATES: usize = 300;
const CONNECTIONS: usize = 32;
const SATURATION: Duration = Duration::from_secs(3);

pub async fn run(site: &Site<'_>, figures: &mut Figures) -> Result<()> {
    let pods = &site.pods;
    // No scheduler has this name, so the pods stay out of a cluster's nodes.
    let pod = |name: &str| {
        let mut pod = site.pod(name);
        pod["spec"]["schedulerName"] = site.name.as_str().into();
        pod
    };
    let changes = Cell::new(0);
    let create = async |api: &mut Connection, number| api.create(pods, &pod(&format!("p{number}"))).await;
    let get = async |api: &mut Connection, number| api.call(Method::GET, &format!("{pods}/p{number}"), JSON, "").await;
    let list = async |api: &mut Connection, _| api.call(Method::GET, pods, JSON, "").await;
    let patch = async |api: &mut Connection, number| {
        let change = json!({"status": {"message": changes.replace(changes.get() + 1).to_string()}}).to_string();
        api.call(Method::PATCH, &format!("{pods}/p{number}/status"), "application/merge-patch+json", change).await
    };
    let apply = async |api: &mut Connection, number| {
        let (path, pod) = (format!("{pods}/a{number}?fieldManager=bench"), pod(&format!("a{number}")));
        api.call(Method::PATCH, &path, "application/apply-patch+yaml", pod.to_string()).await
    };

    let empty = site.usage().await?.memory_mib;
    figures.measure(Figure::CREATE, cost(site, PODS, CONNECTIONS, create)).await?;
    figures.measure(Figure::PATCH, cost(site, PODS, CONNECTIONS, patch)).await?;
    figures.measure(Figure::GET, cost(site, PODS, CONNECTIONS, get)).await?;
    figures.record(Figure::STORED_POD, (site.usage().await?.memory_mib - empty) * 1024.0 / PODS as f64);
    figures.measure(Figure::LIST, async { Ok(cost(site, LISTS, 2, list).await? / 1000.0) }).await?;
    figures.measure(Figure::APPLY, cost(site, APPLIES, CONNECTIONS, apply)).await?;
    figures.measure(Figure::WATCH_EVENT, event_cost(site, patch)).await?;
    saturate(site, get, [Figure::GETS, Figure::GET_MEDIAN, Figure::GET_P99], figures).await?;
    saturate(site, patch, [Figure::PATCHES, Figure::PATCH_MEDIAN, Figure::PATCH_P99], figures).await
}

trait Request: AsyncFn(&mut Connection, usize) -> Result<()> {}
impl<T: AsyncFn(&mut Connection, usize) -> Result<()>> Request for T {}

/// Microseconds of the cluster's CPU for each of `count` requests.
async fn cost(site: &Site<'_>, count: usize, connections: usize, request: impl Request) -> Result<f64> {
    let share = async |(first, mut api): (usize, Connection)| {
        for number in (first..count).step_by(connections) {
            request(&mut api, number).await?;
        }
        anyhow::Ok(())
    };
    let (all, before) = (site.connections(connections).await?, site.usage().await?);
    try_join_all(all.into_iter().enumerate().map(share)).await?;
    Ok(site.usage().await?.cpu_since(&before) * 1e6 / count as f64)
}

/// The same for each event that reaches a watcher, with its share of the update.
async fn event_cost(site: &Site<'_>, update: impl Request) -> Result<f64> {
    let mut watches = try_join_all((0..WATCHERS).map(|_| site.watch_pods("labelSelector=app=p0"))).await?;
    let reading = try_join_all(watches.iter_mut().map(async |watch| {
        for _ in 0..WATCHED_UPDATES {
            watch.next().await?;
        }
        anyhow::Ok(())
    }));
    let (mut api, before) = (site.connect().await?, site.usage().await?);
    let writing = async {
        for _ in 0..WATCHED_UPDATES {
            update(&mut api, 0).await?;
        }
        Ok(())
    };
    tokio::try_join!(reading, writing)?;
    Ok(site.usage().await?.cpu_since(&before) * 1e6 / (WATCHERS * WATCHED_UPDATES) as f64)
}

/// Each connection asks again as soon as it has its answer.
async fn saturate(
    site: &Site<'_>,
    request: impl Request,
    [rate, median, p99]: [Figure; 3],
    figures: &mut Figures,
) -> Result<()> {
    let (all, began) = (site.connections(CONNECTIONS).await?, Instant::now());
    let share = async |(first, mut api): (usize, Connection)| {
        let mut times = Vec::new();
        while times.is_empty() || began.elapsed() < SATURATION {
            let asked = Instant::now();
            request(&mut api, (first + times.len() * CONNECTIONS) % PODS).await?;
            times.push(asked.elapsed());
        }
        anyhow::Ok(times)
    };
    let mut times = try_join_all(all.into_iter().enumerate().map(share)).await?.concat();
    figures.record(rate, times.len() as f64 / began.elapsed().as_secs_f64());
    for (figure, time) in [median, p99].into_iter().zip(percentiles(&mut times, [50, 99])) {
        figures.record(figure, time.as_secs_f64() * 1000.0);
    }
    Ok(())
}
