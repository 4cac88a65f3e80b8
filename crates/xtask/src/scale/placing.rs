//! The CPU that it takes to choose a pod's node, bind it and record that, among few nodes and many.
//!
//! The nodes and the pods are made first, without a scheduler. Then the server is started again with nothing but one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;

use super::{
    Options, Report, until,
    workloads::{self, Rules},
};
use crate::{
    connection::{Connection, JSON, block_on},
    server::Server,
};

const MAX_GROWTH: f64 = 2.0;

pub fn measure(options: &Options, report: &mut Report) -> Result<()> {
    let (few, many) = (options.nodes / 10, options.nodes);
    for rules in Rules::ALL {
        let (low, high) = (block_on(cost(options, few, rules))?, block_on(cost(options, many, rules))?);
        let growth = high.div_duration_f64(low);
        let (low, high) = (low.as_micros(), high.as_micros());
        let figure = format!("{low} µs on {few} nodes and {high} µs on {many}, or {growth:.2} times");
        report.judge(&format!("Placing with {}", rules.name()), &figure, "2", growth <= MAX_GROWTH);
    }
    Ok(())
}

async fn cost(options: &Options, nodes: u32, rules: Rules) -> Result<Duration> {
    let flags = [vec!["--without=node,scheduler".into()], workloads::simulation(nodes)].concat();
    let (mut server, pods) = (Server::up(&options.binary, &flags)?, nodes * options.placed_per_node);
    let mut connection = server.user("admin", &["system:masters"])?.connect(true).await?;
    // The Deployments are of one size among few nodes and many.
    let all = workloads::deployments(nodes, pods, options.replicas.min(options.nodes / 50), &[rules]);
    workloads::prepare(&mut connection, nodes).await?;
    workloads::create(&connection, &all).await?;
    workloads::await_status(&mut connection, &all, "replicas").await?;

    server.restart(&options.binary, &["--without=node,controllers".into()])?;
    let mut connection = server.user("admin", &["system:masters"])?.connect(true).await?;
    // The first binding shows that the scheduler has filled its caches.
    let (mut first, mut last) = (None, (0, Duration::ZERO));
    until("every pod is bound", Duration::from_millis(100), async || {
        last = (bindings(&mut connection).await?, server.cpu());
        first = first.or(Some(last).filter(|(bound, _)| *bound > 0));
        Ok(last.0 >= pods)
    })
    .await?;
    let (bound, cpu) = first.context("no pod was bound")?;
    ensure!(bound < pods, "{pods} pods are placed too soon to be timed; raise --placed-per-node");
    Ok((last.1 - cpu) / (last.0 - bound))
}

async fn bindings(connection: &mut Connection) -> Result<u32> {
    let metrics = connection.open(Method::GET, "/metrics", JSON, Bytes::new()).await?.collect().await?.to_bytes();
    let is_it = |line: &&str| line.starts_with(r#"apiserver_request_total{code="20"#) && line.contains(r#""binding""#);
    let counts = str::from_utf8(&metrics)?.lines().filter(is_it).filter_map(|line| line.rsplit(' ').next());
    Ok(counts.map(str::parse::<u32>).sum::<Result<_, _>>()?)
}
