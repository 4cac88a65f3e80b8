//! Bounds on what clients keep open, under which a greedy one leaves room for the others.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// More would not be of use before memory ran out.
const MOST_DESCRIPTORS: u64 = 1 << 18;

/// How many descriptors the process can have. The first call raises its limit, which is often only 1,024.
///
/// Each listener takes a fixed part of them, so that no number of clients leaves the store and the node without any.
pub fn descriptors() -> usize {
    static RAISED: LazyLock<u64> = LazyLock::new(|| {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.map_or(MOST_DESCRIPTORS, |most| most.min(MOST_DESCRIPTORS));
        match current.filter(|&current| current < wanted) {
            Some(current) if setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_err() => current,
            _ => wanted,
        }
    });
    *RAISED as usize
}

/// A number of places. A holder gets one more only while it has fewer than are free, so the first to want them all gets
/// half, the next a quarter, and a newcomer still gets in.
#[derive(Clone)]
pub struct Shares(Arc<Mutex<Ledger>>);

struct Ledger {
    what: &'static str,
    free: usize,
    holders: HashMap<Arc<str>, Holding>,
}

#[derive(Default)]
struct Holding {
    places: usize,
    was_refused: bool,
}

/// A place, until it is dropped.
pub struct Share {
    of: Shares,
    holder: Arc<str>,
}

impl Shares {
    /// `what` names the things in the plural.
    pub fn new(what: &'static str, places: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger { what, free: places, holders: HashMap::new() })))
    }

    /// A refusal is a message for the holder. The log gets one for each time that a holder goes too far.
    pub fn take(&self, holder: &str) -> Result<Share, String> {
        let Ledger { what, free, holders } = &mut *self.0.lock();
        if *free == 0 {
            return Err(format!("there are too many open {what}"));
        }
        let holder = Arc::<str>::from(holder);
        let holding = holders.entry(holder.clone()).or_default();
        if holding.places >= *free {
            let refusal = format!("{holder} has {} open {what}, and the rest are kept for others", holding.places);
            if !std::mem::replace(&mut holding.was_refused, true) {
                tracing::warn!("{refusal}");
            }
            return Err(refusal);
        }
        (holding.places, *free) = (holding.places + 1, *free - 1);
        Ok(Share { of: self.clone(), holder })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = self.of.0.lock();
        ledger.free += 1;
        match ledger.holders.get_mut(&self.holder) {
            Some(holding) if holding.places > 1 => holding.places -= 1,
            _ => drop(ledger.holders.remove(&self.holder)),
        }
    }
}

/// A connection that keeps its place for as long as it lives, also after an upgrade has handed it on.
pub struct Counted<T> {
    pub io: T,
    _share: Share,
}

impl Share {
    pub fn of<T>(self, io: T) -> Counted<T> {
        Counted { io, _share: self }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Counted<T> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(context, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Counted<T> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        all: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        match all {
            // On a socket this is `send`, which unlike `writev` does not pass through the kernel's layer of files.
            [one] => self.poll_write(context, one),
            _ => Pin::new(&mut self.io).poll_write_vectored(context, all),
        }
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn a_counted_connection_writes_any_number_of_buffers() {
        let mut connection = Shares::new("things", 2).take("a").unwrap().of(Vec::new());
        for (buffers, length) in [(&["one "][..], 4), (&[], 0), (&["two ", "three"], 9)] {
            let buffers = Vec::from_iter(buffers.iter().map(|text| IoSlice::new(text.as_bytes())));
            assert_eq!(connection.write_vectored(&buffers).await.unwrap(), length);
        }
        assert_eq!(connection.io, b"one two three");
    }

    #[test]
    fn each_greedy_holder_gets_half_of_what_is_left() {
        let shares = Shares::new("things", 16);
        let grab = |holder| Vec::from_iter(std::iter::from_fn(|| shares.take(holder).ok()));
        let held = ["a", "b", "c", "d", "e", "f"].map(grab);
        assert_eq!(held.each_ref().map(Vec::len), [8, 4, 2, 1, 1, 0]);
        drop(held);
        assert!(shares.0.lock().holders.is_empty());
        let _all = grab("f");
        assert_eq!(shares.take("f").err().unwrap(), "f has 8 open things, and the rest are kept for others");
    }
}
