//! A `coracle up` on a scratch folder.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use coracle_pki::{Identity, Keys, Kubeconfig};
use tempfile::TempDir;

use crate::{connection::User, processes};

pub struct Server {
    process: Child,
    folder: TempDir,
}

impl Server {
    pub fn start(program: &Path) -> Result<Self> {
        Self::without(program, "node,scheduler,controllers")
    }

    pub fn without(program: &Path, parts: &str) -> Result<Self> {
        Self::up(program, &[format!("--without={parts}")])
    }

    /// Returns once the program has said that it is up.
    pub fn up(program: &Path, flags: &[String]) -> Result<Self> {
        let folder = TempDir::new()?;
        let mut server = Self { process: spawn(program, flags, folder.path())?, folder };
        server.await_welcome().map(|()| server)
    }

    /// Kills the program and starts it on the same data, at another port. Says when it was started.
    pub fn restart(&mut self, program: &Path, flags: &[String]) -> Result<Instant> {
        self.process.kill()?;
        self.process.wait()?;
        let start = Instant::now();
        self.process = spawn(program, flags, self.folder.path())?;
        self.await_welcome().map(|()| start)
    }

    fn await_welcome(&mut self) -> Result<()> {
        let output = BufReader::new(self.process.stdout.as_mut().context("its output is not piped")?);
        output.lines().map_while(Result::ok).find(|line| line.contains("is up")).context("the server did not start")?;
        Ok(())
    }

    pub fn cpu(&self) -> Duration {
        processes::cpu_time(&[self.id()])
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn data_dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn user(&self, name: &str, groups: &[&str]) -> Result<User> {
        let authority = Keys::open(&self.folder.path().join("keys"))?.authority;
        let credential = authority.issue_client(&Identity::new(name, groups))?;
        let url = Kubeconfig::read(&self.folder.path().join("kubeconfig"))?.server;
        User::of(&Kubeconfig::new(url, authority.certificate_pem(), credential))
    }

    /// The most memory that has been resident since the last call, in MiB.
    pub fn peak_memory(&self) -> Result<f64> {
        const RESET_PEAK: &str = "5";
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        fs::write(format!("/proc/{}/clear_refs", self.process.id()), RESET_PEAK)?;
        Ok(peak.context("the server has ended")?.trim().parse::<f64>()? / 1024.0)
    }
}

fn spawn(program: &Path, flags: &[String], data_dir: &Path) -> Result<Child> {
    let mut command = Command::new(program);
    command.args(["up", "--port=0", "--data-dir"]).arg(data_dir).args(flags).stdout(Stdio::piped());
    command.spawn().with_context(|| format!("cannot run {}", program.display()))
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
