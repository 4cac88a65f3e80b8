//! Waiting for what happens in its own time. The deadline only keeps a failure from hanging.

use std::thread;
use std::time::Duration;

const ATTEMPTS: usize = 2400;
const PAUSE: Duration = Duration::from_millis(25);

/// Tries until `attempt` gives something.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..ATTEMPTS {
        if let Some(found) = attempt().await {
            return found;
        }
        tokio::time::sleep(PAUSE).await;
    }
    panic!("never happened: {what}");
}

/// Blocks the thread until `holds`.
pub(crate) fn until(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..ATTEMPTS {
        if holds() {
            return;
        }
        thread::sleep(PAUSE);
    }
    panic!("never happened: {what}");
}
