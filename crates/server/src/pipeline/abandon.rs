//! A write finishes even if its client is gone, unless it is still waiting for an outside server's consent.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use coracle_api::ApiError;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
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

/// Work that goes on in a task of its own if it is dropped before its end.
pub struct Finishing<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send> Finishing<T> {
    pub fn new(work: BoxFuture<'static, T>) -> Self {
        Self(Some(work))
    }
}

impl<T: Send> Future for Finishing<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        // Taken out, so that work which panics does not go on.
        let mut work = self.0.take().expect("a future is not polled after its end");
        let progress = work.as_mut().poll(context);
        self.0 = progress.is_pending().then_some(work);
        progress
    }
}

impl<T: Send> Drop for Finishing<T> {
    fn drop(&mut self) {
        if let Some(rest) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(rest);
        }
    }
}

impl Call<'_> {
    pub async fn unless_abandoned<T>(&self, wait: impl Future<Output = T>) -> Result<T, ApiError> {
        let abandoned = ABANDONED.try_with(Clone::clone).unwrap_or_default();
        let outcome = abandoned.run_until_cancelled(wait).await.filter(|_| !abandoned.is_cancelled());
        outcome.ok_or_else(|| ApiError::new(504, "Timeout", "the client has stopped waiting"))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn work_that_is_dropped_halfway_finishes() {
        let ((resume, resumed), (finish, finished)) = (oneshot::channel(), oneshot::channel());
        let work = async { finish.send(resumed.await) };
        assert!(Finishing::new(work.boxed()).now_or_never().is_none());
        resume.send(7).unwrap();
        assert_eq!(finished.await, Ok(Ok(7)));
    }
}
