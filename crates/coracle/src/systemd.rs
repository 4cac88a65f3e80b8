//! Tells systemd when the service is ready.

use std::{
    env, io,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStrExt,
            net::{SocketAddr, UnixDatagram},
        },
    },
};

/// Does nothing outside a unit of `Type=notify`.
pub fn notify_ready() {
    let Some(socket) = env::var_os("NOTIFY_SOCKET") else { return };
    let notify = || -> io::Result<usize> {
        let address = match socket.as_bytes().strip_prefix(b"@") {
            Some(name) => SocketAddr::from_abstract_name(name)?,
            None => SocketAddr::from_pathname(&socket)?,
        };
        UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address)
    };
    if let Err(error) = notify() {
        tracing::warn!("cannot tell systemd that Coracle is ready: {error}");
    }
}
