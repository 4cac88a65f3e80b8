//! The administrator's kubeconfig, whose certificate is renewed at half of its life.

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use coracle_pki::{Credential, Identity, Kubeconfig};
use coracle_server::Server;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tokio::net::unix::pipe::Receiver;

const RETRY: Duration = Duration::from_secs(60);

pub fn administrator() -> Identity {
    Identity::new("admin", &["system:masters"])
}

pub struct Keeper {
    server: Arc<Server>,
    path: PathBuf,
    url: String,
    /// What the file holds, unless writing it has failed.
    written: Option<Credential>,
}

impl Keeper {
    /// Writes the file. If there is one already, a full disk does not keep the cluster from starting.
    pub fn start(server: Arc<Server>, path: PathBuf, url: &str) -> Result<Self> {
        let mut keeper = Self { server, path, url: url.into(), written: None };
        if keeper.path.exists() {
            keeper.renew();
        } else {
            keeper.written = Some(keeper.write()?);
        }
        Ok(keeper)
    }

    pub async fn run(mut self) -> Result<()> {
        loop {
            let wait = self.written.as_ref().map_or(RETRY, Credential::until_renewal);
            // The serving certificate is as old, and a client that meets it due is about to need this one.
            tokio::select! {
                reached = clock_reaches(SystemTime::now() + wait) => reached?,
                () = self.server.renewed() => {}
            }
            self.renew();
        }
    }

    fn renew(&mut self) {
        self.written = self.write().inspect_err(|error| tracing::warn!("cannot renew the kubeconfig: {error}")).ok();
    }

    fn write(&self) -> Result<Credential, coracle_pki::Error> {
        let authority = &self.server.keys().authority;
        let credential = authority.issue_client(&administrator())?;
        Kubeconfig::new(&self.url, authority.certificate_pem(), credential.clone()).write(&self.path)?;
        Ok(credential)
    }
}

/// Unlike a sleep, this ends as soon as the clock is set past `time`, or the machine wakes after it.
async fn clock_reaches(time: SystemTime) -> io::Result<()> {
    let timer = rustix::time::timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let it_value = Timespec { tv_sec: seconds.cast_signed() + 1, tv_nsec: 0 };
    let once = Itimerspec { it_interval: Timespec { tv_sec: 0, tv_nsec: 0 }, it_value };
    rustix::time::timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &once)?;
    Receiver::from_owned_fd_unchecked(timer)?.readable().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_wait_for_a_time_ends_only_if_the_clock_has_passed_it() {
        let (now, year) = (SystemTime::now(), Duration::from_hours(365 * 24));
        tokio::select! {
            biased;
            _ = clock_reaches(now + year) => panic!("a year has not passed"),
            reached = clock_reaches(now - year) => reached.unwrap(),
        }
    }
}
