//! A CSI driver on a real socket, with real mounts. It notes every call that comes out of order.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use coracle_grpc::{Code, Message, Method, Routes, Status};
use coracle_plugins::{Plugin, registration::CSI_PLUGIN};
use coracle_volumes::{csi_protocol::*, mounting};
use tokio::net::UnixListener;

pub const NAME: &str = "csi.example.test";
pub const REGISTRAR: &str = "/var/lib/kubelet/plugins_registry/example.sock";
const ENDPOINT: &str = "/run/csi.sock";
const VOLUMES: &str = "/var/lib/csi";

#[derive(Clone, Copy)]
pub enum Fault {
    Refuse(Code),
    /// Does the work, and then says that it has run out of time.
    TimeOut,
    /// Does the work, and never answers.
    Hang,
}

#[derive(Default)]
pub struct State {
    /// Each strikes the next call of its name.
    pub faults: BTreeMap<&'static str, Fault>,
    pub calls: Vec<&'static str>,
    pub stages: Vec<Stage>,
    pub publishes: Vec<Publish>,
    pub staged: BTreeSet<String>,
    pub published: BTreeSet<String>,
    pub bytes: i64,
    pub complaints: Vec<&'static str>,
}

impl State {
    fn expect(&mut self, holds: bool, complaint: &'static str) {
        self.complaints.extend((!holds).then_some(complaint));
    }

    fn stage(&mut self, request: Stage) {
        self.expect(Path::new(&request.staging_path).is_dir(), "no staging folder");
        bind(&volume(&request.volume_id), &request.staging_path, false);
        self.staged.insert(request.staging_path.clone());
        self.stages.push(request);
    }

    fn unstage(&mut self, request: VolumeAt) {
        self.expect(self.published.is_empty(), "unstaged while published");
        mounting::unmount(Path::new(&request.path)).expect("unmounting");
        self.staged.remove(&request.path);
    }

    fn publish(&mut self, request: Publish) {
        let is_inline = request.volume_id.starts_with("csi-");
        self.expect(is_inline != self.staged.contains(&request.staging_path), "published while not staged");
        self.expect(Path::new(&request.target_path).parent().is_some_and(Path::is_dir), "no folder for the target");
        let source = match request.volume_context.get("device") {
            Some(device) => device.into(),
            None if is_inline => volume(&request.volume_id),
            None => PathBuf::from(&request.staging_path),
        };
        bind(&source, &request.target_path, request.read_only);
        self.published.insert(request.target_path.clone());
        self.publishes.push(request);
    }

    fn unpublish(&mut self, request: VolumeAt) {
        mounting::unmount(Path::new(&request.path)).expect("unmounting");
        self.published.remove(&request.path);
    }

    fn expand(&mut self, request: Expand) {
        self.expect(self.published.contains(&request.path), "expanded while not published");
        self.bytes = request.range.unwrap_or_default().required_bytes;
    }
}

/// The folder that holds a volume's files.
pub fn volume(handle: &str) -> PathBuf {
    let folder = Path::new(VOLUMES).join(handle);
    fs::create_dir_all(&folder).expect("making a volume");
    folder
}

fn bind(source: &Path, target: &str, read_only: bool) {
    mounting::bind(source, Path::new(target), read_only, &[]).expect("mounting");
}

#[derive(Clone, Default)]
pub struct Driver(Arc<Mutex<State>>);

impl Driver {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no call has panicked")
    }

    /// Starts to serve, and offers itself to the node.
    pub fn register(&self) {
        let routes = self.route(Routes::default(), &PROBE, |_, ()| Readiness { ready: Some(true) });
        let routes = self.route(routes, &GET_INFO, |_, ()| {
            let segments = [("example.test/rack".into(), "7".into())].into();
            NodeInfo { node_id: "host-1".into(), max_volumes: 5, topology: Some(Topology { segments }) }
        });
        let routes = self.route(routes, &GET_CAPABILITIES, |_, ()| {
            let kinds = [capability::STAGE_UNSTAGE_VOLUME, capability::EXPAND_VOLUME, capability::GET_VOLUME_STATS];
            Capabilities { all: kinds.map(|kind| Capability { rpc: Some(Rpc { kind }) }).into() }
        });
        let routes = self.route(routes, &GET_STATS, |_, _| Usages {
            all: vec![Usage { available: 3, total: 4242, used: 1, unit: unit::BYTES }],
        });
        let routes = self.route(self.route(routes, &STAGE, State::stage), &UNSTAGE, State::unstage);
        let routes = self.route(self.route(routes, &PUBLISH, State::publish), &UNPUBLISH, State::unpublish);
        let routes = self.route(routes, &EXPAND, State::expand);
        tokio::spawn(routes.serve(UnixListener::bind(ENDPOINT).expect("the driver's socket")));

        let plugin = Plugin { name: NAME.into(), endpoint: ENDPOINT.into(), versions: vec!["1.0.0".into()] };
        fs::create_dir_all(Path::new(REGISTRAR).with_file_name("")).expect("the registry's folder");
        let registrar = UnixListener::bind(REGISTRAR).expect("the registrar's socket");
        tokio::spawn(plugin.registration_routes(CSI_PLUGIN, drop).serve(registrar));
    }

    fn route<Q: Message, R: Message>(
        &self,
        routes: Routes,
        method: &Method<Q, R>,
        work: fn(&mut State, Q) -> R,
    ) -> Routes {
        let (driver, name) = (self.clone(), method.name());
        routes.unary(method, move |request| {
            let mut state = driver.state();
            state.calls.push(name);
            let answer = match state.faults.remove(name) {
                Some(Fault::Refuse(code)) => Some(Err(Status::new(code, "injected"))),
                fault => match (work(&mut state, request), fault) {
                    (_, Some(Fault::Hang)) => None,
                    (_, Some(_)) => Some(Err(Status::deadline_exceeded("injected"))),
                    (answer, None) => Some(Ok(answer)),
                },
            };
            async move {
                match answer {
                    Some(answer) => answer,
                    None => std::future::pending().await,
                }
            }
        })
    }
}
