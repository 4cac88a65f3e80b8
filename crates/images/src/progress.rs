//! How far a pull has got.

use std::fmt;

use parking_lot::Mutex;

/// In bytes of layers as they arrive. Those that the node has already count as done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    /// Zero until the manifest is there.
    pub total: u64,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [done, total] = [self.done, self.total].map(|bytes| bytes as f64 / 1e6);
        match self {
            Self { total: 0, .. } => f.write_str("waiting for the registry"),
            _ if self.done < self.total => write!(f, "{done:.1} of {total:.1} MB"),
            _ => write!(f, "unpacking {total:.1} MB"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Meter(Mutex<Progress>);

impl Meter {
    pub fn start(&self, total: u64) {
        *self.0.lock() = Progress { done: 0, total };
    }

    pub fn advance(&self, bytes: u64) {
        let mut progress = self.0.lock();
        progress.done = progress.done.saturating_add(bytes);
    }

    pub fn read(&self) -> Progress {
        *self.0.lock()
    }
}
