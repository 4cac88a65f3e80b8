//! Keeps comparisons of empty strings away from the C library. The linker sends all calls of its functions here.
//!
//! An empty string points to no memory. With AVX-512, glibc still reads it under an empty mask, and the processor looks
//! for the page each time: that takes 200 ns in a virtual machine, where other short strings take 1. Most strings of an
//! API object are empty.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn __real_memcmp(left: *const c_void, right: *const c_void, length: usize) -> c_int;
}

/// # Safety
///
/// Both pointers must be valid for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memcmp(left: *const c_void, right: *const c_void, length: usize) -> c_int {
    // SAFETY: it asks the same of its caller.
    if length == 0 { 0 } else { unsafe { __real_memcmp(left, right, length) } }
}

/// # Safety
///
/// Both pointers must be valid for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_bcmp(left: *const c_void, right: *const c_void, length: usize) -> c_int {
    // SAFETY: it asks the same of its caller.
    unsafe { __wrap_memcmp(left, right, length) }
}

#[cfg(test)]
mod tests {
    use std::{cmp::Ordering::*, hint::black_box};

    #[test]
    fn strings_still_compare_as_they_should() {
        let cases = [("", "", Equal), ("", "a", Less), ("ab", "ab", Equal), ("ab", "ac", Less), ("é", "ab", Greater)];
        for (left, right, order) in cases.map(black_box) {
            assert_eq!((left.cmp(right), left == right), (order, order == Equal), "{left:?} and {right:?}");
        }
    }
}
