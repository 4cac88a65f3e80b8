//! Work in another network namespace, on a thread that ends with it so that nothing else runs there.

use std::os::fd::BorrowedFd;
use std::{io, panic, thread};

use rustix::thread::{LinkNameSpaceType, UnshareFlags};

pub fn run_in<T: Send>(namespace: BorrowedFd, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    on_new_thread(|| {
        rustix::thread::move_into_link_name_space(namespace, Some(LinkNameSpaceType::Network))?;
        work()
    })
}

/// The namespace is new, and vanishes with all that `work` made in it.
pub fn run_in_scratch<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    on_new_thread(|| {
        // SAFETY: the hazard of `unshare` is a private descriptor table, which is not asked for.
        #[expect(unsafe_code)]
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }?;
        Ok(work())
    })
}

fn on_new_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, work)?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}
