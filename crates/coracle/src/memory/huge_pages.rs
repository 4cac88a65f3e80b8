//! Lets the heap have huge pages while it is large.
//!
//! Gigabytes of small pages make the processor look up a page for nearly every object. But huge ones would double an
//! idle cluster's memory, and the kernel would fill the holes of a heap that has shrunk. So mimalloc marks all its memory
//! as fit for them, and the process allows them only while it is large and near its peak.
#![allow(unsafe_code)]

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use rustix::{
    fs::{Mode, OFlags},
    thread::disable_transparent_huge_pages,
};

const LARGE: usize = 256 << 20;
/// A thread looks at the size of the process each time that it has asked mimalloc for this much.
const BETWEEN_LOOKS: usize = 16 << 20;
/// With this value of its option, mimalloc also gives back parts of a huge page.
const ALLOW_AND_SPLIT: std::ffi::c_long = 1;

static PEAK: AtomicUsize = AtomicUsize::new(0);
static ARE_ALLOWED: AtomicBool = AtomicBool::new(false);

/// It runs before mimalloc's own start, whose priority is 101.
#[used]
// SAFETY: the section holds functions without arguments, and this one needs nothing that is set up later.
#[unsafe(link_section = ".init_array.00100")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        _ = disable_transparent_huge_pages(true);
    }
    start
};

/// Call it before memory is first given back.
pub fn prepare() {
    mimalloc::option_set(mimalloc::sys::mi_option_allow_thp, ALLOW_AND_SPLIT);
}

/// For the allocator, so it allocates nothing.
#[inline]
pub(super) fn note_request(bytes: usize) {
    thread_local!(static REQUESTED: Cell<usize> = const { Cell::new(0) });
    REQUESTED.set(REQUESTED.get().saturating_add(bytes));
    if REQUESTED.get() >= BETWEEN_LOOKS {
        REQUESTED.set(0);
        look();
    }
}

/// Memory has been given back to the kernel.
pub(super) fn note_release() {
    if ARE_ALLOWED.load(Relaxed) {
        look();
    }
}

#[cold]
fn look() {
    let Some(resident) = resident_bytes() else { return };
    let allow = are_worthwhile(resident, PEAK.fetch_max(resident, Relaxed));
    ARE_ALLOWED.store(allow, Relaxed);
    _ = disable_transparent_huge_pages(!allow);
}

fn are_worthwhile(resident: usize, peak: usize) -> bool {
    resident >= LARGE && resident >= peak - peak / 16
}

fn resident_bytes() -> Option<usize> {
    let file = rustix::fs::open(c"/proc/self/statm", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut text = [0; 64];
    let length = rustix::io::read(file, &mut text).ok()?;
    let pages: usize = str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}

#[cfg(test)]
mod tests {
    use rustix::thread::transparent_huge_pages_are_disabled;

    use super::*;

    #[test]
    fn only_a_large_heap_near_its_peak_gets_them() {
        for (resident, peak, expected) in [(30, 30, false), (300, 290, true), (2900, 3000, true), (900, 3000, false)] {
            assert_eq!(are_worthwhile(resident << 20, peak << 20), expected, "{resident} of {peak} MiB");
        }
    }

    #[test]
    fn they_come_and_go_with_the_memory() {
        let are_allowed = || !transparent_huge_pages_are_disabled().unwrap();
        assert!(!are_allowed());
        let blocks = Vec::from_iter((0..2 * LARGE).step_by(1 << 20).map(|_| vec![1_u8; 1 << 20]));
        assert!(are_allowed());
        drop(blocks);
        mimalloc::collect(true);
        note_release();
        assert!(!are_allowed());
    }
}
