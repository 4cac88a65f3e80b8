//! The allocator, and when it gives freed memory back to the kernel.

mod comparing;
pub mod huge_pages;
mod recycling;

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

#[global_allocator]
static ALLOCATOR: recycling::Recycling = recycling::Recycling;

/// Memory that is given back must be faulted in again, so a busy thread does it seldom.
const PAUSE: Duration = Duration::from_secs(5);

/// For a thread that is about to sleep. By itself mimalloc gives memory back only in the course of further work, so a
/// quiet cluster would keep all that its start or its last burst has freed.
pub fn give_back() {
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() >= PAUSE {
        recycling::release();
        mimalloc::collect(true);
        huge_pages::note_release();
        LAST.set(Instant::now());
    }
}
