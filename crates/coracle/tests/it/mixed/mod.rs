//! Clusters in which some machines are not Coracle's. `cargo xtask interop upstream-nodes` runs those with upstream's
//! programs.

mod kubelet;
mod our_node;
mod windows;

use std::{
    path::PathBuf,
    process::{Command, Output},
    time::Duration,
};

use crate::cluster::{block_on, eventually};

fn in_suite(test: impl Future<Output = ()>) {
    if coracle_testkit::in_suite("upstream-nodes") {
        coracle_testkit::isolated_within(Duration::from_secs(300), |_| block_on(test));
    }
}

/// Upstream's client with this kubeconfig, run in this crate's folder.
struct Kubectl(PathBuf);

impl Kubectl {
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.env("KUBECONFIG", &self.0).env("KUBECACHEDIR", "/run/kubectl").current_dir(env!("CARGO_MANIFEST_DIR"));
        command.args(arguments.split_whitespace());
        command
    }

    fn run(&self, arguments: &str) -> Output {
        self.command(arguments).output().expect("kubectl starts")
    }

    /// Tries until it prints `text`, be that in an error, and returns all that it printed.
    async fn until_says(&self, arguments: &str, text: &str) -> String {
        let mut last = String::new();
        let attempt = async || {
            let output = self.run(arguments);
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            if said != last {
                println!("kubectl {arguments}: {said}");
                last.clone_from(&said);
            }
            said.contains(text).then_some(said)
        };
        eventually(&format!("kubectl {arguments} says {text:?}"), attempt).await
    }
}
