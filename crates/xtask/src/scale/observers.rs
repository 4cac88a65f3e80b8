//! What other clients see of a cluster while it works: the times of their calls, and the nodes' leases.

use std::{
    collections::HashMap,
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;
use serde_json::json;
use tokio::time::sleep;

use crate::connection::{Connection, JSON, User};

const PAUSE: Duration = Duration::from_millis(20);
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const PROBE: &str = "probe";

/// Makes the object that is written to.
pub async fn prepare(connection: &mut Connection) -> Result<()> {
    connection.create(MAPS, &json!({"metadata": {"name": PROBE}})).await
}

pub struct Observations {
    pub reads: Vec<Duration>,
    pub writes: Vec<Duration>,
    start: Instant,
    /// When each node's lease was last seen to change.
    renewed: HashMap<String, Instant>,
    longest_gap: Duration,
}

impl Observations {
    /// Observes for as long as `work` takes.
    pub async fn during<T>(user: &User, work: impl Future<Output = Result<T>>) -> Result<(T, Self)> {
        let (reads, writes, renewed, longest_gap) = Default::default();
        let mut seen = Self { reads, writes, start: Instant::now(), renewed, longest_gap };
        let outcome = tokio::select! {
            outcome = work => outcome?,
            Err(error) = time_reads(user, &mut seen.reads) => return Err(error),
            Err(error) = time_writes(user, &mut seen.writes) => return Err(error),
            Err(error) = follow_leases(user, |node| {
                let last = seen.renewed.insert(node.into(), Instant::now()).unwrap_or(seen.start);
                seen.longest_gap = seen.longest_gap.max(last.elapsed());
            }) => return Err(error),
        };
        Ok((outcome, seen))
    }

    /// The longest time for which one of these many nodes has not renewed its lease.
    pub fn longest_silence(&self, nodes: u32) -> Duration {
        let unheard = (self.renewed.len() < nodes as usize).then_some(&self.start);
        self.renewed.values().chain(unheard).map(Instant::elapsed).fold(self.longest_gap, Duration::max)
    }
}

async fn time_reads(user: &User, times: &mut Vec<Duration>) -> Result<Infallible> {
    let mut connection = user.connect(false).await?;
    loop {
        let start = Instant::now();
        let (status, _) = connection.get("/api/v1/nodes/sim-1", JSON).await?;
        ensure!(status.is_success(), "a Node's GET gave {status}");
        times.push(start.elapsed());
        sleep(PAUSE).await;
    }
}

async fn time_writes(user: &User, times: &mut Vec<Duration>) -> Result<Infallible> {
    let mut connection = user.connect(false).await?;
    loop {
        let map = json!({"metadata": {"name": PROBE}, "data": {"round": times.len().to_string()}});
        let start = Instant::now();
        connection.update(&format!("{MAPS}/{PROBE}"), &map).await?;
        times.push(start.elapsed());
        sleep(PAUSE).await;
    }
}

/// Calls `renewed` with the node of each renewal from now on. The events are searched and not parsed, which is cheaper.
async fn follow_leases(user: &User, mut renewed: impl FnMut(&str)) -> Result<Infallible> {
    let mut connection = user.connect(false).await?;
    let from_now = "watch=true&sendInitialEvents=false&resourceVersionMatch=NotOlderThan";
    let mut events = connection.open(Method::GET, &format!("{LEASES}?{from_now}"), JSON, Bytes::new()).await?;
    let mut unread = String::new();
    while let Some(frame) = events.frame().await {
        unread += &String::from_utf8_lossy(frame?.data_ref().map_or(&[], |data| data));
        let whole = unread.rfind('\n').map_or(0, |end| end + 1);
        let holders = unread[..whole].split(r#""holderIdentity":""#).skip(1);
        holders.filter_map(|rest| rest.split_once('"')).for_each(|(node, _)| renewed(node));
        unread.drain(..whole);
    }
    bail!("the watch of the leases has ended")
}
