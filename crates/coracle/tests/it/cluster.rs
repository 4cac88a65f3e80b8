//! A running `coracle up`, and ways to talk to it.

use std::{
    io::{BufRead, BufReader, Lines},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, ExitStatus, Output, Stdio},
};

use coracle_client::Client;
use coracle_pki::Kubeconfig;
pub use coracle_testkit::eventually;
use coracle_testkit::{Containerd, in_suite};
use http::{HeaderMap, Request};
use http_body_util::BodyExt;
use rustix::process::{Pid, Resource, Rlimit, Signal, geteuid, kill_process, setrlimit};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_coracle");
pub const SERVER_ONLY: &[&str] = &["--without", "node,scheduler,controllers"];

/// Runs a test of a cluster that has no node. That needs no root; with root it gets a private machine all the same.
pub fn unprivileged(test: impl Future<Output = ()>) {
    if geteuid().is_root() { privileged(test) } else { block_on(test) }
}

/// Runs a test on a private machine, or says that it was left out for want of root.
pub fn privileged(test: impl Future<Output = ()>) {
    coracle_testkit::isolated(|_| block_on(test));
}

/// For this process and the cluster that it starts.
pub fn allow_descriptors(most: u64) {
    setrlimit(Resource::Nofile, Rlimit { current: Some(most / 2), maximum: Some(most) }).expect("a lower limit");
}

pub fn block_on(test: impl Future<Output = ()>) {
    _ = coracle_pki::tls::provider().as_ref().clone().install_default();
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(test);
}

/// Runs `ip` in the calling thread's network namespace, which must be a private one.
pub fn ip(arguments: &str) {
    let output = Command::new("ip").args(arguments.split(' ')).output().expect("iproute2 is installed");
    assert!(output.status.success(), "ip {arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

pub struct Cluster {
    /// What runs the pods in the suite of that name.
    pub containerd: Option<Containerd>,
    folder: TempDir,
    flags: Vec<String>,
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

pub struct Answer {
    pub code: u16,
    pub headers: HeaderMap,
    /// A list for a stream of JSON values, and a string for anything but JSON.
    pub body: Value,
}

impl Cluster {
    /// Returns once the program has said that it is up.
    pub fn start(flags: &[&str]) -> Self {
        Self::start_logging(flags, Stdio::inherit())
    }

    /// The same, with its log going to `log` until it is restarted.
    pub fn start_logging(flags: &[&str], log: Stdio) -> Self {
        let (folder, flags) =
            (TempDir::new().expect("a scratch folder"), Vec::from_iter(flags.iter().map(|&flag| flag.into())));
        let containerd = in_suite(crate::cri::SUITE).then(|| Containerd::start(&folder.path().join("containerd")));
        let (process, output) = spawn(&folder.path().join("data"), &flags, log);
        let mut cluster = Self { containerd, folder, flags, process, output };
        cluster.line_with("is up");
        cluster
    }

    /// Starts the program again on the same data, at another port.
    pub fn restart(&mut self) {
        (self.process, self.output) = spawn(&self.data_dir(), &self.flags, Stdio::inherit());
        self.line_with("is up");
    }

    /// The same with other flags.
    pub fn restart_with(&mut self, flags: &[&str]) {
        self.flags = flags.iter().map(|&flag| flag.into()).collect();
        self.restart();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.process), signal).expect("the program runs");
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.process.wait().expect("the program is our child")
    }

    /// The next line that the program prints with `text` in it.
    pub fn line_with(&mut self, text: &str) -> String {
        let found = self.output.by_ref().map_while(Result::ok).find(|line| line.contains(text));
        found.unwrap_or_else(|| panic!("the program ended without printing {text:?}"))
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Runs another command of the program on this cluster's data.
    pub fn command(&self, arguments: &[&str]) -> Output {
        Command::new(PROGRAM)
            .arg("--data-dir")
            .arg(self.data_dir())
            .args(arguments)
            .output()
            .expect("the program starts")
    }

    pub fn kubeconfig(&self) -> Kubeconfig {
        Kubeconfig::read(&self.data_dir().join("kubeconfig")).expect("a kubeconfig")
    }

    pub fn client(&self) -> Client {
        Client::https(&self.kubeconfig()).expect("a usable kubeconfig")
    }

    pub async fn kube_config(&self) -> kube::Config {
        let file = kube::config::Kubeconfig::read_from(self.data_dir().join("kubeconfig")).expect("a kubeconfig");
        kube::Config::from_custom_kubeconfig(file, &Default::default()).await.expect("a usable kubeconfig")
    }

    /// A client that shares no code with Coracle.
    pub async fn kube(&self) -> kube::Client {
        let mut config = self.kube_config().await;
        // A 429 or a 503 is an answer that tests want to see.
        config.default_retry = false;
        config.try_into().expect("a client")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn spawn(data_dir: &Path, flags: &[String], log: Stdio) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut command = Command::new(PROGRAM);
    command.env("CORACLE_PORT", "0").args(["up", "--data-dir"]).arg(data_dir).args(flags).stdout(Stdio::piped());
    if in_suite(crate::cri::SUITE) {
        command.args(["--cri", Containerd::SOCKET]);
    }
    let mut process = command.stderr(log).spawn().expect("the program starts");
    let output = BufReader::new(process.stdout.take().expect("its output is piped")).lines();
    (process, output)
}

pub async fn send(client: &kube::Client, request: Request<Vec<u8>>) -> Answer {
    let (head, body) = client.send(request.map(Into::into)).await.expect("an answer").into_parts();
    let bytes = body.collect().await.expect("a whole body").to_bytes();
    let lines = serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<Vec<Value>, _>>();
    let body = match lines {
        Ok(mut values) if values.len() == 1 && head.headers.contains_key("content-length") => values.remove(0),
        Ok(events) => events.into(),
        Err(_) => String::from_utf8_lossy(&bytes).into(),
    };
    Answer { code: head.status.as_u16(), headers: head.headers, body }
}
