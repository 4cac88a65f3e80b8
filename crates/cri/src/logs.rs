//! The runtime writes a container's log, and leaves its rotation to the node.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use coracle_runtime::{ContainerId, LogConfig, Result};
use jiff::Timestamp;

use crate::client::{Client, REOPEN_LOG};
use crate::messages::Id;

/// A watch on the file would wake the node for every line.
const PERIOD: Duration = Duration::from_secs(10);

pub async fn keep_rotated(client: &Client, id: &ContainerId, log: &LogConfig) -> Infallible {
    loop {
        tokio::time::sleep(PERIOD).await;
        if let Err(error) = rotate(client, id, log).await {
            tracing::warn!(%error, "cannot rotate {}", log.path.display());
        }
    }
}

async fn rotate(client: &Client, id: &ContainerId, log: &LogConfig) -> Result<()> {
    let reopen = || client.call(&REOPEN_LOG, Id::of(id));
    // It is missing if the node ended in the middle of a rotation.
    let Ok(file) = fs::metadata(&log.path) else { return reopen().await };
    if file.len() < log.max_file_bytes {
        return Ok(());
    }
    let full = log.path.with_added_extension(Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string());
    fs::rename(&log.path, &full).context("cannot set it aside")?;
    if let Err(error) = reopen().await {
        // The container still writes to the old file.
        if !log.path.exists() {
            fs::rename(&full, &log.path).context("cannot put it back")?;
        }
        return Err(error);
    }
    let log = log.clone();
    crate::blocking(move || surplus(&log).iter().try_for_each(|path| crate::records::remove(path))).await
}

/// The oldest of the files that were set aside, as far as there are too many.
fn surplus(log: &LogConfig) -> Vec<PathBuf> {
    let beside = fs::read_dir(log.path.parent().unwrap_or(Path::new("/"))).into_iter().flatten().flatten();
    let mut full = Vec::from_iter(beside.map(|entry| entry.path()).filter(|path| path.with_extension("") == log.path));
    full.sort();
    full.truncate((full.len() + 1).saturating_sub(log.max_files as usize));
    full
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_oldest_files_of_the_same_run_are_surplus() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["1.log", "1.log.3", "1.log.1", "1.log.2", "0.log.0", "11.log.0"] {
            fs::write(folder.path().join(name), "").unwrap();
        }
        let log = LogConfig { path: folder.path().join("1.log"), max_files: 3, ..Default::default() };
        assert_eq!(surplus(&log), [folder.path().join("1.log.1")]);
    }
}
