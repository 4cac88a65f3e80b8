//! Keeps the futures that few requests need out of those that all do.

use futures_util::future::BoxFuture;

/// A mere `Box::pin` moves only the state. The code would still be inlined, and spread a get over dozens of pages.
#[inline(never)]
pub fn apart<'a, T>(work: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
    Box::pin(work)
}
