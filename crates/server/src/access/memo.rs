//! Remembers answers that are costly to get. Reads take no lock that all keys share.

use std::{
    any::Any,
    marker::PhantomData,
    pin::{Pin, pin},
    sync::Arc,
    time::{Duration, Instant},
};

use moka::{Expiry, future::Cache};
use ring::digest::{Context, SHA256};

const MAX_BYTES: u64 = 8 << 20;
/// What the cache itself needs for an entry.
const ENTRY_BYTES: usize = 256;

/// Only a digest of each question is kept, so the cache holds no token, and a long question costs no more room.
type Key = [u8; 32];

#[derive(Clone)]
pub struct Kept<V> {
    pub value: V,
    pub lifetime: Duration,
    /// About how much memory the value holds.
    pub bytes: usize,
}

/// The cache is compiled to a quarter of a megabyte for each type that it holds, so all memos give it this one.
type Erased = Arc<dyn Any + Send + Sync>;

pub struct Memo<V, E>(Cache<Key, Kept<Erased>>, PhantomData<(V, E)>);

impl<V, E> Default for Memo<V, E> {
    fn default() -> Self {
        Self(new_cache(), PhantomData)
    }
}

impl<V: Clone + Send + Sync + 'static, E: Send + Sync + 'static> Memo<V, E> {
    /// Those who ask the same question at the same time share one `ask`. A failure is not remembered.
    pub async fn recall(
        &self,
        question: &[&[u8]],
        ask: impl Future<Output = Result<Kept<V>, E>> + Send,
    ) -> Result<V, Arc<E>> {
        const SAME: &str = "a memo holds only its own types";
        let ask: Pin<&mut (dyn Future<Output = _> + Send)> = pin!(async {
            let Kept { value, lifetime, bytes } = ask.await.map_err(|failure| Arc::new(failure) as Erased)?;
            Ok::<_, Erased>(Kept { value: Arc::new(value) as Erased, lifetime, bytes })
        });
        match self.0.try_get_with(key(question), ask).await {
            Ok(kept) => Ok(kept.value.downcast_ref::<V>().expect(SAME).clone()),
            Err(failure) => Err(Erased::clone(&failure).downcast().expect(SAME)),
        }
    }
}

fn new_cache() -> Cache<Key, Kept<Erased>> {
    let weigh = |_: &Key, kept: &Kept<Erased>| (ENTRY_BYTES + kept.bytes).try_into().unwrap_or(u32::MAX);
    Cache::builder().max_capacity(MAX_BYTES).weigher(weigh).expire_after(OwnLifetime).build()
}

fn key(parts: &[&[u8]]) -> Key {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(&part.len().to_be_bytes());
        digest.update(part);
    }
    digest.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
}

struct OwnLifetime;

impl<V> Expiry<Key, Kept<V>> for OwnLifetime {
    fn expire_after_create(&self, _: &Key, kept: &Kept<V>, _: Instant) -> Option<Duration> {
        Some(kept.lifetime)
    }

    fn expire_after_update(&self, _: &Key, kept: &Kept<V>, _: Instant, _: Option<Duration>) -> Option<Duration> {
        Some(kept.lifetime)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn recall(memo: &Memo<u32, ()>, question: &[&[u8]], answer: Option<u32>, lifetime: Duration) -> Option<u32> {
        memo.recall(question, async { answer.map(|value| Kept { value, lifetime, bytes: 1 << 20 }).ok_or(()) })
            .await
            .ok()
    }

    #[tokio::test]
    async fn an_answer_is_kept_for_its_own_lifetime_and_a_failure_is_not() {
        let (memo, long) = (Memo::default(), Duration::from_hours(1));
        assert_eq!(recall(&memo, &[b"ab"], None, long).await, None);
        assert_eq!(recall(&memo, &[b"ab"], Some(1), Duration::ZERO).await, Some(1));
        assert_eq!(recall(&memo, &[b"ab"], Some(2), long).await, Some(2));
        assert_eq!(recall(&memo, &[b"ab"], Some(3), long).await, Some(2));
        assert_eq!(recall(&memo, &[b"a", b"b"], Some(4), long).await, Some(4));
    }

    #[tokio::test]
    async fn it_stays_within_its_bytes() {
        let memo = Memo::default();
        for number in 0..100_u32 {
            recall(&memo, &[&number.to_be_bytes()], Some(number), Duration::from_hours(1)).await;
        }
        memo.0.run_pending_tasks().await;
        assert!((1..8).contains(&memo.0.entry_count()));
    }
}
