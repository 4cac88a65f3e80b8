//! A containerd with one sandbox.

use std::path::PathBuf;

use coracle_cri::Cri;
use coracle_runtime::{ContainerConfig, ContainerId, CriSandbox, Exit, LogConfig, Runtime, SandboxConfig, SandboxId};
pub use coracle_testkit::eventually;
use coracle_testkit::{Containerd, RootFs, in_suite, isolated};

pub const IMAGE: &str = "example.test/shell:1";
const LOGS: &str = "/var/log/pod";

pub struct Bench {
    pub containerd: Containerd,
    pub cri: Cri,
    pub sandbox: SandboxId,
}

pub fn on_containerd(test: impl AsyncFnOnce(Bench)) {
    if !in_suite("containerd") {
        return;
    }
    isolated(|machine| {
        let containerd = Containerd::start(&machine.scratch().join("containerd"));
        containerd.import(&RootFs::with_programs(&["sh", "cat", "sleep", "stty"]), IMAGE, &["sh"]);
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(async {
            let cri = open().await;
            cri.set_pod_ranges("10.244.0.0/24".into()).await.expect("containerd takes the range");
            let sandbox = eventually("the network is ready", async || cri.run_sandbox(sandbox()).await.ok()).await;
            test(Bench { containerd, cri, sandbox }).await;
        });
    });
}

pub async fn open() -> Cri {
    Cri::open(Containerd::SOCKET.as_ref(), "/var/lib/cri".as_ref()).await.expect("containerd answers")
}

fn sandbox() -> SandboxConfig {
    let [namespace, name, uid, hostname] = ["default", "pod", "1234", "pod"].map(String::from);
    let cri = Some(Box::new(CriSandbox { log_folder: LOGS.into(), ..Default::default() }));
    SandboxConfig { namespace, name, uid, hostname, cgroup: "kubepods/pod1234".into(), cri, ..Default::default() }
}

pub fn shell(script: &str) -> Vec<String> {
    ["sh", "-c", script].map(String::from).into()
}

pub fn container(name: &str, script: &str) -> ContainerConfig {
    let log = LogConfig { path: PathBuf::from(format!("{LOGS}/{name}/0.log")), ..Default::default() };
    ContainerConfig { name: name.into(), image_id: IMAGE.into(), command: shell(script), log, ..Default::default() }
}

impl Bench {
    pub async fn run(&self, config: ContainerConfig) -> ContainerId {
        self.cri.run_container(&self.sandbox, config).await.expect("the container starts")
    }

    pub async fn exit_of(&self, id: &ContainerId) -> Exit {
        let mut status = self.cri.watch(&self.sandbox).expect("the sandbox exists");
        let ended = status.wait_for(|status| status.container(id).is_some_and(|it| it.exit.is_some())).await;
        ended.ok().and_then(|status| status.container(id)?.exit.clone()).expect("the container is listed")
    }
}
