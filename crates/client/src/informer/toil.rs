//! A pass over a large cache takes seconds, for which it must not hold up the other tasks of its thread.

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::block_in_place;

/// A pass over fewer objects is over within milliseconds.
const MANY: usize = 500;

/// Does `work`, which goes through this many objects.
pub(super) fn pass<T>(objects: usize, work: impl FnOnce() -> T) -> T {
    if objects < MANY { work() } else { aside(work) }
}

/// Takes a lock that may be held for a whole pass.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|| aside(|| mutex.lock()))
}

fn aside<T>(work: impl FnOnce() -> T) -> T {
    let can_hand_over = Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
    if can_hand_over { block_in_place(work) } else { work() }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_run_during_a_long_pass() {
        let passing = tokio::spawn(async {
            let (sender, receiver) = mpsc::channel();
            tokio::spawn(async move { sender.send("ran") });
            pass(MANY, || receiver.recv())
        });
        assert_eq!(passing.await.unwrap(), Ok("ran"));
    }
}
