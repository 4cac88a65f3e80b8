//! Keeps a panic to the piece of work that it happened in. The process's panic hook has logged it by then.
//!
//! A lock is not poisoned by a panic, so whoever catches one must drop or rebuild what the work may have left half done.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use coracle_api::ApiError;
use futures_util::{FutureExt, TryFutureExt};

use crate::Backoff;

const RESTARTS: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

/// What the panic said is left out, since it may quote what the caller has no right to see.
#[derive(Debug, PartialEq, Eq)]
pub struct Panicked;

impl fmt::Display for Panicked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a fault in Coracle cut the work short; its log has the panic")
    }
}

impl std::error::Error for Panicked {}

impl From<Panicked> for ApiError {
    fn from(panicked: Panicked) -> Self {
        Self::internal(panicked)
    }
}

pub fn caught<F: Future>(work: F) -> impl Future<Output = Result<F::Output, Panicked>> {
    AssertUnwindSafe(work).catch_unwind().map_err(|_| Panicked)
}

/// Runs what `start` gives, and starts afresh after each panic. `part` names it in the log.
pub async fn restarting<F: Future>(part: &str, mut start: impl FnMut() -> F) -> F::Output {
    let mut panics = 0;
    loop {
        if let Ok(output) = caught(start()).await {
            return output;
        }
        tracing::error!("{part} has panicked, and starts again");
        tokio::time::sleep(RESTARTS.delay(panics)).await;
        panics = panics.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_panics_starts_again_after_growing_pauses() {
        let (began, mut runs) = (Instant::now(), 0);
        let start = || {
            runs += 1;
            async move { if runs < 4 { panic!("a fault") } else { runs } }
        };
        assert_eq!((restarting("it", start).await, began.elapsed().as_millis()), (4, 700));
    }
}
