//! Has the processor fetch memory before it is read. Reading the fields of a cold object waits for each cache line in turn.

const CACHE_LINE_BYTES: usize = 64;
/// Within longer runs the processor looks ahead by itself.
const MOST_BYTES: usize = 4096;

pub fn preload(bytes: &[u8]) {
    bytes.iter().take(MOST_BYTES).step_by(CACHE_LINE_BYTES).for_each(fetch);
}

/// Unlike a read, this does not hold up the instructions after it.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn fetch(byte: &u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every such processor has SSE, and a hint changes no memory.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn fetch(byte: &u8) {
    std::hint::black_box(*byte);
}
