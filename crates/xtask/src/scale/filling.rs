//! Fills a cluster of simulated nodes with pods, lets it rest, and restarts it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::json;
use tokio::time::sleep;

use super::{
    Options, Report,
    observers::{self, Observations},
    until,
    workloads::{self, Deployment, Rules},
};
use crate::{
    connection::{Connection, User, block_on},
    server::Server,
    times::percentiles,
};

const LONGEST_FILLING: Duration = Duration::from_mins(2);
const MOST_MIB: f64 = 4096.0;
const LONGEST_CALL: Duration = Duration::from_millis(100);
const LEASE: Duration = Duration::from_secs(40);
const RENEWAL: Duration = Duration::from_secs(10);
const LONGEST_RESTART: Duration = Duration::from_secs(10);
const STATUS_REPORTS: u32 = 1000;

struct Run<'a> {
    options: &'a Options,
    report: &'a mut Report,
    server: Server,
    flags: Vec<String>,
}

pub fn measure(options: &Options, report: &mut Report) -> Result<()> {
    let flags = [vec!["--without=node".into()], workloads::simulation(options.nodes)].concat();
    let mut run = Run { options, report, server: Server::up(&options.binary, &flags)?, flags };
    block_on(async {
        run.fill().await?;
        run.rest().await?;
        run.restart().await
    })
}

impl Run<'_> {
    async fn connect(&self) -> Result<(Connection, User)> {
        let user = self.server.user("admin", &["system:masters"])?;
        Ok((user.connect(true).await?, user))
    }

    async fn fill(&mut self) -> Result<()> {
        let Options { nodes, pods_per_node, replicas, .. } = *self.options;
        let ((mut connection, user), pods) = (self.connect().await?, nodes * pods_per_node);
        workloads::prepare(&mut connection, nodes).await?;
        observers::prepare(&mut connection).await?;
        let (empty, cpu, start) = (self.server.peak_memory()?, self.server.cpu(), Instant::now());
        let each = empty * 1024.0 / f64::from(nodes);
        self.report.show(&format!("{nodes} nodes"), &format!("{empty:.0} MiB, or {each:.0} KiB for each"));

        let all = workloads::deployments(nodes, pods, replicas, &Rules::ALL);
        let (elapsed, seen) = Observations::during(&user, async {
            workloads::create(&connection, &all).await?;
            workloads::await_status(&mut connection, &all, "readyReplicas").await?;
            Ok(start.elapsed())
        })
        .await?;
        let (cpu, peak) = (self.server.cpu() - cpu, self.server.peak_memory()?);
        let name = format!("{pods} pods Running");
        self.report.judge(&name, &format!("{elapsed:.1?}"), "2 minutes", elapsed < LONGEST_FILLING);
        self.report.show("CPU", &format!("{cpu:.1?}, or {} µs for each pod", (cpu / pods).as_micros()));
        let memory = format!("{peak:.0} MiB, or {:.1} KiB for each pod", (peak - empty) * 1024.0 / f64::from(pods));
        self.report.judge("Memory at the peak", &memory, "4 GiB", peak < MOST_MIB);
        self.judge_service(seen);
        require_running(&mut connection, pods).await?;
        self.report.show("Events", &workloads::count(&mut connection, "/api/v1/events").await?.to_string());
        Ok(())
    }

    fn judge_service(&mut self, seen: Observations) {
        let silence = seen.longest_silence(self.options.nodes);
        for (call, mut times) in [("GET", seen.reads), ("PUT", seen.writes)] {
            let [median, high, longest] = percentiles(&mut times, [50, 99, 100]);
            let figure = format!("median {median:.1?}, longest {longest:.1?}, 99th percentile {high:.1?}");
            self.report.judge(&format!("{call} meanwhile"), &figure, "100 ms", high < LONGEST_CALL);
        }
        let figure = format!("at most {silence:.1?} between renewals");
        self.report.judge("Leases meanwhile", &figure, "40 s", silence < LEASE);
    }

    /// What the nodes cost when no pod changes.
    async fn rest(&mut self) -> Result<()> {
        let (nodes, (mut connection, _)) = (self.options.nodes, self.connect().await?);
        let before = self.server.cpu();
        sleep(RENEWAL).await;
        let (rested, start) = (self.server.cpu(), Instant::now());
        let share = (rested - before).div_duration_f64(RENEWAL);
        let renewal = ((rested - before) / nodes).as_micros();
        let figure = format!("{:.0} millicores, or {renewal} µs for each renewal", share * 1000.0);
        self.report.show("CPU at rest", &figure);

        for round in 0..STATUS_REPORTS {
            let condition = json!({"type": "Measured", "status": "True", "message": round.to_string()});
            let path = format!("/api/v1/nodes/sim-{}/status", round % nodes + 1);
            let patch = json!({"status": {"conditions": [condition]}}).to_string();
            connection.call(Method::PATCH, &path, "application/strategic-merge-patch+json", patch).await?;
        }
        let spent = (self.server.cpu() - rested).saturating_sub(start.elapsed().mul_f64(share));
        self.report.show("CPU for a node's status", &format!("{} µs", (spent / STATUS_REPORTS).as_micros()));
        Ok(())
    }

    async fn restart(&mut self) -> Result<()> {
        let Options { ref binary, nodes, pods_per_node, .. } = *self.options;
        let start = self.server.restart(binary, &self.flags)?;
        let (mut connection, user) = self.connect().await?;
        let is_ready = async || Ok(connection.get("/readyz", "*/*").await?.0.is_success());
        until("the server is ready", Duration::from_millis(10), is_ready).await?;
        let elapsed = start.elapsed();
        self.report.judge("Ready after a kill", &format!("{elapsed:.1?}"), "10 s", elapsed < LONGEST_RESTART);

        let late = [Deployment { namespace: "team-0".into(), name: "late".into(), replicas: 30, rules: Rules::Apart }];
        let (elapsed, seen) = Observations::during(&user, async {
            workloads::create(&connection, &late).await?;
            workloads::await_status(&mut connection, &late, "readyReplicas").await?;
            let elapsed = start.elapsed();
            sleep(RENEWAL).await;
            Ok(elapsed)
        })
        .await?;
        self.report.show("A new Deployment Running", &format!("{elapsed:.1?} after the kill"));
        let (cpu, peak) = (self.server.cpu(), self.server.peak_memory()?);
        self.report.show("Cost of the restart", &format!("{cpu:.1?} of CPU, {peak:.0} MiB at the peak"));
        let (silence, longest) = (seen.longest_silence(nodes), seen.reads.iter().chain(&seen.writes).max());
        self.report.show("Longest call after it", &format!("{:.1?}", longest.copied().unwrap_or_default()));
        let figure = format!("at most {silence:.1?} between renewals");
        self.report.judge("Leases after it", &figure, "40 s", silence < LEASE);
        require_running(&mut connection, nodes * pods_per_node + late[0].replicas).await
    }
}

/// Asks the pods themselves, and not their Deployments.
async fn require_running(connection: &mut Connection, expected: u32) -> Result<()> {
    let others = connection.read("/api/v1/pods?limit=1&fieldSelector=status.phase!%3DRunning").await?;
    ensure!(others["items"][0].is_null(), "{} is not Running", others["items"][0]["metadata"]["name"]);
    let found = workloads::count(connection, "/api/v1/pods").await?;
    ensure!(found == expected, "there are {found} pods, not {expected}");
    Ok(())
}
