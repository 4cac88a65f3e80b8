//! The signals that end the program.

use std::io;

use coracle_node::Stopper;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

use crate::systemd;

/// Ctrl-C and SIGTERM leave the pods running. SIGPWR stops them first, and so does SIGTERM while the host shuts down.
pub fn stopper() -> io::Result<Stopper> {
    let stopper = Stopper::default();
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (mut power, own) = (signal(SignalKind::from_raw(Signal::POWER.as_raw()))?, stopper.clone());
    tokio::spawn(async move {
        let asked = async {
            let is_host_going_down = tokio::select! {
                _ = terminate.recv() => systemd::is_shutting_down().await,
                _ = power.recv() => true,
            };
            if is_host_going_down {
                systemd::while_asking_for_time(own.with_host()).await;
            }
        };
        tokio::select! {
            () = asked => {}
            _ = interrupt.recv() => {}
        }
        own.now.cancel();
    });
    Ok(stopper)
}
