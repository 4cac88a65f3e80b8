//! How CSI and DRA drivers join a node: each puts a socket in one folder, is asked there what it is, and is told
//! whether it was accepted. Removing the socket withdraws it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coracle_grpc::{Channel, Method, Routes};
use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::FolderWatch;

pub const CSI_PLUGIN: &str = "CSIPlugin";
pub const DRA_PLUGIN: &str = "DRAPlugin";
pub const DEVICE_PLUGIN: &str = "DevicePlugin";

const GET_INFO: Method<(), Info> = Method::new("/pluginregistration.Registration/GetInfo");
const NOTIFY: Method<Verdict, ()> = Method::new("/pluginregistration.Registration/NotifyRegistrationStatus");

const TIMEOUT: Duration = Duration::from_secs(5);
const AFTER_FAILURE: Duration = Duration::from_secs(1);
/// A socket appears a moment before its plugin listens on it, so the first retry comes soon.
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(120);

#[derive(Clone, prost::Message)]
struct Info {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "3")]
    endpoint: String,
    #[prost(string, repeated, tag = "4")]
    versions: Vec<String>,
}

#[derive(Clone, prost::Message)]
struct Verdict {
    #[prost(bool, tag = "1")]
    registered: bool,
    #[prost(string, tag = "2")]
    error: String,
}

/// What a plugin says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plugin {
    pub name: String,
    /// The socket of its own service.
    pub endpoint: PathBuf,
    pub versions: Vec<String>,
}

impl Plugin {
    /// The plugin's side of the protocol. `told` hears each verdict.
    pub fn registration_routes(
        &self,
        kind: &str,
        told: impl Fn(Result<(), String>) + Clone + Send + Sync + 'static,
    ) -> Routes {
        let (name, endpoint) = (self.name.clone(), self.endpoint.display().to_string());
        let info = Info { kind: kind.into(), name, endpoint, versions: self.versions.clone() };
        Routes::default().unary(&GET_INFO, move |()| std::future::ready(Ok(info.clone()))).unary(
            &NOTIFY,
            move |verdict: Verdict| {
                told(if verdict.registered { Ok(()) } else { Err(verdict.error) });
                std::future::ready(Ok(()))
            },
        )
    }
}

/// Takes the plugins of one kind. The calls for one socket never overlap, even when it is replaced. Two sockets may
/// name the same plugin, as during a rolling update.
#[async_trait]
pub trait Handler: Send + Sync {
    /// An error is passed on to the plugin, and the plugin is offered again after a growing pause.
    async fn register(&self, plugin: &Plugin) -> Result<(), String>;

    /// Called once for each accepted plugin, when its socket has gone. Not called when the node stops.
    async fn deregister(&self, plugin: &Plugin);
}

/// The handlers of a node, by the kind of plugin.
#[derive(Default)]
pub struct Registry(HashMap<&'static str, Arc<dyn Handler>>);

/// Tells a socket from a later one at the same path. Inode numbers alone are used again at once.
#[derive(PartialEq, Eq)]
struct Identity {
    inode: u64,
    modified: (i64, i64),
}

struct Attended {
    identity: Identity,
    _until_withdrawn: DropGuard,
}

impl Registry {
    pub fn with(mut self, kind: &'static str, handler: Arc<dyn Handler>) -> Self {
        self.0.insert(kind, handler);
        self
    }

    /// Follows `plugins_registry` in the kubelet's folder. Fails only if that cannot be made or watched at first.
    pub async fn run(self, kubelet_folder: &Path) -> io::Result<Infallible> {
        let (registry, folder) = (Arc::new(self), kubelet_folder.join("plugins_registry"));
        // Drivers mount this one with the type `Directory`, so it has to be there.
        make_folder(&kubelet_folder.join("plugins"))?;
        make_folder(&folder)?;
        let mut watch = FolderWatch::new()?;
        let mut attended = HashMap::<PathBuf, Option<Attended>>::new();
        let mut tasks = JoinSet::new();
        loop {
            let mut sockets = HashMap::new();
            // It fails while the process is out of descriptors, which passes.
            if let Err(error) = make_folder(&folder).and_then(|()| find_sockets(&folder, &watch, &mut sockets)) {
                tracing::warn!(%error, "cannot look for plugins");
                tokio::time::sleep(AFTER_FAILURE).await;
                continue;
            }
            // A withdrawn socket keeps its empty entry until its task has ended, which holds back a successor.
            for (path, entry) in &mut attended {
                entry.take_if(|known| sockets.get(path) != Some(&known.identity));
            }
            for (path, identity) in sockets {
                attended.entry(path.clone()).or_insert_with(|| {
                    let withdrawn = CancellationToken::new();
                    let attending = AssertUnwindSafe(registry.clone().attend(path.clone(), withdrawn.clone()));
                    tasks.spawn(async move {
                        if attending.catch_unwind().await.is_err() {
                            tokio::time::sleep(AFTER_FAILURE).await;
                        }
                        path
                    });
                    Some(Attended { identity, _until_withdrawn: withdrawn.drop_guard() })
                });
            }
            tokio::select! {
                changed = watch.changed() => changed?,
                Some(ended) = tasks.join_next() => drop(attended.remove(&ended?)),
            }
        }
    }

    async fn attend(self: Arc<Self>, socket: PathBuf, withdrawn: CancellationToken) {
        let mut pause = FIRST_RETRY;
        while !withdrawn.is_cancelled() {
            match self.admit(&socket).await {
                Ok((handler, plugin)) => {
                    tracing::info!(plugin = plugin.name, "registered a plugin");
                    withdrawn.cancelled().await;
                    handler.deregister(&plugin).await;
                }
                Err(error) => {
                    if pause > Duration::from_secs(1) {
                        tracing::warn!(socket = %socket.display(), error, "cannot register a plugin");
                    }
                    withdrawn.run_until_cancelled(tokio::time::sleep(pause)).await;
                    pause = LONGEST_RETRY.min(pause * 2);
                }
            }
        }
    }

    async fn admit(&self, socket: &Path) -> Result<(&dyn Handler, Plugin), String> {
        let channel = Channel::unix(socket);
        let info = channel.call(&GET_INFO, (), TIMEOUT).await.map_err(|status| status.message().to_owned())?;
        let endpoint = if info.endpoint.is_empty() { socket.into() } else { info.endpoint.into() };
        let plugin = Plugin { name: info.name, endpoint, versions: info.versions };
        let accepted = match self.0.get(info.kind.as_str()) {
            Some(handler) => handler.register(&plugin).await.map(|()| handler.as_ref()),
            None => Err(format!("no handler registered for plugin type: {}", info.kind)),
        };
        let error = accepted.as_ref().err().cloned().unwrap_or_default();
        let told = channel.call(&NOTIFY, Verdict { registered: accepted.is_ok(), error }, TIMEOUT).await;
        let handler = accepted?;
        if let Err(status) = told {
            handler.deregister(&plugin).await;
            return Err(format!("cannot tell the plugin that it is registered: {}", status.message()));
        }
        Ok((handler, plugin))
    }
}

pub(crate) fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(folder)
}

/// Watches each folder before it reads it, so that no change falls between the two.
fn find_sockets(folder: &Path, watch: &FolderWatch, found: &mut HashMap<PathBuf, Identity>) -> io::Result<()> {
    let entries = match watch.add(folder).and_then(|()| fs::read_dir(folder)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if let Err(error) = find_sockets(&entry.path(), watch, found) {
                tracing::warn!(folder = %entry.path().display(), %error, "cannot look for plugins");
            }
        } else if let Ok(file) = fs::metadata(entry.path())
            && file.file_type().is_socket()
        {
            found.insert(entry.path(), Identity { inode: file.ino(), modified: (file.mtime(), file.mtime_nsec()) });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::net::UnixListener;
    use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

    use super::*;

    struct Recorder(UnboundedSender<String>);

    #[async_trait]
    impl Handler for Recorder {
        async fn register(&self, plugin: &Plugin) -> Result<(), String> {
            if plugin.name == "bad" {
                return Err("too old".into());
            }
            self.0.send(format!("+{}", plugin.name)).map_err(|error| error.to_string())
        }

        async fn deregister(&self, plugin: &Plugin) {
            self.0.send(format!("-{}", plugin.name)).unwrap();
        }
    }

    fn start(kubelet_folder: &Path) -> UnboundedReceiver<String> {
        let (calls, heard) = unbounded_channel();
        let (registry, folder) =
            (Registry::default().with(CSI_PLUGIN, Arc::new(Recorder(calls))), kubelet_folder.to_owned());
        tokio::spawn(async move { registry.run(&folder).await });
        heard
    }

    fn offer(socket: &Path, kind: &str, name: &str) -> UnboundedReceiver<Result<(), String>> {
        let (verdicts, heard) = unbounded_channel();
        let plugin = Plugin { name: name.into(), endpoint: PathBuf::new(), versions: vec![] };
        let routes = plugin.registration_routes(kind, move |verdict| drop(verdicts.send(verdict)));
        make_folder(socket.parent().unwrap()).unwrap();
        tokio::spawn(routes.serve(UnixListener::bind(socket).unwrap()));
        heard
    }

    #[tokio::test]
    async fn a_replaced_socket_is_withdrawn_before_its_successor_is_registered() {
        let folder = tempfile::tempdir().unwrap();
        let (socket, next) = (folder.path().join("plugins_registry/deep/a.sock"), folder.path().join("next.sock"));
        let mut verdicts = offer(&socket, CSI_PLUGIN, "old");
        let mut calls = start(folder.path());
        assert_eq!((calls.recv().await.unwrap(), verdicts.recv().await.unwrap()), ("+old".into(), Ok(())));

        let mut verdicts = offer(&next, CSI_PLUGIN, "new");
        fs::rename(&next, &socket).unwrap();
        assert_eq!([calls.recv().await.unwrap(), calls.recv().await.unwrap()], ["-old", "+new"]);
        assert_eq!(verdicts.recv().await.unwrap(), Ok(()));
        fs::remove_file(&socket).unwrap();
        assert_eq!(calls.recv().await.unwrap(), "-new");
    }

    #[tokio::test]
    async fn a_refused_plugin_is_told_why_and_offered_again() {
        let folder = tempfile::tempdir().unwrap();
        let _calls = start(folder.path());
        let mut bad = offer(&folder.path().join("plugins_registry/a.sock"), CSI_PLUGIN, "bad");
        let mut unknown = offer(&folder.path().join("plugins_registry/b.sock"), "Toaster", "b");
        for _ in 0..2 {
            assert_eq!(bad.recv().await.unwrap(), Err("too old".into()));
        }
        assert!(unknown.recv().await.unwrap().unwrap_err().contains("Toaster"));
    }
}
