//! A server with controllers and perhaps a scheduler. `cargo xtask interop` has upstream's programs play one side.

use std::env;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use coracle_client::{Client, Informers};
use coracle_pki::{Identity, Keys, Kubeconfig};
use coracle_testkit::Machine;
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::cluster::{Cluster, SERVER_ONLY, eventually};

/// Which side is upstream's: `server` or `controllers`.
const SIDE: &str = "CORACLE_INTEROP";
/// The folder of upstream's programs, if they are not on the PATH.
const PROGRAMS: &str = "CORACLE_UPSTREAM";
const CONTROLLERS: &str = "system:kube-controller-manager";
const SCHEDULER: &str = "system:kube-scheduler";

pub struct ControlPlane {
    sides: Sides,
    has_scheduler: bool,
}

enum Sides {
    Ours(Cluster),
    UpstreamControllers { controllers: Vec<Guest>, site: Site, _server: Cluster },
    UpstreamServer { _controllers: Tasks, site: Site, _server: [Guest; 2] },
}

impl ControlPlane {
    pub async fn start(has_scheduler: bool) -> Self {
        let side = env::var(SIDE).ok();
        assert!(
            side.is_none() || geteuid().is_root(),
            "upstream's programs run only on a private machine, which needs root"
        );
        let sides = match side.as_deref() {
            None => Sides::Ours(Cluster::start(&["--without", if has_scheduler { "node" } else { "node,scheduler" }])),
            Some("controllers") => {
                let server = Cluster::start(SERVER_ONLY);
                let site = Site::new(Some(server.data_dir().join("keys")), server.kubeconfig().server);
                Sides::UpstreamControllers {
                    controllers: site.upstream_controllers(has_scheduler, ""),
                    site,
                    _server: server,
                }
            }
            Some("server") => {
                let site = Site::new(None, "https://127.0.0.1:6443".into());
                let server = site.upstream_server(Machine::ADDRESS, "").await;
                Sides::UpstreamServer { _controllers: site.our_controllers(has_scheduler), site, _server: server }
            }
            Some(other) => panic!("{SIDE} is {other:?}"),
        };
        Self { sides, has_scheduler }
    }

    pub fn client(&self) -> Client {
        match &self.sides {
            Sides::Ours(cluster) => cluster.client(),
            Sides::UpstreamControllers { site, .. } | Sides::UpstreamServer { site, .. } => {
                site.client(&administrator())
            }
        }
    }

    /// Ends the controllers without warning, and starts them again. Earlier clients may be of no use afterwards.
    pub fn crash(&mut self) {
        match &mut self.sides {
            Sides::Ours(cluster) => {
                cluster.stop(Signal::KILL);
                cluster.restart();
            }
            Sides::UpstreamControllers { controllers, site, .. } => {
                controllers.clear();
                *controllers = site.upstream_controllers(self.has_scheduler, "");
            }
            Sides::UpstreamServer { _controllers: controllers, site, .. } => {
                *controllers = Tasks(None);
                *controllers = site.our_controllers(self.has_scheduler);
            }
        }
    }
}

/// All of upstream's control plane, with the flags by which kubeadm lets machines join.
pub struct UpstreamControlPlane {
    _programs: Vec<Guest>,
    site: Site,
}

impl UpstreamControlPlane {
    pub async fn start(address: Ipv4Addr) -> Self {
        let site = Site::new(None, "https://127.0.0.1:6443".into());
        let identity = site.keys().authority.issue_client(&administrator()).expect("a certificate");
        let file = site.folder.path().join("to-nodes.pem");
        fs::write(file, identity.certificate_pem + &identity.key_pem).expect("a scratch file");
        let flags = "--enable-bootstrap-token-auth --enable-admission-plugins=NodeRestriction \
                     --kubelet-client-certificate=to-nodes.pem --kubelet-client-key=to-nodes.pem \
                     --kubelet-preferred-address-types=InternalIP";
        let mut programs = Vec::from(site.upstream_server(address, flags).await);
        let flags = "--cluster-signing-cert-file=KEYS/ca.crt --cluster-signing-key-file=KEYS/ca.key \
                     --allocate-node-cidrs --cluster-cidr=10.244.0.0/16";
        programs.extend(site.upstream_controllers(true, flags));
        Self { _programs: programs, site }
    }

    /// An administrator's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.site.folder.path().join("admin")
    }
}

fn administrator() -> Identity {
    Identity::new("admin", &["system:masters"])
}

/// Where the server is, and the files that upstream's programs need.
struct Site {
    url: String,
    keys: PathBuf,
    folder: TempDir,
}

impl Site {
    fn new(keys: Option<PathBuf>, url: String) -> Self {
        let folder = TempDir::new().expect("a scratch folder");
        Self { url, keys: keys.unwrap_or_else(|| folder.path().join("keys")), folder }
    }

    fn keys(&self) -> Keys {
        Keys::open(&self.keys).expect("the keys")
    }

    fn kubeconfig(&self, identity: &Identity) -> Kubeconfig {
        let authority = self.keys().authority;
        Kubeconfig::new(
            &self.url,
            authority.certificate_pem(),
            authority.issue_client(identity).expect("a certificate"),
        )
    }

    fn client(&self, identity: &Identity) -> Client {
        Client::https(&self.kubeconfig(identity)).expect("a usable kubeconfig")
    }

    /// Each controller acts under its own role, as it does inside `coracle up`.
    fn our_controllers(&self, has_scheduler: bool) -> Tasks {
        let runtime = Runtime::new().expect("a runtime");
        let (keys, url) = (self.keys(), self.url.clone());
        runtime.spawn(async move {
            let client = |identity| {
                let credential = keys.authority.issue_client(&identity).expect("a certificate");
                Client::https(&Kubeconfig::new(&url, keys.authority.certificate_pem(), credential)).expect("a client")
            };
            let client_for = |name: &str| client(Identity::service_account("kube-system", name));
            let informers = Informers::new(client(Identity::new(CONTROLLERS, &[])));
            coracle_controllers::run(&client_for, &informers, &keys, Default::default(), CancellationToken::new())
                .await;
        });
        if has_scheduler {
            let kubeconfig = self.kubeconfig(&Identity::new(SCHEDULER, &[]));
            runtime.spawn(async move {
                let client = Client::https(&kubeconfig).expect("a client");
                coracle_scheduler::run(
                    Default::default(),
                    client.clone(),
                    &Informers::new(client),
                    CancellationToken::new(),
                )
                .await;
            });
        }
        Tasks(Some(runtime))
    }

    fn upstream_controllers(&self, has_scheduler: bool, more_flags: &str) -> Vec<Guest> {
        let start = |program: &str, user, flags: &str| {
            self.kubeconfig(&Identity::new(user, &[])).write(&self.folder.path().join(program)).expect("a kubeconfig");
            self.guest(
                program,
                &format!("--kubeconfig={program} --leader-elect=false --secure-port=0 --kube-api-qps=1000 {flags}"),
            )
        };
        let flags = "--use-service-account-credentials --root-ca-file=KEYS/ca.crt \
                     --service-account-private-key-file=KEYS/sa.key --flex-volume-plugin-dir=plugins";
        let controllers = start("kube-controller-manager", CONTROLLERS, &format!("{flags} {more_flags}"));
        [controllers].into_iter().chain(has_scheduler.then(|| start("kube-scheduler", SCHEDULER, ""))).collect()
    }

    async fn upstream_server(&self, address: Ipv4Addr, more_flags: &str) -> [Guest; 2] {
        let addresses = [Ipv4Addr::LOCALHOST.into(), address.into()];
        let serving = self.keys().authority.issue_server("kube-apiserver", &[], &addresses).expect("a certificate");
        // Upstream cannot take a public key from a file in our format, but it can from a certificate.
        fs::copy(self.keys.join("ca.key"), self.keys.join("sa.key")).expect("a scratch file");
        let folder = self.folder.path();
        fs::write(folder.join("serving.pem"), serving.certificate_pem + &serving.key_pem).expect("a scratch file");
        let etcd =
            self.guest("etcd", "--data-dir=data --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=50");
        let listens = async || tokio::net::TcpStream::connect("127.0.0.1:2379").await.ok();
        eventually("etcd listens", listens).await;
        let flags = format!(
            "--etcd-servers=http://127.0.0.1:2379 --advertise-address={address} --service-cluster-ip-range=10.96.0.0/16 \
             --tls-cert-file=serving.pem --tls-private-key-file=serving.pem --client-ca-file=KEYS/ca.crt \
             --service-account-key-file=KEYS/ca.crt --service-account-signing-key-file=KEYS/sa.key \
             --service-account-issuer=https://kubernetes.default.svc.cluster.local --authorization-mode=Node,RBAC \
             {more_flags}"
        );
        let server = self.guest("kube-apiserver", &flags);
        self.until_ready(&folder.join("admin")).await;
        [server, etcd]
    }

    async fn until_ready(&self, file: &Path) {
        self.kubeconfig(&administrator()).write(file).expect("a kubeconfig");
        let file = kube::config::Kubeconfig::read_from(file).expect("a kubeconfig");
        let config =
            kube::Config::from_custom_kubeconfig(file, &Default::default()).await.expect("a usable kubeconfig");
        let client = kube::Client::try_from(config).expect("a client");
        let ask = async || client.request_text(http::Request::get("/readyz").body(Vec::new()).ok()?).await.ok();
        eventually("upstream's server is ready", ask).await;
    }

    /// `KEYS` in a flag stands for the folder of the keys.
    fn guest(&self, program: &str, flags: &str) -> Guest {
        let log = self.folder.path().join(format!("{program}.log"));
        let mut command = Command::new(PathBuf::from(env::var_os(PROGRAMS).unwrap_or_default()).join(program));
        command.args(flags.split_whitespace().map(|flag| flag.replace("KEYS", &self.keys.to_string_lossy())));
        command.current_dir(self.folder.path()).stderr(File::create(&log).expect("a scratch file"));
        let process = command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        Guest { process, log: File::open(log).expect("the log") }
    }
}

/// One of upstream's programs. A test that fails shows the end of its log.
struct Guest {
    process: Child,
    log: File,
}

impl Drop for Guest {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
        if std::thread::panicking() {
            let log = std::io::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}

struct Tasks(Option<Runtime>);

impl Drop for Tasks {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
