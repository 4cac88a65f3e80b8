//! `coracle backup` and `coracle restore`.
//!
//! A running cluster hands out its backup over a Unix socket and not through the API, since it holds the keys. The
//! socket is an abstract one, which works on a full disk and is never left behind. But a pod on the host's network
//! can reach such a socket, as root too, so the command must first show a key from the data folder.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use coracle_admin::process::{self, Claim};
use coracle_server::{Backup, Home, Server, StoreLimits};
use rustix::process::{Pid, geteuid};
use subtle::ConstantTimeEq;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

use crate::{data_dir::DataDir, etcd_flags::EtcdFlags};

/// For a command that has stopped reading.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
const PROOF_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Args)]
pub struct BackupOptions {
    /// The file to write. Only an earlier backup is replaced
    file: PathBuf,
    #[command(flatten)]
    store: EtcdFlags,
}

#[derive(Debug, Args)]
pub struct RestoreOptions {
    /// What `coracle backup` has written
    file: PathBuf,
    /// Replace a cluster that is there already
    #[arg(long, alias = "yes")]
    force: bool,
    #[command(flatten)]
    store: EtcdFlags,
}

pub async fn make(data_dir: &DataDir, BackupOptions { file, store }: BackupOptions) -> Result<()> {
    let (folder, home, etcd) = (data_dir.path(), Home::new(data_dir.path()), store.config()?);
    let running = process::holder(folder)?;
    ensure!(home.has_cluster(), "there is no cluster in {}", folder.display());
    let bytes = match running {
        Some(server) => fetch(folder, server).await.context("cannot get a backup from the running cluster")?,
        None => {
            let _claim = Claim::take(folder)?;
            home.export(&home.open(etcd.as_ref(), StoreLimits::default()).await?, Vec::new()).await?
        }
    };
    let backup = Backup::parse(bytes).context("the cluster gave no whole backup; its log says why")?;
    home.save(&backup, &file).with_context(|| format!("cannot write {}", file.display()))?;
    let (count, revision) = (backup.object_count(), backup.revision());
    println!("{} holds {count} objects as of revision {revision}, and the cluster's keys.", file.display());
    println!("Keep it safe: whoever can read it controls the cluster.");
    Ok(())
}

pub async fn restore(data_dir: &DataDir, RestoreOptions { file, force, store }: RestoreOptions) -> Result<()> {
    let (folder, etcd) = (data_dir.path(), store.config()?);
    let read = || anyhow::Ok(Backup::parse(fs::read(&file)?)?);
    let backup = read().with_context(|| format!("cannot restore {}", file.display()))?;
    ensure!(
        process::holder(folder)?.is_none(),
        "the cluster is running; stop `coracle up`, which leaves its pods running, then restore and start it again"
    );
    let _claim = Claim::take(folder)?;
    let replaced = Home::new(folder).restore(&backup, etcd.as_ref(), force).await?;
    let flags = if etcd.is_some() { " and the same --etcd flags" } else { "" };
    println!("Restored {} objects and the keys. Start the cluster with `coracle up`{flags}.", backup.object_count());
    if let Some(replaced) = replaced {
        println!("The former store and keys are in {}; delete that once all is well.", replaced.display());
    }
    Ok(())
}

/// Listens at once, so that a backup can be asked for as soon as the cluster says that it is up.
pub fn offer(server: Arc<Server>, data_dir: &DataDir) -> impl Future<Output = Result<()>> + use<> {
    let listener = socket(data_dir.path()).and_then(|name| Ok(UnixListener::bind(name)?));
    let key_file = Home::new(data_dir.path()).key_file();
    async move {
        let warn = |error: &anyhow::Error| tracing::warn!("`coracle backup` will not work on this run: {error:#}");
        let Ok(listener) = listener.inspect_err(warn) else { return Ok(()) };
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    if let Err(error) = hand_out(&server, &key_file, stream).await {
                        tracing::warn!("a backup has failed: {error:#}");
                    }
                }
                Err(_) => sleep(ACCEPT_PAUSE).await,
            }
        }
    }
}

async fn hand_out(server: &Server, key_file: &Path, mut stream: UnixStream) -> Result<()> {
    let user = stream.peer_cred()?.uid();
    ensure!([0, geteuid().as_raw()].contains(&user), "user {user} does not own the cluster");
    let (key, mut shown) = (fs::read(key_file)?, Vec::new());
    timeout(PROOF_TIMEOUT, (&mut stream).take(key.len() as u64).read_to_end(&mut shown)).await??;
    ensure!(!key.is_empty() && bool::from(shown.ct_eq(&key)), "it was asked for without access to the data folder");
    let stream = stream.into_std()?;
    stream.set_nonblocking(false)?;
    stream.set_write_timeout(Some(SEND_TIMEOUT))?;
    Ok(server.export(stream).await?)
}

async fn fetch(folder: &Path, server: Pid) -> Result<Vec<u8>> {
    let connected = UnixStream::connect(socket(folder)?).await;
    let mut stream = connected.context("it is still starting, or runs in another network namespace")?;
    ensure!(stream.peer_cred()?.pid() == Some(server.as_raw_pid()), "another process answers in its place");
    stream.write_all(&fs::read(Home::new(folder).key_file())?).await?;
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await?;
    ensure!(!bytes.is_empty(), "it has refused; its log says why");
    Ok(bytes)
}

fn socket(folder: &Path) -> Result<String> {
    let folder = fs::metadata(folder)?;
    Ok(format!("\0coracle/backup/{}/{}", folder.dev(), folder.ino()))
}
