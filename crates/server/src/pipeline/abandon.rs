//! A write finishes even if its client is gone, unless it is still waiting for an outside server's consent.

use coracle_api::ApiError;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Call;

tokio::task_local! {
    static ABANDONED: CancellationToken;
}

/// The write counts as abandoned once the guard is dropped.
pub fn attended<F: Future>(write: F) -> (DropGuard, impl Future<Output = F::Output>) {
    let abandoned = CancellationToken::new();
    (abandoned.clone().drop_guard(), ABANDONED.scope(abandoned, write))
}

impl Call<'_> {
    pub async fn unless_abandoned<T>(&self, wait: impl Future<Output = T>) -> Result<T, ApiError> {
        let abandoned = ABANDONED.try_with(Clone::clone).unwrap_or_default();
        let outcome = abandoned.run_until_cancelled(wait).await.filter(|_| !abandoned.is_cancelled());
        outcome.ok_or_else(|| ApiError::new(504, "Timeout", "the client has stopped waiting"))
    }
}
