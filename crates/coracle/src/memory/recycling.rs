//! Gives a thread the block that it has just freed, which is still in the processor's cache.
//!
//! mimalloc hands out every other free block of a page first. In a large heap those are all cold, and fetching them
//! was the largest single cost of a busy cluster.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout},
    cell::Cell,
    ptr,
};

use mimalloc::MiMalloc;

use super::huge_pages;

const ALIGNMENT: usize = 16;
const LARGEST: usize = 16 << 10;
const CLASSES: usize = Class::of_size(LARGEST).index + 1;
/// A thread keeps blocks of a class until it has this much of them.
const KEPT_BYTES: isize = 8 << 10;

pub struct Recycling;

/// The sizes are mimalloc's own, so rounding up to them wastes nothing more.
#[derive(Clone, Copy, PartialEq)]
struct Class {
    index: usize,
    size: usize,
}

impl Class {
    /// Steps of 16 bytes up to 128, and from there four steps to each doubling.
    #[inline(always)]
    const fn of_size(size: usize) -> Self {
        let last = size - 1;
        let shift = (last | 127).ilog2() as usize - 2;
        Self { index: 4 * (shift - 4) + (last >> shift), size: (last | ((1 << shift) - 1)) + 1 }
    }

    #[inline(always)]
    fn of(layout: Layout) -> Option<Self> {
        let is_small = layout.size().wrapping_sub(1) < LARGEST && layout.align() <= ALIGNMENT;
        if is_small { Some(Self::of_size(layout.size())) } else { None }
    }

    fn layout(self) -> Layout {
        // SAFETY: the alignment is a power of two, and the size is small.
        unsafe { Layout::from_size_align_unchecked(self.size, ALIGNMENT) }
    }
}

/// Free blocks of one class. Each begins with the address of the one below it.
struct Stack {
    top: Cell<*mut u8>,
    /// In bytes. There is none before the thread has its [`Cleaner`], or after that has run.
    room: Cell<isize>,
}

impl Stack {
    #[inline(always)]
    fn pop(&self, class: Class) -> Option<*mut u8> {
        let block = Some(self.top.get()).filter(|block| !block.is_null())?;
        // SAFETY: `push` has written an address there, and nobody has had the block since.
        self.top.set(unsafe { block.cast::<*mut u8>().read() });
        self.room.set(self.room.get() + class.size.cast_signed());
        Some(block)
    }

    /// Whether there was room. The caller must own `block`, and it must have the layout of `class`.
    #[inline(always)]
    unsafe fn push(&self, block: *mut u8, class: Class) -> bool {
        let has_room = self.room.get() > 0;
        if has_room {
            // SAFETY: every class is large and aligned enough for an address.
            unsafe { block.cast::<*mut u8>().write(self.top.replace(block)) };
            self.room.set(self.room.get() - class.size.cast_signed());
        }
        has_room
    }
}

/// It has no `Drop`, so that reaching it needs no check. [`Cleaner`] has that.
struct Stacks([Stack; CLASSES]);

impl Stacks {
    fn set_room(&self, bytes: isize) {
        self.0.iter().for_each(|stack| stack.room.set(bytes));
    }

    fn empty(&self) {
        let mut size = 0;
        for stack in &self.0 {
            let class = Class::of_size(size + 1);
            while let Some(block) = stack.pop(class) {
                // SAFETY: it came from mimalloc with this layout, and the stack was its only owner.
                unsafe { MiMalloc.dealloc(block, class.layout()) };
            }
            size = class.size;
        }
    }
}

struct Cleaner;

impl Drop for Cleaner {
    fn drop(&mut self) {
        release();
        KEPT.with(|kept| kept.set_room(0));
    }
}

thread_local! {
    static KEPT: Stacks =
        const { Stacks([const { Stack { top: Cell::new(ptr::null_mut()), room: Cell::new(0) } }; CLASSES]) };
    static CLEANER: Cleaner = {
        KEPT.with(|kept| kept.set_room(KEPT_BYTES));
        Cleaner
    };
}

/// Frees the blocks that this thread keeps.
pub fn release() {
    KEPT.with(Stacks::empty);
}

#[inline(always)]
fn stack<'a>(class: Class) -> &'a Stack {
    // SAFETY: it has no `Drop` and so lasts as long as the thread, which a reference to cells cannot leave.
    unsafe { &(*KEPT.with(ptr::from_ref)).0[class.index] }
}

/// What mimalloc is asked for.
fn rounded(layout: Layout) -> Layout {
    Class::of(layout).map_or(layout, Class::layout)
}

#[inline(never)]
unsafe fn make(layout: Layout) -> *mut u8 {
    _ = CLEANER.try_with(|_| ());
    huge_pages::note_request(layout.size());
    // SAFETY: rounding keeps a layout valid.
    unsafe { MiMalloc.alloc(rounded(layout)) }
}

#[inline(never)]
unsafe fn free(block: *mut u8, layout: Layout) {
    // SAFETY: `make` has asked for the same layout.
    unsafe { MiMalloc.dealloc(block, rounded(layout)) }
}

// SAFETY: every block is mimalloc's. One of a class always has the layout of that class, which suits every layout in it,
// and is owned by either its user or one stack.
unsafe impl GlobalAlloc for Recycling {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let kept = Class::of(layout).and_then(|class| stack(class).pop(class));
        // SAFETY: the layout is the caller's.
        kept.unwrap_or_else(|| unsafe { make(layout) })
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a block that `alloc` has made for this layout.
        unsafe {
            if !Class::of(layout).is_some_and(|class| stack(class).push(block, class)) {
                free(block, layout);
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: rounding keeps a layout valid.
        unsafe { MiMalloc.alloc_zeroed(rounded(layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a layout, and that `block` is its own and has `layout`.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            match (Class::of(layout), Class::of(wanted)) {
                (None, None) => MiMalloc.realloc(block, layout, size),
                (old, new) if old == new => block,
                _ => {
                    let moved = self.alloc(wanted);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, layout.size().min(size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_has_the_smallest_class_that_holds_it() {
        let mut last = Class::of_size(1);
        assert_eq!((last.index, last.size), (0, ALIGNMENT));
        for size in 1..=LARGEST {
            let class = Class::of_size(size);
            assert_eq!(class.index, last.index + usize::from(size > last.size), "{size}");
            assert!(
                class.size.is_multiple_of(ALIGNMENT) && (size..=size + (size / 4).max(15)).contains(&class.size),
                "{size}"
            );
            assert!(class.index != last.index || class.size == last.size, "{size}");
            last = class;
        }
    }

    #[test]
    fn the_latest_block_comes_back_and_only_so_many_are_kept() {
        let kept = || KEPT_BYTES - stack(Class::of_size(1024)).room.get();
        let address = |block: Vec<u8>| block.as_ptr().addr();
        release();
        assert_eq!(address(Vec::with_capacity(1000)), address(Vec::with_capacity(1024)));
        drop(Vec::from_iter((0..100).map(|_| Vec::<u8>::with_capacity(1024))));
        assert_eq!(kept(), KEPT_BYTES);
        release();
        assert_eq!(kept(), 0);
    }

    #[test]
    fn a_block_keeps_its_content_as_it_grows_and_shrinks_through_all_classes() {
        let (pattern, mut bytes) = (Vec::from_iter((0..251).cycle().take(2 * LARGEST)), Vec::<u8>::new());
        for piece in pattern.chunks(13) {
            bytes.reserve_exact(piece.len());
            bytes.extend_from_slice(piece);
        }
        for length in (1..=pattern.len()).rev().step_by(13) {
            bytes.truncate(length);
            bytes.shrink_to_fit();
            assert!(bytes == pattern[..length] && vec![0; length].iter().all(|byte: &u8| *byte == 0));
        }
    }
}
