//! Deletion, which finalizers and grace periods can draw out.

use coracle_api::{
    AnyKind, ApiError, Time,
    meta::{DeleteOptions, ListOptions, ObjectMeta},
    request::{Page, WriteOptions},
};
use futures_util::future::join_all;

use super::{Call, Outcome, call::Commit, options};
use crate::admission::Change;

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
/// How many of a collection's objects are deleted together, so that they share a commit.
const CONCURRENT_DELETES: usize = 64;

#[derive(Debug, PartialEq, Eq)]
enum Fate {
    Remove,
    Keep,
}

/// Whether admission still has to be asked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Consent {
    Needed,
    Given,
}

impl Call<'_> {
    pub async fn delete(&self, options: &DeleteOptions) -> Result<Outcome, ApiError> {
        self.remove(options, Consent::Needed).await
    }

    /// The last step of a request that admission has already seen in another form, such as an eviction.
    pub async fn delete_admitted(&self, options: &DeleteOptions) -> Result<Outcome, ApiError> {
        self.remove(options, Consent::Given).await
    }

    async fn remove(&self, options: &DeleteOptions, consent: Consent) -> Result<Outcome, ApiError> {
        let dry_run = options::check_delete(options)?;
        let call = Call {
            options: &WriteOptions { dry_run: dry_run || self.options.dry_run, ..WriteOptions::default() },
            ..*self
        };
        if options.propagation_policy.is_none() && options.orphan_dependents.is_none() {
            self.warnings.extend(self.served().strategy.profile.orphan_warning.map(str::to_owned));
        }
        loop {
            if let Some(outcome) = call.try_delete(options, consent).await? {
                return Ok(outcome);
            }
        }
    }

    pub(super) async fn delete_collection(
        &self,
        options: &DeleteOptions,
        selection: &ListOptions,
    ) -> Result<Page, ApiError> {
        options::check_delete(options)?;
        let page = self.list(selection).await?;
        // A refusal must not cancel the deletes beside it, which may still have addresses and ports to give back.
        for batch in page.items.chunks(CONCURRENT_DELETES) {
            let calls = Vec::from_iter(batch.iter().map(|object| Call { name: object.name(), ..*self }));
            let outcomes = join_all(calls.iter().map(|call| call.delete(options))).await;
            if let Some(error) = outcomes.into_iter().filter_map(Result::err).find(|error| !error.is_not_found()) {
                return Err(error);
            }
        }
        Ok(page)
    }

    async fn try_delete(&self, options: &DeleteOptions, consent: Consent) -> Result<Option<Outcome>, ApiError> {
        let stored = self.stored()?;
        let mut object = self.served().load(&stored).await?;
        self.check_preconditions(options, object.metadata())?;
        if consent == Consent::Needed {
            self.approve(Change::Delete(options), &*object).await?;
        }

        let fate = self.mark(&mut *object, options, Time::now());
        let bytes = self.served().encode(&mut *object).await?;
        let (commit, outcome): (_, fn(_) -> _) = match fate {
            Fate::Keep if self.served().holds(&stored, &bytes) => {
                return Ok(Some(Outcome::Object(self.present(stored).await?)));
            }
            Fate::Keep => (Commit::Update(stored.revision()), Outcome::Object),
            Fate::Remove => (Commit::Delete(stored.revision()), Outcome::Removed),
        };
        Ok(self.commit(commit, bytes, self.reserve_nothing(), None).await?.map(outcome))
    }

    pub fn check_preconditions(&self, options: &DeleteOptions, stored: &ObjectMeta) -> Result<(), ApiError> {
        let Some(wanted) = &options.preconditions else { return Ok(()) };
        self.check_precondition("UID", wanted.uid.as_ref(), &stored.uid)?;
        self.check_precondition("ResourceVersion", wanted.resource_version.as_ref(), &stored.resource_version)
    }

    /// Records the deletion in the object, and decides whether it must stay for now.
    fn mark(&self, object: &mut dyn AnyKind, options: &DeleteOptions, now: Time) -> Fate {
        let strategy = &self.served().strategy;
        let is_first = object.metadata().deletion_timestamp.is_none();
        if is_first && strategy.begin_deletion(object) {
            object.metadata_mut().deletion_timestamp = Some(now);
            self.set_collector_finalizer(object.metadata_mut(), options);
            return Fate::Keep;
        }
        if strategy.outlives_deletion(object) {
            return Fate::Keep;
        }
        let requested = options.grace_period_seconds.map(|seconds| if seconds < 0 { 1 } else { seconds });
        let granted = strategy.grace_period(object, requested);
        let meta = object.metadata_mut();
        match (meta.deletion_grace_period_seconds.filter(|seconds| !is_first && *seconds != 0), requested) {
            (Some(running), Some(shorter)) if shorter < running => shorten_grace(meta, running, shorter, now),
            (Some(_), _) => return Fate::Keep,
            (None, _) if is_first => granted.into_iter().for_each(|seconds| begin_grace(meta, seconds, now)),
            (None, _) => {}
        }
        self.set_collector_finalizer(meta, options);
        match (meta.finalizers.is_empty(), meta.deletion_grace_period_seconds) {
            (true, None | Some(0)) => return Fate::Remove,
            (false, None) if is_first => begin_grace(meta, 0, now),
            (false, None) => meta.deletion_grace_period_seconds = Some(0),
            _ => {}
        }
        Fate::Keep
    }

    /// Tells the garbage collector what becomes of the dependents.
    fn set_collector_finalizer(&self, meta: &mut ObjectMeta, options: &DeleteOptions) {
        let profile = self.served().strategy.profile;
        let known = |finalizer: &str| [ORPHAN, FOREGROUND].into_iter().find(|it| *it == finalizer);
        let wanted = match (options.orphan_dependents, options.propagation_policy.as_deref()) {
            _ if !profile.collects_dependents => None,
            (Some(true), _) | (_, Some("Orphan")) => Some(ORPHAN),
            (_, Some("Foreground")) => Some(FOREGROUND),
            (Some(false), _) | (_, Some(_)) => None,
            (None, None) => {
                meta.finalizers.iter().find_map(|it| known(it)).or(profile.orphans_by_default.then_some(ORPHAN))
            }
        };
        meta.finalizers.retain(|finalizer| known(finalizer).is_none_or(|it| Some(it) == wanted));
        let missing = wanted.filter(|wanted| !meta.finalizers.iter().any(|it| it == wanted));
        meta.finalizers.extend(missing.map(str::to_owned));
    }
}

fn begin_grace(meta: &mut ObjectMeta, seconds: i64, now: Time) {
    (meta.deletion_timestamp, meta.deletion_grace_period_seconds) = (Some(now.plus_seconds(seconds)), Some(seconds));
    if meta.generation > 0 {
        meta.generation = meta.generation.saturating_add(1);
    }
}

/// The shorter period counts from the first deletion. One that has already run out leaves a second, because zero
/// would remove the object without waiting for whoever is shutting it down.
fn shorten_grace(meta: &mut ObjectMeta, running: i64, shorter: i64, now: Time) {
    let deadline = meta.deletion_timestamp.unwrap_or(now).plus_seconds(shorter - running);
    meta.deletion_timestamp = Some(deadline.max(now));
    meta.deletion_grace_period_seconds = Some(if deadline < now { shorter.min(1) } else { shorter });
}
