use coracle_api::{
    AnyKind, ApiError, Object,
    meta::{DeleteOptions, Preconditions},
};
use rand::seq::IndexedRandom;
use uuid::Uuid;

use super::{Call, Outcome, call::Commit};
use crate::{admission::Change, operations::Operation};

/// Without vowels and look-alike digits, so that no words come of it.
const SUFFIX_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const MAX_PREFIX_BYTES: usize = 63 - SUFFIX_LENGTH;
const NAME_ATTEMPTS: usize = 8;

impl Call<'_> {
    /// Creates an object that has its defaults and its namespace.
    pub async fn create(&self, mut object: Box<dyn AnyKind>, sent_json: &[u8]) -> Result<Object, ApiError> {
        // Cleared first, so that the client does not come to own them.
        clear_system_fields(&mut *object);
        self.track_sent(&mut *object, sent_json)?;
        self.admit_new(&mut object).await?;
        if object.metadata().name.is_empty() && !object.metadata().generate_name.is_empty() {
            return self.insert_under_generated_name(&*object).await;
        }
        let name = object.metadata().name.clone();
        self.insert(object).await?.ok_or_else(|| self.name_taken(&name))
    }

    /// Carries out a create that stores no object of its own, such as a binding or a review.
    pub(super) async fn perform(&self, operation: Operation, mut body: Box<dyn AnyKind>) -> Result<Outcome, ApiError> {
        // In the body of a subresource, the uid is a precondition on its parent.
        if self.endpoint.subresource.is_none() {
            clear_system_fields(&mut *body);
        }
        self.mutate(Change::Create, &mut body).await?;
        self.approve(Change::Create, &*body).await?;
        operation(*self, body).await
    }

    /// Clears what only the server may set, and lets admission change the rest.
    pub(super) async fn admit_new(&self, object: &mut Box<dyn AnyKind>) -> Result<(), ApiError> {
        clear_system_fields(&mut **object);
        self.await_prerequisites(&**object).await;
        self.mutate(Change::Create, object).await?;
        self.deduplicate_owners(&mut **object);
        Ok(())
    }

    /// Validates and stores an admitted object. `None` means that its name is taken.
    pub(super) async fn insert(&self, mut object: Box<dyn AnyKind>) -> Result<Option<Object>, ApiError> {
        self.prevent_escalation(&*object, None).await?;
        let (strategy, context) = (&self.served().strategy, self.context());
        let meta = object.metadata_mut();
        (meta.uid, meta.creation_timestamp) = (Uuid::new_v4().to_string(), Some(context.now));
        let name = meta.name.clone();
        let call = Call { name: &name, ..*self };

        strategy.prepare_create(&mut *object, context);
        let reserved = call.reserve(&mut *object, None)?;
        self.warnings.extend(strategy.validate_create(&*object)?);
        strategy.canonicalize(&mut *object);
        call.approve(Change::Create, &*object).await?;
        if !matches!(&*object.metadata().resource_version, "" | "0") {
            return Err(ApiError::bad_request("resourceVersion should not be set on objects to be created"));
        }
        let bytes = self.served().encode(&mut *object).await?;
        // Webhooks may have taken longer than the namespace takes to go.
        self.require_open_namespace(&name)?;
        let share = call.take_share(None, &*object)?;
        drop(object);
        let created = call.commit(Commit::Create, bytes, reserved, share).await?;
        if let Some(created) =
            created.as_ref().filter(|_| self.require_open_namespace(&name).is_err() || self.is_undefined())
        {
            Box::pin(call.sweep(created)).await;
        }
        Ok(created)
    }

    /// A definition's clean-up waits for the creates of its own server, but not for those of others.
    fn is_undefined(&self) -> bool {
        self.pipeline.store.is_shared() && self.pipeline.catalog.definitions.is_ending(self.served())
    }

    /// Deletes an object whose namespace or definition began to end during its commit, and may have been found empty already.
    async fn sweep(&self, created: &Object) {
        let preconditions = Preconditions { uid: Some(created.meta().uid().into()), resource_version: None };
        let options = DeleteOptions { preconditions: Some(preconditions.into()), ..DeleteOptions::default() };
        if let Err(error) = self.delete_admitted(&options).await
            && !error.is_not_found()
            && !error.is_conflict()
        {
            tracing::warn!("an object may outlast its namespace: {error}");
        }
    }

    async fn insert_under_generated_name(&self, unnamed: &dyn AnyKind) -> Result<Object, ApiError> {
        let prefix = &unnamed.metadata().generate_name;
        for _ in 0..NAME_ATTEMPTS {
            let mut object = unnamed.boxed_clone();
            object.metadata_mut().name = generate_name(prefix);
            if let Some(created) = self.insert(object).await? {
                return Ok(created);
            }
        }
        let mut error = ApiError::already_exists(self.resource(), prefix).retry_after(1);
        error.0.message += ", the server was not able to generate a unique name for the object";
        Err(error)
    }

    fn name_taken(&self, name: &str) -> ApiError {
        let mut error = ApiError::already_exists(self.resource(), name);
        let holder = self.served().collection.get(self.namespace, name);
        if holder.is_some_and(|holder| holder.meta().deletion_timestamp().is_some()) {
            error.0.message.insert_str(0, "object is being deleted: ");
        }
        error
    }
}

fn clear_system_fields(object: &mut dyn AnyKind) {
    let meta = object.metadata_mut();
    (meta.creation_timestamp, meta.deletion_timestamp, meta.deletion_grace_period_seconds) = (None, None, None);
    meta.uid.clear();
    meta.self_link.clear();
}

pub fn generate_name(prefix: &str) -> String {
    let mut name = prefix[..prefix.floor_char_boundary(MAX_PREFIX_BYTES)].to_owned();
    name.extend(
        (0..SUFFIX_LENGTH).filter_map(|_| SUFFIX_LETTERS.choose(&mut rand::rng())).map(|letter| char::from(*letter)),
    );
    name
}
