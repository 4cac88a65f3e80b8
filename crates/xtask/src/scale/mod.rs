//! The largest cluster: how fast it fills with pods, how it answers meanwhile, how it restarts, and whether placing a pod
//! gets dearer as nodes are added.

mod filling;
mod observers;
mod placing;
mod workloads;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use tokio::time::{Instant, sleep};

/// How long any one step may take.
const PATIENCE: Duration = Duration::from_mins(15);

#[derive(Args)]
pub struct Options {
    /// The program to measure, such as target/release/coracle
    binary: PathBuf,
    /// What to measure [default: all]
    #[arg(value_name = "PART")]
    parts: Vec<Part>,
    #[arg(long, default_value_t = 5000, value_parser = value_parser!(u32).range(30..=50_000))]
    nodes: u32,
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..=100))]
    pods_per_node: u32,
    /// The same for the clusters in which placing is measured
    #[arg(long, default_value_t = 6, value_parser = value_parser!(u32).range(1..=100))]
    placed_per_node: u32,
    /// The size of each Deployment. It is cut to a fifth of the nodes, so that pods can keep apart
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    replicas: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Fill a cluster of simulated nodes with pods, and restart it
    Filling,
    /// Compare the cost of placing a pod with that on a tenth of the nodes
    Placing,
}

/// Prints figures, and remembers those that miss their goal.
#[derive(Default)]
struct Report {
    missed: Vec<String>,
}

impl Report {
    fn show(&self, name: &str, figure: &str) {
        println!("{name:34} {figure}");
    }

    fn judge(&mut self, name: &str, figure: &str, goal: &str, is_met: bool) {
        self.show(name, &format!("{figure}; {} the goal of {goal}", if is_met { "meets" } else { "MISSES" }));
        self.missed.extend((!is_met).then(|| name.into()));
    }
}

pub fn run(options: &Options) -> Result<()> {
    let (mut report, is_wanted) = (Report::default(), |part| options.parts.is_empty() || options.parts.contains(&part));
    if is_wanted(Part::Filling) {
        filling::measure(options, &mut report)?;
    }
    if is_wanted(Part::Placing) {
        placing::measure(options, &mut report)?;
    }
    ensure!(report.missed.is_empty(), "goals were missed: {}", report.missed.join(", "));
    Ok(())
}

async fn until(what: &str, pause: Duration, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds().await? {
        ensure!(start.elapsed() < PATIENCE, "never happened: {what}");
        sleep(pause).await;
    }
    Ok(())
}
