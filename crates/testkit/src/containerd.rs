//! The host's containerd, on a private machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::waiting::until;
use crate::{Daemon, NetworkNamespace, RootFs};

const PAUSE: &str = "example.test/pause:1";

/// Gives each pod a routed veth and an address from the range that the node tells containerd.
const NETWORK: &str = r#"{"cniVersion": "0.4.0", "name": "test", "plugins": [{"type": "ptp",
    "ipam": {"type": "host-local", "subnet": "{{.PodCIDR}}", "routes": [{"dst": "0.0.0.0/0"}]}}]}"#;

/// A containerd that serves CRI, with a pause image and the handlers `runc` and `other`.
pub struct Containerd {
    daemon: Daemon,
    folder: PathBuf,
    command: Box<dyn Fn(&str) -> Command + Send + Sync>,
}

impl Containerd {
    pub const SOCKET: &str = "/run/containerd/containerd.sock";

    /// Starts it on the caller's machine, with its settings and its log in the new folder `folder`.
    pub fn start(folder: &Path) -> Self {
        Self::start_with(folder, NETWORK, |program| Command::new(program))
    }

    /// The same where `command` runs programs. `network` is a template of a CNI configuration list.
    pub fn start_with(folder: &Path, network: &str, command: impl Fn(&str) -> Command + Send + Sync + 'static) -> Self {
        fs::create_dir(folder).expect("making containerd's folder");
        fs::write(folder.join("network"), network).expect("writing the network's template");
        fs::write(folder.join("config.toml"), settings(folder)).expect("writing containerd's settings");
        let mut containerd = command("containerd");
        containerd.arg("--config").arg(folder.join("config.toml"));
        let daemon = Daemon::start(containerd, &folder.join("log"));
        let this = Self { daemon, folder: folder.into(), command: Box::new(command) };
        this.until_up(1);
        this.import(&RootFs::with_programs(&["sleep"]), PAUSE, &["sleep", "infinity"]);
        this
    }

    /// Returns once CRI knows the image. `command` becomes its `Cmd`.
    pub fn import(&self, root: &RootFs, name: &str, command: &[&str]) {
        let archive = self.folder.join("image.tar");
        root.write_archive(&archive, name, command);
        self.ctr(&["images", "import", &archive.to_string_lossy()]);
        // CRI learns of it by an event, and then labels it.
        let is_known = |line: &str| line.starts_with(name) && line.contains("io.cri-containerd.image=managed");
        until("CRI knows the image", || self.ctr(&["images", "list"]).lines().any(is_known));
    }

    /// Runs containerd's own client on what CRI has made, and gives its output.
    pub fn ctr(&self, arguments: &[&str]) -> String {
        let output =
            (self.command)("ctr").args(["--namespace", "k8s.io"]).args(arguments).output().expect("running ctr");
        assert!(output.status.success(), "ctr {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// That of its only pod, if it runs on the caller's machine.
    pub fn pod_network(&self) -> NetworkNamespace {
        let all = fs::read_dir("/run/netns").expect("listing network namespaces").flatten();
        let mut paths = all.map(|entry| entry.path().to_string_lossy().into_owned());
        NetworkNamespace::open(&paths.find(|path| path.contains("/cni-")).expect("a pod's namespace"))
    }

    /// Its containers go on running.
    pub fn kill(&mut self) {
        self.daemon.kill();
    }

    pub fn restart(&mut self) {
        let starts = self.starts();
        self.daemon.restart();
        self.until_up(starts + 1);
    }

    /// CRI says this last.
    fn starts(&self) -> usize {
        self.daemon.output().matches("Start streaming server").count()
    }

    fn until_up(&self, starts: usize) {
        until("containerd is up", || self.starts() >= starts);
    }
}

/// The plugins that are left out would reach beyond the private machine, to `/opt` or the kernel's modules.
fn settings(folder: &Path) -> String {
    let (network, cni) = (folder.join("network"), folder.join("net.d"));
    format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
    "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
stats_collect_period = 1
cni = {{bin_dir = "/usr/lib/cni", conf_dir = {cni:?}, conf_template = {network:?}}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.other]
runtime_type = "io.containerd.runc.v2"
options = {{Root = "/run/other-runc"}}
"#
    )
}
