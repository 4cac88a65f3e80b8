//! Runs the end-to-end tests of controllers and scheduler with upstream's programs on one side and ours on the other.

use std::{
    env,
    path::{self, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

const PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

#[derive(Args)]
pub struct Options {
    /// The folder of etcd and of kube-apiserver, kube-controller-manager and kube-scheduler 1.34 [default: the PATH]
    #[arg(long, env = "CORACLE_UPSTREAM", value_name = "DIR")]
    upstream: Option<PathBuf>,
    /// Which side upstream plays
    #[arg(long, value_delimiter = ',', default_value = "server,controllers")]
    side: Vec<Side>,
    /// Run only the tests whose name has this in it
    #[arg(default_value = "controllers::")]
    filter: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Side {
    Server,
    Controllers,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = options.upstream.as_ref().map(path::absolute).transpose()?.unwrap_or_default();
    for program in PROGRAMS {
        let asked = Command::new(folder.join(program)).arg("--version").output();
        let asked = asked
            .with_context(|| format!("cannot run {program}; put it on the PATH or name its folder with --upstream"))?;
        let version = String::from_utf8_lossy(&asked.stdout);
        ensure!(program == "etcd" || version.contains("v1.34."), "{program} is {}, not 1.34", version.trim());
    }
    for side in &options.side {
        let (side, pairing) = match side {
            Side::Server => ("server", "Our controllers and scheduler against upstream's API server"),
            Side::Controllers => ("controllers", "Upstream's controllers and scheduler against our API server"),
        };
        println!("{pairing}");
        let mut tests = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        // The whole workspace, since one package alone has other features and would be built again.
        tests.args(["test", "--workspace", "--test=it", "--", "--test-threads=4", &options.filter]);
        // Build scripts watch what `cargo run` has set for this program, and would have everything built again.
        for (name, _) in env::vars_os() {
            if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
                tests.env_remove(name);
            }
        }
        tests.env("CORACLE_INTEROP", side).env("CORACLE_UPSTREAM", &folder).stdout(Stdio::inherit());
        let ended = tests.output().context("cannot run cargo")?;
        let remarks = String::from_utf8_lossy(&ended.stderr);
        ensure!(ended.status.success() && !remarks.contains("was left out"), "{pairing}: not passed\n{remarks}");
    }
    Ok(())
}
