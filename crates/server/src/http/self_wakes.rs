//! Polls a future again at once if it has woken itself.
//!
//! An HTTP/1.1 connection does that whenever it hands a request's body to its handler. Tokio takes it for a yield, and
//! rouses another thread to take the task.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::AcqRel},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures_util::task::AtomicWaker;

const POLLING: u8 = 1;
const WOKEN: u8 = 2;
/// One that wakes itself again and again does mean to yield.
const MOST_POLLS: usize = 2;

#[derive(Default)]
struct Relay {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.fetch_or(WOKEN, AcqRel) & POLLING == 0 {
            self.task.wake();
        }
    }
}

pub fn absorbed<F: Future + Unpin>(mut work: F) -> impl Future<Output = F::Output> {
    let relay = Arc::<Relay>::default();
    let waker = Waker::from(relay.clone());
    poll_fn(move |context| {
        relay.task.register(context.waker());
        for _ in 0..MOST_POLLS {
            relay.state.swap(POLLING, AcqRel);
            let progress = Pin::new(&mut work).poll(&mut Context::from_waker(&waker));
            if relay.state.swap(0, AcqRel) & WOKEN == 0 || progress.is_ready() {
                return progress;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::{sync::oneshot, task::yield_now};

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
    async fn one_wake_is_absorbed_and_none_is_lost() {
        assert_eq!([1, 2].map(|times| absorbed(waking_itself(times)).now_or_never()), [Some(()), None]);
        absorbed(waking_itself(5)).await;

        let (sender, receiver) = oneshot::channel();
        let waiting = tokio::spawn(absorbed(receiver));
        yield_now().await;
        sender.send(7).unwrap();
        assert_eq!(waiting.await.unwrap(), Ok(7));
    }
}
