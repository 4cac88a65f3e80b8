//! Ends the sending of a response whose client has stopped reading, and connections that have no requests.
//!
//! A body is not polled while its client does not read, so it cannot end itself. It leaves a deadline with the task
//! that sends it, which is the connection's in HTTP/1.1 and the stream's in HTTP/2, and that task is dropped in time.

use std::{
    cell::Cell,
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use tokio::{
    task::{Unconstrained, unconstrained},
    time::{Instant, Sleep, sleep, sleep_until},
};

tokio::task_local! {
    static DEADLINES: Deadlines;
}

#[derive(Default)]
struct Deadlines {
    sending: Cell<Option<Instant>>,
    next_head: Cell<Option<Instant>>,
}

/// Sets when this task is dropped, and returns the deadline that it had.
pub fn set_deadline(deadline: Option<Instant>) -> Option<Instant> {
    DEADLINES.try_with(|it| it.sending.replace(deadline)).ok().flatten()
}

/// The same for the wait for an HTTP/1.1 request. It holds only until the task's next poll.
pub fn await_head_until(deadline: Instant) {
    _ = DEADLINES.try_with(|it| it.next_head.set(Some(deadline)));
}

/// `None` if `work` missed a deadline that it had set. No timer exists until it waits with one.
pub fn guard<F: Future>(work: F) -> impl Future<Output = Option<F::Output>> {
    let (mut work, mut alarm) = (Box::pin(work), None::<(Instant, Pin<Box<Unconstrained<Sleep>>>)>);
    let guarded = poll_fn(move |context| {
        if let Poll::Ready(output) = work.as_mut().poll(context) {
            return Poll::Ready(Some(output));
        }
        let earliest = DEADLINES.with(|it| it.sending.get().into_iter().chain(it.next_head.take()).min());
        let Some(deadline) = earliest else { return Poll::Pending };
        // Each request puts the deadline off. An alarm that will ring too early is left alone until it does.
        if alarm.as_ref().is_some_and(|(rings, _)| *rings <= deadline && Instant::now() < *rings) {
            return Poll::Pending;
        }
        // It is polled only once, which must not be passed over for the task's budget.
        let (_, alarm) = alarm.insert((deadline, Box::pin(unconstrained(sleep_until(deadline)))));
        alarm.as_mut().poll(context).map(|()| None)
    });
    DEADLINES.scope(Deadlines::default(), guarded)
}

/// Runs the streams of one HTTP/2 connection, each under its own guard.
#[derive(Clone, Default)]
pub struct Streams(Arc<Counts>);

#[derive(Default)]
struct Counts {
    begun: AtomicU64,
    ended: AtomicU64,
}

/// Counts a stream as ended, even if it panics.
struct Open(Arc<Counts>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Relaxed);
    }
}

impl Streams {
    /// Returns once there has been no stream for a whole `period`.
    pub async fn idle(&self, period: Duration) {
        loop {
            let ended = self.0.ended.load(Relaxed);
            sleep(period).await;
            if self.0.begun.load(Relaxed) == ended {
                return;
            }
        }
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        self.0.begun.fetch_add(1, Relaxed);
        let (open, stream) = (Open(self.0.clone()), guard(stream));
        tokio::spawn(async move {
            stream.await;
            drop(open);
        });
    }
}

#[cfg(test)]
mod tests {
    use hyper::rt::Executor;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_is_idle_only_after_a_whole_period_without_a_stream() {
        let (streams, start) = (Streams::default(), Instant::now());
        streams.execute(sleep(Duration::from_secs(35)));
        streams.idle(Duration::from_secs(10)).await;
        assert_eq!(start.elapsed().as_secs(), 50);
    }
}
