//! The benchmark: the same work for any cluster, through its API.
//!
//! A `cluster` is started or found, and a `meter` reads what it uses. The suites `api`, `control` and `node` work in a
//! `site` and record `figures`, which end in a table and a `chart`.

mod api;
mod chart;
mod cluster;
mod control;
mod figures;
mod meter;
mod node;
mod site;
mod watch;

use std::{env, fs, os::unix::process::CommandExt, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{ArgGroup, Args, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};

use self::{cluster::Cluster, figures::Figures, site::Site};
use crate::{cargo, connection::block_on};

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true)))]
pub struct Options {
    /// [default: all]
    #[arg(value_name = "SUITE")]
    suites: Vec<Suite>,
    /// Start this build of Coracle anew for each suite, on a private machine. It needs root
    #[arg(long, group = "source", value_name = "FILE")]
    program: Option<PathBuf>,
    /// Keep that program's state in this etcd, which is started and measured with it
    #[arg(long, conflicts_with_all = ["script", "kubeconfig", "load"], value_name = "PROGRAM")]
    etcd: Option<PathBuf>,
    /// Start any cluster anew for each suite, as `FILE FOLDER api|control|full`. It must write FOLDER/kubeconfig and
    /// run until SIGTERM
    #[arg(long, group = "source", value_name = "FILE")]
    script: Option<PathBuf>,
    /// Measure a running cluster. It gets 5,000 pods and 500 Node objects for a while, so choose one for tests
    #[arg(long, group = "source", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The names of that cluster's programs, if it runs on this machine [default: ask its API server's /metrics]
    #[arg(long, conflicts_with_all = ["program", "script", "load"], value_delimiter = ',', value_name = "NAMES")]
    processes: Vec<String>,
    /// Measure nothing, and show the figures that --save has written
    #[arg(long, group = "source", value_name = "FILE")]
    load: Option<PathBuf>,
    /// An image that has `sleep`. With --program, one of this name is made of the host's
    #[arg(long, default_value = "registry.k8s.io/e2e-test-images/busybox:1.37.0-1")]
    image: String,
    /// What the table and the chart call this cluster [default: Coracle with --program, else Kubernetes]
    #[arg(long, conflicts_with = "load")]
    name: Option<String>,
    /// Write the figures to this file, after each suite
    #[arg(long, conflicts_with = "load", value_name = "FILE")]
    save: Option<PathBuf>,
    /// Show these saved figures beside the others
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Where the chart goes
    #[arg(long, default_value = "bench.svg", value_name = "FILE")]
    chart: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// The cost of requests, and throughput and latency at saturation
    Api,
    /// Placing 5,000 pods on 500 nodes
    Control,
    /// An idle cluster, and starting real pods
    Node,
}

impl Options {
    pub fn needs_private_machine(&self) -> bool {
        self.program.is_some()
    }
}

/// Comes before the private machine is made.
pub fn prepare(options: &Options) -> Result<()> {
    // `cargo xtask` does not optimize, and such a client could not saturate a server.
    if cfg!(debug_assertions) && options.load.is_none() && env::var_os("CARGO").is_some() {
        let mut cargo = cargo::command();
        cargo.args(["run", "--release", "--package=coracle-xtask", "--"]).args(env::args_os().skip(1));
        return Err(cargo.exec()).context("cannot run cargo");
    }
    // From now on Ctrl-C ends only the suite, and what it has made is removed.
    block_on(async { Ok(signal(SignalKind::interrupt()).map(drop)?) })
}

pub fn run(options: &Options) -> Result<()> {
    let against = options.against.as_deref().map(Figures::load).transpose()?;
    let own = options.load.as_deref().map_or_else(|| block_on(measure(options)), Figures::load)?;
    let columns = Vec::from_iter([own].into_iter().chain(against));
    println!("{}", figures::table(&columns));
    let chart = options.chart.display();
    fs::write(&options.chart, chart::draw(&columns)).with_context(|| format!("cannot write {chart}"))?;
    eprintln!("The chart is in {chart}.");
    Ok(())
}

async fn measure(options: &Options) -> Result<Figures> {
    if cfg!(debug_assertions) {
        eprintln!("warning: this client is not optimized, so it limits the throughput");
    }
    let usual_name = if options.program.is_some() { "Coracle" } else { "Kubernetes" };
    let mut figures = Figures::new(options.name.as_deref().unwrap_or(usual_name));
    let mut interrupts = signal(SignalKind::interrupt())?;
    let is_chosen = |suite: &&Suite| options.suites.is_empty() || options.suites.contains(suite);
    let suites = Vec::from_iter(Suite::value_variants().iter().filter(is_chosen));
    for (&&suite, number) in suites.iter().zip(1..) {
        eprintln!("Suite {number} of {}", suites.len());
        let cluster = tokio::select! {
            cluster = Cluster::open(options, suite) => cluster?,
            _ = interrupts.recv() => bail!("interrupted"),
        };
        let site = Site::create(&cluster, &options.image).await?;
        let work = async {
            match suite {
                Suite::Api => api::run(&site, &mut figures).await,
                Suite::Control => control::run(&site, &mut figures).await,
                Suite::Node => node::run(&site, &mut figures).await,
            }
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            _ = interrupts.recv() => Err(anyhow!("interrupted")),
        };
        // A cluster that was started here goes as a whole.
        let removal = if cluster.start.is_none() { site.remove().await } else { Ok(()) };
        let removal = removal.inspect_err(|error| eprintln!("error: {error:#}"));
        outcome?;
        if let Some(file) = &options.save {
            figures.save(file)?;
        }
        ensure!(removal.is_ok(), "remove the namespace {0} and the nodes labelled {0}", site.name);
    }
    Ok(figures)
}
