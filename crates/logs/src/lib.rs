//! The program's own log: one line for each message, as text or JSON, with a level for each module.
//!
//! Everything else logs through `tracing`. A line carries the fields of its [`Subject`] and of every span around it,
//! which is how a message deep in the pipeline comes to name its request, and one in a planner its controller and
//! object. Open such spans with `error_span!`, so that they exist at every level.

mod levels;
mod lines;
mod subject;

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    io,
    panic::{self, PanicHookInfo},
    sync::OnceLock,
};

use parking_lot::Mutex;
use tracing_subscriber::{Registry, filter::Targets, layer::SubscriberExt, reload};

use crate::lines::Lines;
pub use crate::{
    levels::{Levels, LevelsError},
    lines::Format,
    subject::{About, Subject, about, about_now, subject},
};

struct Control {
    filter: reload::Handle<Targets, Registry>,
    levels: Mutex<Levels>,
}

static CONTROL: OnceLock<Control> = OnceLock::new();

/// Sends this process's log to standard error. Only the first call counts.
pub fn start(format: Format, levels: Levels) {
    let (layer, filter) = reload::Layer::new(levels.targets());
    let subscriber = Registry::default().with(layer).with(Lines::new(format, io::stderr));
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        CONTROL.get_or_init(|| Control { filter, levels: Mutex::new(levels) });
        panic::set_hook(Box::new(log_panic));
    }
}

/// As a line of the log it names the request, the object or the pod that it has cost.
fn log_panic(panic: &PanicHookInfo) {
    let backtrace = Some(Backtrace::capture()).filter(|it| it.status() == BacktraceStatus::Captured);
    let (at, backtrace) = (panic.location().map(ToString::to_string), backtrace.map(|it| it.to_string()));
    tracing::error!(at, backtrace, "panic: {}", panic.payload_as_str().unwrap_or_default());
}

/// The levels in force, if the log has been started.
pub fn levels() -> Option<Levels> {
    CONTROL.get().map(|control| control.levels.lock().clone())
}

/// Replaces all levels at once.
pub fn set_levels(levels: Levels) {
    if let Some(control) = CONTROL.get() {
        let mut current = control.levels.lock();
        if control.filter.reload(levels.targets()).is_ok() {
            *current = levels;
        }
    }
}
