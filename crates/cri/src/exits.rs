//! Waits for the end of a sandbox or a container. The runtime is asked again when the first process has ended, or
//! every second if that process cannot be seen from here.

use std::os::fd::OwnedFd;
use std::time::Duration;

use coracle_runtime::shared::awaitable_for;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::Deserialize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::messages::Labels;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Waiter<'a> {
    id: &'a str,
    pause: Duration,
}

impl<'a> Waiter<'a> {
    pub fn new(id: &'a str) -> Self {
        Self { id, pause: FIRST_PAUSE }
    }

    /// Returns when it is worth asking again. `info` is that of the latest verbose status, if there is one.
    pub async fn wait(&mut self, info: Labels) {
        if let Some(process) = self.first_process(info) {
            // An error only means asking early.
            let _ = process.readable().await;
        }
        // The runtime takes a moment to notice.
        tokio::time::sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }

    fn first_process(&self, info: Labels) -> Option<AsyncFd<OwnedFd>> {
        #[derive(Deserialize)]
        struct Info {
            pid: u32,
        }
        let Info { pid } = serde_json::from_str(info.get("info")?).ok()?;
        let process = pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
        // The number may have been reused, or count in another namespace or a virtual machine.
        let groups = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
        groups.contains(self.id).then(|| awaitable_for(process, Interest::READABLE).ok())?
    }
}
