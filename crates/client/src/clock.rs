//! Tells when the wall clock is set, or the machine wakes from sleep.
//!
//! Timers run on the monotonic clock, which knows of neither. So whoever waits for a time of day waits for this too.

use std::os::fd::OwnedFd;
use std::sync::LazyLock;
use std::{io, thread};

use rustix::io::Errno;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tokio::sync::watch;

static JUMPS: LazyLock<watch::Sender<()>> = LazyLock::new(|| {
    let listen = || {
        let timer = rustix::time::timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC)?;
        arm(&timer)?;
        thread::Builder::new().name("clock".into()).spawn(move || announce_jumps(&timer))
    };
    if let Err(error) = listen() {
        tracing::warn!(%error, "jumps of the clock will not be noticed");
    }
    watch::Sender::new(())
});

/// Changes with each jump from now on.
pub fn jumps() -> watch::Receiver<()> {
    JUMPS.subscribe()
}

/// Waits for the next jump.
pub async fn jumped() {
    _ = jumps().changed().await;
}

/// The timer is never due, but the kernel cancels it when the clock jumps.
fn arm(timer: &OwnedFd) -> io::Result<()> {
    let never = Itimerspec { it_interval: Timespec::default(), it_value: Timespec { tv_sec: 1 << 40, tv_nsec: 0 } };
    match rustix::time::timerfd_settime(timer, TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET, &never) {
        // It is set all the same, and the jump that this reports is about to be announced.
        Ok(_) | Err(Errno::CANCELED) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn announce_jumps(timer: &OwnedFd) {
    while matches!(rustix::io::retry_on_intr(|| rustix::io::read(timer, &mut [0; 8])), Ok(_) | Err(Errno::CANCELED))
        && arm(timer).is_ok()
    {
        tracing::info!("the clock has been set, or the machine has slept");
        JUMPS.send_replace(());
    }
    tracing::warn!("jumps of the clock will not be noticed any more");
}
