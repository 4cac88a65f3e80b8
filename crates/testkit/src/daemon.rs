//! Programs that run beside a test.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread;

/// A program that can be killed and started again. A test that fails shows the end of its output.
pub struct Daemon {
    command: Command,
    log: PathBuf,
    process: Child,
}

impl Daemon {
    /// It runs in the network namespace of the calling thread.
    pub fn start(mut command: Command, log: &Path) -> Self {
        let output = File::create(log).expect("making a log");
        command.stdout(output.try_clone().expect("sharing the log")).stderr(output);
        let process = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self { command, log: log.into(), process }
    }

    /// A member of etcd, from the PATH, with its data and its log in the new folder `folder`.
    pub fn etcd(folder: &Path, flags: &str) -> Self {
        fs::create_dir(folder).expect("making etcd's folder");
        let mut command = Command::new("etcd");
        command.current_dir(folder).arg("--data-dir=data").args(flags.split_whitespace());
        Self::start(command, &folder.join("log"))
    }

    pub fn process(&mut self) -> &mut Child {
        &mut self.process
    }

    /// All that it has printed, in every run.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).expect("reading the log")).into()
    }

    pub fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.process = self.command.spawn().expect("starting the program again");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let output = self.output();
            eprintln!(
                "{} ends with:\n{}",
                self.log.display(),
                &output[output.floor_char_boundary(output.len().saturating_sub(2000))..]
            );
        }
    }
}
