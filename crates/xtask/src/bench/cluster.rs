//! The cluster under test: one that runs already, or a fresh one that ends with this value.

use std::{
    fs::{self, File},
    path::Path,
    process::{self, Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use coracle_pki::Kubeconfig;
use coracle_testkit::RootFs;
use http::StatusCode;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use tempfile::TempDir;
use tokio::time::sleep;

use super::{
    Options, Suite,
    meter::Meter,
    site::{PATIENCE, WORKLOAD},
};
use crate::{connection::User, processes};

const PROBE_PAUSE: Duration = Duration::from_millis(2);
const ETCD_URL: &str = "http://127.0.0.1:2379";
const QUOTED_BYTES: usize = 2000;

pub struct Cluster {
    pub user: User,
    pub meter: Meter,
    /// Known if it was started here.
    pub start: Option<Start>,
}

pub struct Start {
    pub began: Instant,
    pub until_ready: Duration,
    _launch: Launch,
}

/// The programs of a fresh cluster, and their folder.
struct Launch {
    children: Vec<Child>,
    folder: TempDir,
}

impl Cluster {
    pub async fn open(options: &Options, suite: Suite) -> Result<Self> {
        if let Some(file) = &options.kubeconfig {
            let meter =
                if options.processes.is_empty() { Meter::Metrics } else { Meter::Named(options.processes.clone()) };
            return Ok(Self { user: User::of(&Kubeconfig::read(file)?)?, meter, start: None });
        }
        // Helpers that leave their parents stay among this program's descendants.
        set_child_subreaper(Some(getpid()))?;
        let mut launch = Launch { children: Vec::new(), folder: TempDir::new()? };
        let began = match (&options.program, &options.script) {
            (Some(program), _) => launch.coracle(program, options, suite)?,
            (_, script) => launch.script(script.as_deref().context("nothing starts a cluster")?, suite)?,
        };
        let user = launch.until_ready().await?;
        let start = Start { began, until_ready: began.elapsed(), _launch: launch };
        Ok(Self { user, meter: Meter::Descendants, start: Some(start) })
    }
}

impl Launch {
    fn coracle(&mut self, program: &Path, options: &Options, suite: Suite) -> Result<Instant> {
        let [data, etcd_data, archive] = ["data", "etcd", "image.tar"].map(|name| self.folder.path().join(name));
        let coracle = || {
            let mut command = Command::new(program);
            command.arg("--data-dir").arg(&data);
            command
        };
        let mut up = coracle();
        up.args(["up", "--port=0"]);
        match suite {
            Suite::Api => _ = up.arg("--without=node,scheduler,controllers"),
            Suite::Control => _ = up.arg("--without=node"),
            Suite::Node => RootFs::with_programs(&WORKLOAD[..1]).write_archive(&archive, &options.image, &WORKLOAD),
        }
        let began = Instant::now();
        if let Some(etcd) = &options.etcd {
            // A lone member otherwise waits a second before it elects itself.
            let timing = ["--heartbeat-interval=20", "--election-timeout=100"];
            self.spawn(Command::new(etcd).args(timing).arg("--data-dir").arg(etcd_data))?;
            up.args(["--etcd", ETCD_URL]);
        }
        // It takes the place of a pull, so it is timed too.
        if suite == Suite::Node {
            let import = coracle().args(["image", "import"]).arg(archive).stdout(Stdio::null()).status();
            ensure!(import.with_context(|| format!("cannot run {}", program.display()))?.success(), "no image");
        }
        self.spawn(&mut up).map(|()| began)
    }

    fn script(&mut self, script: &Path, suite: Suite) -> Result<Instant> {
        let parts = match suite {
            Suite::Api => "api",
            Suite::Control => "control",
            Suite::Node => "full",
        };
        let began = Instant::now();
        self.spawn(Command::new(script).arg(self.folder.path().join("data")).arg(parts)).map(|()| began)
    }

    fn spawn(&mut self, command: &mut Command) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"))?;
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        self.children.push(child.with_context(|| format!("cannot run {}", command.get_program().display()))?);
        Ok(())
    }

    async fn until_ready(&mut self) -> Result<User> {
        let (kubeconfig, began) = (self.folder.path().join("data/kubeconfig"), Instant::now());
        let probe = async || {
            let user = User::of(&Kubeconfig::read(&kubeconfig)?)?;
            let (status, _) = user.connect(false).await?.get("/readyz", "*/*").await?;
            ensure!(status == StatusCode::OK, "/readyz gave {status}");
            Ok(user)
        };
        loop {
            let has_ended = self.children.iter_mut().any(|child| !matches!(child.try_wait(), Ok(None)));
            match probe().await {
                Ok(user) => return Ok(user),
                Err(error) if has_ended || began.elapsed() > PATIENCE => {
                    let log = fs::read_to_string(self.folder.path().join("log"))?;
                    let end = &log[log.floor_char_boundary(log.len().saturating_sub(QUOTED_BYTES))..];
                    bail!("the cluster did not start: {error:#}\n{end}");
                }
                // The pauses grow, so that the probes take little from a slow start.
                Err(_) => sleep(PROBE_PAUSE.max(began.elapsed() / 100)).await,
            }
        }
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        for child in self.children.iter_mut().rev() {
            if matches!(child.try_wait(), Ok(None)) {
                _ = kill_process(Pid::from_child(child), Signal::TERM);
                _ = child.wait();
            }
        }
        // Pods outlive their cluster.
        loop {
            let rest = processes::descendants(process::id()).unwrap_or_default();
            rest.iter().filter_map(|&id| Pid::from_raw(id as i32)).for_each(|id| _ = kill_process(id, Signal::KILL));
            if wait(WaitOptions::empty()).is_err() {
                return;
            }
        }
    }
}
