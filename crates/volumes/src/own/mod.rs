//! The types of volume that need no driver besides the node: `local` and `nfs`.

mod local;
mod nfs;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::process::Command;

pub(crate) use self::local::Local;
pub(crate) use self::nfs::Nfs;
use crate::{DriverError, DriverResult, Place, Stats, blocking, mounting};

pub(crate) const LOCAL: &str = "kubernetes.io/local-volume";
pub(crate) const NFS: &str = "kubernetes.io/nfs";
/// The attribute that has a local volume's path, or a share's `server:path`.
pub(crate) const SOURCE: &str = "source";

const PROGRAM_TIMEOUT: Duration = Duration::from_secs(600);

/// Does `work` with `path` off the runtime's threads.
async fn on_host<T: Send + 'static>(
    action: &str,
    path: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> DriverResult<T> {
    let own = path.to_owned();
    let result = blocking(move || work(&own)).await;
    result.map_err(|cause| DriverError::Failed(format!("cannot {action} {}: {cause}", path.display())))
}

async fn unmount(path: &Path) -> DriverResult<()> {
    on_host("unmount", path, mounting::unmount).await
}

async fn stats(at: &Place) -> DriverResult<Stats> {
    on_host("measure", &at.target, Stats::of_file_system).await
}

/// Runs a program of the host. `package` says where to get it.
async fn run(command: &mut Command, package: &str) -> DriverResult<Output> {
    let program = command.as_std().get_program().display().to_string();
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".into()));
    let running = command.env("PATH", path).stdin(Stdio::null()).kill_on_drop(true).output();
    match tokio::time::timeout(PROGRAM_TIMEOUT, running).await {
        Ok(Ok(output)) => Ok(output),
        Ok(Err(cause)) if cause.kind() == ErrorKind::NotFound => {
            Err(DriverError::Failed(format!("the node has no {program}: install {package}")))
        }
        Ok(Err(cause)) => Err(DriverError::Failed(format!("cannot run {program}: {cause}"))),
        Err(_) => Err(DriverError::Failed(format!("{program} did not end within {PROGRAM_TIMEOUT:?}"))),
    }
}

fn succeeded(output: Output) -> DriverResult<Output> {
    if output.status.success() {
        return Ok(output);
    }
    Err(DriverError::Failed(format!("{} ({})", String::from_utf8_lossy(&output.stderr).trim(), output.status)))
}
