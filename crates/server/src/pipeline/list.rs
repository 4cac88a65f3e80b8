//! Lists, whose pages all come from one snapshot.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use coracle_api::{
    ApiError, Object, Revision,
    meta::{ListMeta, ListOptions},
    request::Page,
};
use coracle_store::{Range, ReadError, Snapshot};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Call, Pipeline, options, selection::Selection};

/// How long a request waits for a revision that the store has not reached.
const PATIENCE: Duration = Duration::from_secs(3);

/// Where the next page begins.
#[derive(Deserialize, Serialize)]
struct Continuation {
    /// `None` goes on with whatever is current.
    revision: Option<u64>,
    namespace: String,
    name: String,
}

impl Continuation {
    fn parse(token: &str) -> Result<Self, ApiError> {
        let parsed = BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|json| serde_json::from_slice(&json).ok());
        parsed.ok_or_else(|| ApiError::bad_request("invalid continue token"))
    }

    fn token(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).expect("strings and numbers are JSON"))
    }

    /// Offers to go on without the snapshot.
    fn expired(self) -> ApiError {
        let mut error = ApiError::expired(
            "The provided continue parameter is too old to display a consistent list result. \
             List again, or go on inconsistently with the continue token of this answer.",
        );
        error.0.metadata.r#continue = Self { revision: None, ..self }.token();
        error
    }
}

impl Pipeline {
    /// Makes sure that what is read next is not older than `resource_version`.
    pub async fn reach(&self, resource_version: &str) -> Result<Option<Revision>, ApiError> {
        let Some(requested) = options::revision(resource_version)? else { return Ok(None) };
        match timeout(PATIENCE, self.store.reached(requested)).await {
            Ok(()) => Ok(Some(requested)),
            Err(_) => Err(unreadable(ReadError::Future { requested, current: self.store.revision() })),
        }
    }
}

impl Call<'_> {
    pub async fn list(&self, options: &ListOptions) -> Result<Page, ApiError> {
        options::check_list(options)?;
        let selection = Selection::new(self, options)?;
        let (snapshot, range) = self.snapshot(options, &selection).await?;
        let mut metadata = ListMeta { resource_version: snapshot.revision().to_string(), ..ListMeta::default() };

        let is_one_scope = !self.namespace.is_empty() || !self.resource().namespaced;
        if let Some(name) = selection.name().filter(|_| is_one_scope && options.r#continue.is_empty()) {
            let items = self.take(&mut snapshot.get(self.namespace, name).into_iter(), &selection, 1).await?;
            return Ok(Page { metadata, items });
        }
        let limit = usize::try_from(options.limit).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let mut rest = snapshot.iter(&range).peekable();
        let items = self.take(&mut rest, &selection, limit).await?;
        if let (Some(last), Some(_)) = (items.last(), rest.peek()) {
            let (namespace, name) = (last.namespace().into(), last.name().into());
            metadata.r#continue = Continuation { revision: Some(snapshot.revision().0), namespace, name }.token();
            metadata.remaining_item_count = selection.is_everything().then(|| rest.count() as i64);
        }
        Ok(Page { metadata, items })
    }

    /// Up to `limit` selected objects, as this resource shows them. It reads nothing past the last of a full page.
    pub(super) async fn take(
        &self,
        stored: &mut (dyn Iterator<Item = &Object> + Send),
        selection: &Selection,
        limit: usize,
    ) -> Result<Vec<Object>, ApiError> {
        let mut items = Vec::new();
        loop {
            let mut batch: Vec<_> =
                stored.filter(|it| selection.matches(it)).take(limit - items.len()).cloned().collect();
            if batch.is_empty() {
                return Ok(items);
            }
            self.served().present_all(&mut batch).await?;
            items.extend(batch.into_iter().filter(|shown| selection.content.matches(shown)));
        }
    }

    /// A get among objects that are not stored.
    pub(super) fn pick(&self, objects: Vec<Object>) -> Result<Object, ApiError> {
        let found = objects.into_iter().find(|object| object.name() == self.name);
        found.ok_or_else(|| ApiError::not_found(self.resource(), self.name))
    }

    /// A list of objects that are not stored, which has no revision and no pages.
    pub(super) fn select(&self, mut items: Vec<Object>, options: &ListOptions) -> Result<Page, ApiError> {
        let selection = Selection::new(self, options)?;
        items.retain(|object| selection.matches(object));
        Ok(Page { items, ..Page::default() })
    }

    async fn snapshot(&self, options: &ListOptions, selection: &Selection) -> Result<(Snapshot, Range), ApiError> {
        let (collection, range) = (&self.served().collection, Range::namespace(self.namespace));
        if !options.r#continue.is_empty() {
            let from = Continuation::parse(&options.r#continue)?;
            let range = range.after(&from.namespace, &from.name);
            let snapshot = from.revision.map_or(Ok(collection.snapshot()), |at| collection.snapshot_at(Revision(at)));
            return Ok((snapshot.map_err(|_| from.expired())?, range));
        }
        // Before resourceVersionMatch, a limit was the way to ask for an exact version.
        let is_exact = options.resource_version_match == options::EXACT
            || (options.resource_version_match.is_empty() && options.limit > 0);
        match self.pipeline.reach(&options.resource_version).await? {
            Some(revision) if is_exact => Ok((collection.snapshot_at(revision).map_err(unreadable)?, range)),
            _ => Ok((collection.snapshot_where(|field| selection.required(field)), range)),
        }
    }
}

fn unreadable(cause: ReadError) -> ApiError {
    match cause {
        ReadError::Expired(_) => ApiError::expired(cause),
        ReadError::Future { .. } => ApiError::new(504, "Timeout", format!("Timeout: {cause}"))
            .with_cause("ResourceVersionTooLarge", "", "Too large resource version")
            .retry_after(1),
    }
}
