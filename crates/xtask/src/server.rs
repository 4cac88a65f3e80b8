//! A `coracle up` on a scratch folder.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use coracle_pki::{Identity, Keys, Kubeconfig, tls};
use tempfile::TempDir;

use crate::connection::User;

pub struct Server {
    process: Child,
    folder: TempDir,
}

impl Server {
    pub fn start(program: &Path) -> Result<Self> {
        Self::without(program, "node,scheduler,controllers")
    }

    /// Returns once the program has said that it is up.
    pub fn without(program: &Path, parts: &str) -> Result<Self> {
        let (folder, mut command) = (TempDir::new()?, Command::new(program));
        command.args(["up", "--port=0", "--without", parts, "--data-dir"]).arg(folder.path());
        let process = command.stdout(Stdio::piped()).spawn();
        let mut server =
            Self { process: process.with_context(|| format!("cannot run {}", program.display()))?, folder };
        let output = BufReader::new(server.process.stdout.as_mut().context("its output is not piped")?);
        output.lines().map_while(Result::ok).find(|line| line.contains("is up")).context("the server did not start")?;
        Ok(server)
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
        let address = url.trim_start_matches("https://").parse()?;
        Ok(User { address, tls: tls::client_config(authority.certificate_pem(), Some(&credential))? })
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

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
