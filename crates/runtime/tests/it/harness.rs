//! A runtime on a private machine, with an image made of the host's programs.
#![expect(clippy::unwrap_used, reason = "these are the tests' helpers")]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use coracle_runtime::*;
use coracle_testkit::RootFs;
use rustix::process::{Pid, Signal};
use tokio::io::AsyncReadExt;

const PROGRAMS: &[&str] = &[
    "sh",
    "cat",
    "fallocate",
    "grep",
    "head",
    "id",
    "ls",
    "mknod",
    "mount",
    "readlink",
    "rm",
    "sleep",
    "stat",
    "stty",
    "umount",
];
pub const IDLE: &str = "exec sleep 1000";
pub const OUTPUT: Streams = Streams { stdin: false, stdout: true, stderr: true };
pub const ALL_STREAMS: Streams = Streams { stdin: true, ..OUTPUT };

pub struct Node {
    pub runtime: Embedded,
    pub image: RootFs,
    pub scratch: PathBuf,
}

/// Runs a test, then removes its pods and checks that nothing of them is left.
pub fn on_node(body: impl AsyncFnOnce(Node)) {
    coracle_testkit::isolated(|machine| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            preflight().unwrap();
            let folder = runtime_folder(machine.scratch());
            let runtime = Embedded::open(&folder).await.unwrap();
            body(Node { runtime, image: RootFs::with_programs(PROGRAMS), scratch: machine.scratch().into() }).await;
            remove_all(&folder, Duration::ZERO).await.unwrap();
            assert_nothing_left(&folder);
            until(|| processes_named("pod-supervisor").is_empty() && processes_named("sleep").is_empty()).await;
        });
    });
}

/// Too long for a socket's address, and full of what mount options give a meaning to.
pub fn runtime_folder(scratch: &Path) -> PathBuf {
    scratch.join("run,time: ".repeat(12))
}

pub fn assert_nothing_left(folder: &Path) {
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains("run,time"));
    assert!(
        !fs::read_dir("/run").unwrap().any(|entry| entry
            .unwrap()
            .file_name()
            .to_string_lossy()
            .starts_with("coracle-"))
    );
    let trees = fs::read_dir("/sys/fs/cgroup").unwrap().map(|entry| entry.unwrap().path());
    for tree in trees.chain(["/sys/fs/cgroup".into()]) {
        assert!(!tree.join("pods").exists(), "{} holds a pod's cgroup", tree.display());
    }
}

fn unique() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub fn pod() -> SandboxConfig {
    let uid = format!("uid{}", unique());
    SandboxConfig { hostname: "web-0".into(), cgroup: Path::new("pods/class").join(&uid), uid, ..Default::default() }
}

pub fn shell(script: &str) -> Vec<String> {
    ["sh", "-c", script].map(String::from).into()
}

impl Node {
    /// A container that runs a script, for the test to adjust.
    pub fn container(&self, script: &str) -> ContainerConfig {
        ContainerConfig {
            layers: vec![self.image.path().into()],
            command: shell(script),
            log: LogConfig { path: self.scratch.join(format!("logs/{}.log", unique())), ..Default::default() },
            ..Default::default()
        }
    }

    pub async fn sandbox(&self) -> SandboxId {
        self.runtime.run_sandbox(pod()).await.unwrap()
    }

    /// Starts a container in a new pod.
    pub async fn start(&self, config: ContainerConfig) -> ContainerId {
        self.start_in(&self.sandbox().await, config).await
    }

    pub async fn start_in(&self, sandbox: &SandboxId, config: ContainerConfig) -> ContainerId {
        self.runtime.run_container(sandbox, config).await.unwrap()
    }

    /// Why a container cannot start.
    pub async fn refusal(&self, config: ContainerConfig) -> String {
        match self.runtime.run_container(&self.sandbox().await, config).await {
            Err(Error::Start(cause)) => cause,
            other => panic!("expected a failed start, got {other:?}"),
        }
    }

    pub fn sandbox_of(&self, id: &ContainerId) -> SandboxStatus {
        self.runtime.sandboxes().into_iter().find(|sandbox| sandbox.container(id).is_some()).unwrap()
    }

    pub fn status(&self, id: &ContainerId) -> ContainerStatus {
        self.sandbox_of(id).container(id).unwrap().clone()
    }

    pub async fn exit(&self, id: &ContainerId) -> (i32, ExitReason) {
        let mut status = self.runtime.watch(&self.sandbox_of(id).id).unwrap();
        status.wait_for(|status| status.container(id).unwrap().exit.is_some()).await.unwrap();
        self.status(id).exit.map(|exit| (exit.code, exit.reason)).unwrap()
    }

    /// The text of the log so far.
    pub fn log(&self, id: &ContainerId) -> String {
        let records = fs::read_to_string(self.status(id).log_path).unwrap();
        records.lines().filter_map(|record| record.splitn(4, ' ').nth(3)).collect::<Vec<_>>().join("\n")
    }

    pub async fn await_log(&self, id: &ContainerId, text: &str) {
        until(|| self.log(id).contains(text)).await;
    }

    /// What a container prints in a new pod.
    pub async fn output(&self, config: ContainerConfig) -> String {
        self.output_in(&self.sandbox().await, config).await
    }

    pub async fn output_in(&self, sandbox: &SandboxId, config: ContainerConfig) -> String {
        let id = self.start_in(sandbox, config).await;
        self.exit(&id).await;
        self.log(&id)
    }

    pub async fn session(&self, id: &ContainerId, script: &str, streams: Streams, tty: bool) -> Session {
        self.runtime.exec(id, ExecConfig { command: shell(script), streams, tty }).await.unwrap()
    }

    /// What a script prints in a running container.
    pub async fn exec(&self, id: &ContainerId, script: &str) -> String {
        let session = self.session(id, script, OUTPUT, false).await;
        let (stdout, stderr) = tokio::join!(read_all(session.stdout), read_all(session.stderr));
        session.exit.await.unwrap();
        (stdout + &stderr).trim_end().into()
    }

    /// What a script prints, which must be the same from the first process and from an exec.
    pub async fn seen_by_both(&self, script: &str, adjust: impl FnOnce(&mut ContainerConfig)) -> String {
        let mut config = self.container(script);
        adjust(&mut config);
        self.seen_by_both_in(pod(), config).await
    }

    /// The same for the script of a [`Self::container`], in a pod of the test's choice.
    pub async fn seen_by_both_in(&self, pod: SandboxConfig, mut config: ContainerConfig) -> String {
        let script = config.command.pop().unwrap();
        config.command.push(format!("({script}) 2>&1; echo over; {IDLE}"));
        let id = self.start_in(&self.runtime.run_sandbox(pod).await.unwrap(), config).await;
        self.await_log(&id, "over").await;
        let seen = self.exec(&id, &format!("({script}) 2>&1; echo over")).await;
        assert_eq!(seen, self.log(&id));
        seen.trim_end_matches("over").trim_end().into()
    }

    /// Does to the runtime what the end of its process would, and opens another after `meanwhile`.
    pub async fn restart(self, meanwhile: impl AsyncFnOnce()) -> Self {
        drop(self.runtime);
        meanwhile().await;
        Self { runtime: Embedded::open(&runtime_folder(&self.scratch)).await.unwrap(), ..self }
    }

    /// A new folder that every user can write to.
    pub fn volume(&self, destination: &str) -> Mount {
        let source = self.scratch.join(format!("volume{}", unique()));
        fs::create_dir(&source).unwrap();
        rustix::fs::chmod(&source, 0o777.into()).unwrap();
        Mount { source, destination: destination.into(), ..Default::default() }
    }
}

pub async fn read_all(stream: Option<Output>) -> String {
    let mut text = String::new();
    stream.unwrap().read_to_string(&mut text).await.unwrap();
    text
}

/// Waits for something that announces itself to nobody. The test's deadline bounds it.
pub async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// The live processes of the private machine with this name, the oldest first.
pub fn processes_named(name: &str) -> Vec<Pid> {
    let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_named = |pid: &i32| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.split_once(&format!("({name}) ")).is_some_and(|(_, rest)| !rest.starts_with('Z'))
    };
    all.filter(is_named).filter_map(Pid::from_raw).collect()
}

pub async fn kill(name: &str, pid: Pid) {
    rustix::process::kill_process(pid, Signal::KILL).unwrap();
    until(|| !processes_named(name).contains(&pid)).await;
}
