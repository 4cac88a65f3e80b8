//! Wakes HTTP/1.1 connections without rousing a second thread, which costs more than a small request does.
//!
//! Tokio rouses one when a task wakes itself, as a connection does to hand a body to its handler, and when two tasks
//! are due at once. So the first is polled again on the spot, and of a few that are due together each wakes the next.

use std::{
    cell::Cell,
    future::poll_fn,
    mem,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, Wake, Waker},
};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

/// One that wakes itself again and again does mean to yield.
const MOST_POLLS: usize = 2;
/// Tokio runs as many in a row before it shares them out, and more are worth another thread.
const LONGEST_ROW: usize = 4;

thread_local! {
    /// The one that this thread woke last, and its place in its row.
    static LAST: Cell<(Weak<Relay>, usize)> = const { Cell::new((Weak::new(), 0)) };
}

#[derive(Default)]
struct Relay {
    phase: Mutex<Phase>,
    task: AtomicWaker,
}

#[derive(Default)]
enum Phase {
    #[default]
    Asleep,
    /// Its task has been woken, or follows one that is due.
    Due(Option<Follower>),
    Polled {
        is_woken: bool,
    },
}

const POLLED: Phase = Phase::Polled { is_woken: false };

/// Is woken when this is dropped, so also if the one before it ends without another poll.
struct Follower(Arc<Relay>);

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.task.wake();
    }
}

impl Relay {
    fn enter(&self, phase: Phase) -> Phase {
        mem::replace(&mut self.phase.lock(), phase)
    }

    /// Whether it will wake `next`.
    fn lead(&self, next: &Arc<Self>) -> bool {
        let mut phase = self.phase.try_lock();
        let Some(Phase::Due(follower @ None)) = phase.as_deref_mut() else { return false };
        *follower = Some(Follower(next.clone()));
        true
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // Held until it has its place, so that it follows only one that was due first and no row closes into a ring.
        let mut phase = self.phase.lock();
        match &mut *phase {
            Phase::Asleep => *phase = Phase::Due(None),
            Phase::Due(_) => return,
            Phase::Polled { is_woken } => return *is_woken = true,
        }
        let follows = LAST.try_with(|last| {
            let (before, place) = last.take();
            let follows = place < LONGEST_ROW && before.upgrade().is_some_and(|before| before.lead(self));
            last.set((Arc::downgrade(self), if follows { place + 1 } else { 1 }));
            follows
        });
        drop(phase);
        if follows != Ok(true) {
            self.task.wake();
        }
    }
}

/// Wakers may outlive their future, which then must lead no other.
struct Owner(Arc<Relay>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.enter(POLLED);
    }
}

/// Others may wait for its next poll, so that must follow each wake, as it does for the whole future of a task.
pub fn thrifty<F: Future + Unpin>(mut work: F) -> impl Future<Output = F::Output> {
    let owner = Owner(Arc::default());
    let waker = Waker::from(owner.0.clone());
    poll_fn(move |context| {
        let Owner(relay) = &owner;
        relay.task.register(context.waker());
        for _ in 0..MOST_POLLS {
            relay.enter(POLLED);
            let progress = Pin::new(&mut work).poll(&mut Context::from_waker(&waker));
            if progress.is_ready() || matches!(relay.enter(Phase::Asleep), Phase::Polled { is_woken: false }) {
                return progress;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use futures_util::{FutureExt, future::BoxFuture};
    use tokio::{sync::mpsc, task::JoinSet};

    use super::*;

    fn waking_itself(mut times: usize) -> impl Future<Output = ()> + Unpin {
        poll_fn(move |context| {
            let Some(left) = times.checked_sub(1) else { return Poll::Ready(()) };
            times = left;
            context.waker().wake_by_ref();
            Poll::Pending
        })
    }

    #[tokio::test]
    async fn one_wake_of_its_own_is_absorbed_and_none_is_lost() {
        assert_eq!([1, 2].map(|times| thrifty(waking_itself(times)).now_or_never()), [Some(()), None]);
        thrifty(waking_itself(5)).await;
    }

    #[derive(Default)]
    struct Flag(AtomicBool);

    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    /// One that never ends, and that the test polls.
    struct Task {
        future: BoxFuture<'static, ()>,
        is_scheduled: Arc<Flag>,
        /// The one that its work was given.
        waker: Waker,
    }

    impl Task {
        fn asleep() -> Self {
            let (sender, wakers) = std::sync::mpsc::channel();
            let work = poll_fn(move |context| {
                _ = sender.send(context.waker().clone());
                Poll::Pending
            });
            let mut task =
                Self { future: thrifty(work).boxed(), is_scheduled: Arc::default(), waker: Waker::noop().clone() };
            task.poll();
            Self { waker: wakers.recv().unwrap(), ..task }
        }

        fn poll(&mut self) {
            self.is_scheduled.0.store(false, Relaxed);
            assert!(self.future.poll_unpin(&mut Context::from_waker(&self.is_scheduled.clone().into())).is_pending());
        }
    }

    fn scheduled(tasks: &[Task]) -> Vec<usize> {
        Vec::from_iter((0..tasks.len()).filter(|&index| tasks[index].is_scheduled.0.load(Relaxed)))
    }

    #[test]
    fn those_that_are_due_together_run_in_short_rows() {
        let mut tasks = [(); 6].map(|()| Task::asleep());
        tasks.iter().for_each(|task| task.waker.wake_by_ref());
        for expected in [&[0, 4][..], &[1, 5], &[2], &[3], &[]] {
            assert_eq!(scheduled(&tasks), expected);
            expected.iter().for_each(|&index| tasks[index].poll());
        }
    }

    #[test]
    fn none_waits_for_one_that_has_ended() {
        let [first, second, third] = [(); 3].map(|()| Task::asleep());
        first.waker.wake_by_ref();
        second.waker.wake_by_ref();
        drop(first.future);
        assert!(second.is_scheduled.0.load(Relaxed));
        drop(second.future);
        second.waker.wake_by_ref();
        third.waker.wake_by_ref();
        assert!(third.is_scheduled.0.load(Relaxed));
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
    async fn no_wake_is_lost_between_threads() {
        const ROUNDS: usize = 5000;
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..6).map(|_| mpsc::unbounded_channel()).unzip();
        let (senders, mut tasks) = (Arc::new(senders), JoinSet::new());
        for mut receiver in receivers {
            let senders = senders.clone();
            tasks.spawn(thrifty(Box::pin(async move {
                let mut heard = 0;
                for _ in 0..ROUNDS {
                    senders.iter().for_each(|sender| sender.send(1).unwrap());
                    for _ in 0..senders.len() {
                        heard += receiver.recv().await.unwrap();
                    }
                }
                (heard, receiver)
            })));
        }
        assert_eq!(Vec::from_iter(tasks.join_all().await.into_iter().map(|(heard, _)| heard)), [6 * ROUNDS; 6]);
    }
}
