//! Notices that the runtime has gone, without asking it anything: an idle connection to its socket ends with it.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::sync::watch;

/// A runtime that is restarted within this time is not missed.
const PAUSE: Duration = Duration::from_secs(2);

/// Keeps in `absence` why the runtime cannot be reached, or nothing.
pub async fn follow(socket: PathBuf, absence: watch::Sender<Option<String>>) -> Infallible {
    loop {
        let connection = UnixStream::connect(&socket).await;
        let cause = connection.as_ref().err();
        let cause = cause.map(|cause| format!("cannot reach the container runtime at {}: {cause}", socket.display()));
        absence.send_if_modified(|known| std::mem::replace(known, cause.clone()) != cause);
        if let Ok(mut connection) = connection {
            // However it ends, the next connection tells why. Servers also close one that has long been silent.
            let _ = tokio::io::copy(&mut connection, &mut tokio::io::sink()).await;
        }
        tokio::time::sleep(PAUSE).await;
    }
}
