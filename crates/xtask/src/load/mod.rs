//! The load test: one user keeps many full lists of pods under way, while `/readyz` and another user's GET are timed.

mod fixtures;

use std::{
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use futures_util::future::try_join_all;
use http::StatusCode;
use tokio::time::sleep;

use self::fixtures::{PODS, READERS};
use crate::{
    connection::{Connection, User, block_on},
    server::Server,
    times::percentiles,
};

const MAX_LATENCY: Duration = Duration::from_millis(100);
const MAX_GROWTH_MIB: f64 = 200.0;
const PROBE_PAUSE: Duration = Duration::from_millis(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const MASTERS: &str = "system:masters";

#[derive(Args)]
pub struct Options {
    /// The program to measure, such as target/release/coracle
    binary: PathBuf,
    #[arg(long, default_value_t = 4000)]
    pods: usize,
    /// How many lists are kept under way
    #[arg(long, default_value_t = 300)]
    lists: usize,
    /// For how long new lists are begun
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// Send the lists over one HTTP/2 connection, in place of an HTTP/1.1 connection each
    #[arg(long)]
    http2: bool,
    /// List as a member of system:masters, whom flow control does not limit
    #[arg(long)]
    exempt: bool,
    /// The Accept header of the lists
    #[arg(long, default_value = "application/json")]
    accept: String,
}

#[derive(Default)]
struct Lists {
    whole: usize,
    bytes: usize,
    refused: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let server = Server::start(&options.binary)?;
    block_on(fixtures::create(&server.user("admin", &[MASTERS])?, options.pods))?;
    let greedy = server.user("greedy", &[if options.exempt { MASTERS } else { READERS }])?;
    let other = server.user("other", &[READERS])?;
    server.peak_memory()?;
    let (before, start) = (server.peak_memory()?, Instant::now());

    // The flood has a thread of its own, so that the probes never wait for this program.
    let (lists, (ready, get)) = thread::scope(|scope| {
        let flood = scope.spawn(|| block_on(flood(&greedy, options)));
        let (is_over, pod) = (|| flood.is_finished(), format!("{PODS}/pod-0"));
        let times = block_on(async { tokio::try_join!(time(&other, "/readyz", is_over), time(&other, &pod, is_over)) });
        anyhow::Ok((flood.join().map_err(|_| anyhow!("the flood panicked"))??, times?))
    })?;
    let (growth, seconds) = (server.peak_memory()? - before, start.elapsed().as_secs_f64());

    let Lists { whole, bytes, refused } = lists;
    ensure!(whole > 0, "no list was answered");
    let size = bytes as f64 / whole as f64 / 1e6;
    println!("lists    {whole} of {size:.1} MB in {seconds:.1} s, and {refused} refused with 429");
    let slowest = show("/readyz", ready).max(show("GET", get));
    println!("memory   {before:.0} MiB before, {growth:.0} MiB more at the peak");
    ensure!(slowest < MAX_LATENCY, "a 99th percentile is not under {MAX_LATENCY:?}");
    ensure!(growth < MAX_GROWTH_MIB, "memory grew by {MAX_GROWTH_MIB} MiB or more");
    Ok(())
}

async fn flood(user: &User, options: &Options) -> Result<Lists> {
    let (first, mut connections) = (user.connect(options.http2).await?, Vec::new());
    for _ in 0..options.lists {
        connections.push(match first.share() {
            Some(shared) => shared,
            None => user.connect(false).await?,
        });
    }
    let end = Instant::now() + Duration::from_secs(options.seconds);
    let all = try_join_all(connections.into_iter().map(|it| list_until(it, &options.accept, end))).await?;
    let sum = |count: fn(&Lists) -> usize| all.iter().map(count).sum();
    Ok(Lists { whole: sum(|it| it.whole), bytes: sum(|it| it.bytes), refused: sum(|it| it.refused) })
}

async fn list_until(mut connection: Connection, accept: &str, end: Instant) -> Result<Lists> {
    let mut lists = Lists::default();
    while Instant::now() < end {
        match connection.get(PODS, accept).await? {
            (StatusCode::OK, bytes) => (lists.whole, lists.bytes) = (lists.whole + 1, lists.bytes + bytes),
            (StatusCode::TOO_MANY_REQUESTS, _) => {
                lists.refused += 1;
                sleep(RETRY_AFTER).await;
            }
            (status, _) => bail!("a list gave {status}"),
        }
    }
    Ok(lists)
}

/// The time of each request, of which there is at least one.
async fn time(user: &User, path: &str, is_over: impl Fn() -> bool) -> Result<Vec<Duration>> {
    let (mut connection, mut times) = (user.connect(false).await?, Vec::new());
    while times.is_empty() || !is_over() {
        let start = Instant::now();
        let (status, _) = connection.get(path, "*/*").await?;
        ensure!(status == StatusCode::OK, "{path} gave {status}");
        times.push(start.elapsed());
        sleep(PROBE_PAUSE).await;
    }
    Ok(times)
}

/// Prints the times, and returns their 99th percentile.
fn show(name: &str, mut times: Vec<Duration>) -> Duration {
    let [median, high, highest] = percentiles(&mut times, [50, 99, 100]);
    println!("{name:8} {} times: median {median:.1?}, 99th percentile {high:.1?}, longest {highest:.1?}", times.len());
    high
}
