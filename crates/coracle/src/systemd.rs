//! What the program tells systemd, and asks of it.

use std::{
    env, io,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStrExt,
            net::{SocketAddr, UnixDatagram},
        },
    },
    path::Path,
    time::Duration,
};

use tokio::{
    process::Command,
    time::{sleep, timeout},
};

/// It exists on a host that systemd has booted.
const MARK: &str = "/run/systemd/system";
const ANSWER_PATIENCE: Duration = Duration::from_secs(5);
const EXTENSION: Duration = Duration::from_secs(30);

pub fn notify_ready() {
    notify("READY=1");
}

/// A service gets the same signal for a shutdown as for a restart, and only systemd knows which it is.
pub async fn is_shutting_down() -> bool {
    if !Path::new(MARK).exists() {
        return false;
    }
    let asking =
        Command::new("systemctl").arg("is-system-running").env_remove("NOTIFY_SOCKET").kill_on_drop(true).output();
    let answer = timeout(ANSWER_PATIENCE, asking).await.unwrap_or_else(|late| Err(late.into()));
    let answer = answer.inspect_err(|error| tracing::warn!("cannot ask systemd whether the host shuts down: {error}"));
    answer.is_ok_and(|answer| answer.stdout.trim_ascii() == b"stopping")
}

/// Keeps the unit's `TimeoutStopSec` from cutting `work` short, which must have a bound of its own.
pub async fn while_asking_for_time(work: impl Future<Output = ()>) {
    let ask = async {
        loop {
            notify(&format!("EXTEND_TIMEOUT_USEC={}", EXTENSION.as_micros()));
            sleep(EXTENSION / 3).await;
        }
    };
    tokio::select! {
        biased;
        never = ask => never,
        () = work => {}
    }
}

/// Does nothing outside a unit of `Type=notify`.
fn notify(message: &str) {
    let Some(socket) = env::var_os("NOTIFY_SOCKET") else { return };
    let notify = || -> io::Result<usize> {
        let address = match socket.as_bytes().strip_prefix(b"@") {
            Some(name) => SocketAddr::from_abstract_name(name)?,
            None => SocketAddr::from_pathname(&socket)?,
        };
        UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &address)
    };
    if let Err(error) = notify() {
        tracing::warn!("cannot tell systemd {message}: {error}");
    }
}
