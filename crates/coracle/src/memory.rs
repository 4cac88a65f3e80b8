//! The allocator, and when it gives freed memory back to the kernel.

use std::{
    cell::Cell,
    fs,
    time::{Duration, Instant},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Memory that is given back must be faulted in again, so a busy thread does it seldom.
const PAUSE: Duration = Duration::from_secs(5);
/// Above this size, huge pages save more time than they waste memory.
const LARGE_BYTES: usize = 256 << 20;
/// The setting of mimalloc with which it also gives memory back in whole huge pages only.
const UNBROKEN_HUGE_PAGES: std::ffi::c_long = 2;

/// For a thread that is about to sleep. By itself mimalloc gives memory back only in the course of further work, so a
/// quiet cluster would keep all that its start or its last burst has freed.
pub fn give_back() {
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() >= PAUSE {
        mimalloc::collect(true);
        LAST.set(Instant::now());
        if resident_pages().is_some_and(|pages| pages * rustix::param::page_size() > LARGE_BYTES) {
            allow_huge_pages();
        }
    }
}

fn resident_pages() -> Option<usize> {
    fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()
}

/// It holds for the memory that is reserved from now on.
fn allow_huge_pages() {
    if rustix::thread::disable_transparent_huge_pages(false).is_ok() {
        mimalloc::option_set(mimalloc::sys::mi_option_allow_thp, UNBROKEN_HUGE_PAGES);
    }
}
