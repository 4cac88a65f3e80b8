//! The runtime interface on a real containerd. Only the suite `containerd` of `cargo xtask interop` runs these.

mod bench;
mod lifecycle;
mod sessions;
