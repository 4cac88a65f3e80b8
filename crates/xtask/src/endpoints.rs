//! The cost of one change of endpoints: from sending the EndpointSlice until a connection reaches a new endpoint.

use std::{
    io::{Read, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use coracle_testkit::Machine;
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{connection::Connection, processes::cpu_time, server::Server, times::percentiles};

const MAX_LATENCY: Duration = Duration::from_millis(20);
const MAX_GROWTH: f64 = 2.0;
const PATIENCE: Duration = Duration::from_secs(300);
/// A slow proxy is timed for fewer changes.
const LONGEST_TIMING: Duration = Duration::from_secs(30);
const SERVICES: &str = "/api/v1/namespaces/default/services";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
const WRITERS: u32 = 16;
/// The measured Service goes back and forth between these, so the number of its endpoints changes too.
const SIDES: [&[Ipv4Addr]; 2] =
    [&[Ipv4Addr::new(10, 200, 0, 11)], &[Ipv4Addr::new(10, 200, 0, 12), Ipv4Addr::new(10, 200, 0, 13)]];
const PORT: u16 = 8080;

#[derive(Args)]
pub struct Options {
    /// The program to measure, such as target/release/coracle
    binary: PathBuf,
    /// Measure this kube-proxy too, in its nftables mode and on Coracle's API server
    #[arg(long, value_name = "PROGRAM")]
    kube_proxy: Option<PathBuf>,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=30_000))]
    few: u32,
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=30_000))]
    many: u32,
    /// How many changes are timed each time
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    changes: u32,
}

struct Figures {
    median: Duration,
    p99: Duration,
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(options.few < options.many, "--few must be less than --many");
    SIDES.concat().into_iter().try_for_each(serve)?;
    println!(
        "{:<11} {:>8} {:>10} {:>10} {:>13} {:>8}",
        "proxy", "Services", "median", "p99", "CPU a change", "changes"
    );
    let server = Server::without(&options.binary, "scheduler,controllers")?;
    let [few, many] = measure("coracle", &server, None, options)?;
    let down = Command::new(&options.binary).arg("down").arg("--data-dir").arg(server.data_dir()).output()?;
    ensure!(down.status.success(), "coracle down failed: {}", String::from_utf8_lossy(&down.stderr));
    if let Some(program) = &options.kube_proxy {
        measure("kube-proxy", &Server::start(&options.binary)?, Some(program), options)?;
    }
    let growth = many.median.div_duration_f64(few.median);
    ensure!(many.p99 <= MAX_LATENCY, "a change took {:.1?}, and may take {MAX_LATENCY:?}", many.p99);
    ensure!(growth <= MAX_GROWTH, "a change took {growth:.1} times as long among many Services");
    Ok(())
}

fn measure(name: &str, server: &Server, kube_proxy: Option<&Path>, options: &Options) -> Result<[Figures; 2]> {
    let runtime = Runtime::new()?;
    let mut api = runtime.block_on(server.user("admin", &["system:masters"])?.connect(true))?;
    if kube_proxy.is_some() {
        let status = json!({"addresses": [{"type": "InternalIP", "address": Machine::ADDRESS}]});
        runtime.block_on(
            api.create("/api/v1/nodes", &json!({"metadata": {"name": Machine::HOST_NAME}, "status": status})),
        )?;
    }
    let mut grow_and_time = |from: u32, to: u32| {
        runtime.block_on(create_services(&api, from, to))?;
        // Only now, since it would be slow to follow so many new Services one by one.
        let proxy = kube_proxy.map(|program| start_kube_proxy(program, server)).transpose()?;
        let processes = Vec::from_iter([server.id()].into_iter().chain(proxy.as_ref().map(|it| it.0.id())));
        let mut change = |side: usize| {
            let (start, number) = (Instant::now(), to - 1);
            runtime.block_on(api.update(&format!("{SLICES}/s{number}"), &slice(number, SIDES[side])))?;
            await_endpoint(cluster_ip(number), SIDES[side], start)
        };
        // These wait until the proxy has caught up with the new Services.
        change(0).and_then(|_| change(1)).with_context(|| format!("{name} with {to} Services"))?;
        let (before, start) = (cpu_time(&processes), Instant::now());
        let rounds = (0..options.changes as usize).take_while(|_| start.elapsed() < LONGEST_TIMING);
        let mut times = rounds.map(|round| change(round % 2)).collect::<Result<Vec<_>>>()?;
        let cpu = (cpu_time(&processes) - before) / times.len() as u32;
        let [median, p99] = percentiles(&mut times, [50, 99]);
        println!("{name:<11} {to:>8} {median:>10.1?} {p99:>10.1?} {cpu:>13.1?} {:>8}", times.len());
        anyhow::Ok(Figures { median, p99 })
    };
    Ok([grow_and_time(0, options.few)?, grow_and_time(options.few, options.many)?])
}

/// By default it would write at most once a second, and change limits that belong to the real machine.
fn start_kube_proxy(program: &Path, server: &Server) -> Result<Running> {
    let mut command = Command::new(program);
    command.args(["--proxy-mode=nftables", "--iptables-min-sync-period=0", "--cluster-cidr=10.244.0.0/16"]);
    command.args(["--conntrack-max-per-core=0", "--oom-score-adj=0", "--kubeconfig"]);
    let started = command.arg(server.data_dir().join("kubeconfig")).stderr(Stdio::null()).spawn();
    started.map(Running).with_context(|| format!("cannot run {}", program.display()))
}

async fn create_services(api: &Connection, from: u32, to: u32) -> Result<()> {
    let write = async |first: u32| {
        let mut api = api.share().context("the connection is not HTTP/2")?;
        for number in (first..to).step_by(WRITERS as usize) {
            let spec = json!({"clusterIP": cluster_ip(number), "ports": [{"port": 80}]});
            api.create(SERVICES, &json!({"metadata": {"name": format!("s{number}")}, "spec": spec})).await?;
            let idle = [0, 1].map(|it| Ipv4Addr::from_bits(Ipv4Addr::new(10, 244, 1, 0).to_bits() + 2 * number + it));
            api.create(SLICES, &slice(number, &idle)).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((from..from + WRITERS).map(write)).await.map(drop)
}

fn cluster_ip(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 96, 1, 0).to_bits() + number)
}

fn slice(number: u32, endpoints: &[Ipv4Addr]) -> Value {
    let name = format!("s{number}");
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "ports": [{"name": "", "port": PORT}],
        "endpoints": Vec::from_iter(endpoints.iter().map(|address| json!({"addresses": [address]}))),
    })
}

/// Gives the private machine this address, and tells it to whoever connects there.
fn serve(address: Ipv4Addr) -> Result<()> {
    let added = Command::new("ip").args(["address", "add", &address.to_string(), "dev", "lo"]).status()?;
    ensure!(added.success(), "cannot add the address {address}");
    let listener = TcpListener::bind((address, PORT))?;
    thread::spawn(move || listener.incoming().flatten().for_each(|mut stream| _ = stream.write_all(&address.octets())));
    Ok(())
}

/// The time since `start`. The pauses grow with it, so that the probes take little from a slow proxy.
fn await_endpoint(service: Ipv4Addr, wanted: &[Ipv4Addr], start: Instant) -> Result<Duration> {
    let probe = || {
        let (address, mut answer) = (SocketAddr::new(IpAddr::V4(service), 80), [0; 4]);
        let mut stream = TcpStream::connect_timeout(&address, Duration::from_millis(100)).ok()?;
        stream.read_exact(&mut answer).ok().map(|()| Ipv4Addr::from(answer))
    };
    while !probe().is_some_and(|reached| wanted.contains(&reached)) {
        ensure!(start.elapsed() < PATIENCE, "the change never came into force");
        thread::sleep(start.elapsed() / 20);
    }
    Ok(start.elapsed())
}
