//! Real containers, looked at from inside. Each test runs on a private machine, and is left out without root.

mod confinement;
mod devices;
mod filesystem;
mod harness;
mod hosts;
mod labels;
mod lifecycle;
mod limits;
mod namespaces;
mod oci_runtime;
mod recovery;
mod seccomp;
mod sessions;
mod usage;
mod users;

/// The test harness owns `main`, so the runtime is entered just before it.
#[used]
#[expect(unsafe_code)]
// SAFETY: The section holds functions that take no arguments, and the standard library is ready when they run.
#[unsafe(link_section = ".init_array")]
static ENTER: extern "C" fn() = {
    extern "C" fn enter() {
        // As the program does.
        _ = rustix::thread::disable_transparent_huge_pages(true);
        coracle_runtime::enter();
    }
    enter
};
