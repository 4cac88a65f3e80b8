//! The face that every kind shows to the server's pipeline.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use coracle_api::autoscaling_v1::Scale;
use coracle_api::meta::ObjectMeta;
use coracle_api::table::{MessageType, Resource};
use coracle_api::{AnyKind, ApiError, DecodeError, Time};
use coracle_merge::Schema;

use crate::check::{Checker, Findings};
use crate::erased::{Conversion, Steps};
use crate::rules::metadata::{NameRule, check_metadata, check_metadata_update, standard_or_prefixed_finalizer};
use crate::strategy::{Context, Ownable, Part, Profile, Strategy, View};
use crate::table::{Heading, Row, created_at};

/// The warnings for an object that is accepted, or the 422 that refuses it.
pub type Judgement = Result<Vec<String>, ApiError>;

/// The strategy of one kind. Its methods take objects of that kind, and are listed in the order of a write.
#[derive(Clone)]
pub struct AnyStrategy {
    pub profile: &'static Profile,
    /// Set if the resource shows the stored objects of another.
    pub view: Option<Conversion>,
    pub(crate) message: &'static MessageType,
    pub(crate) namespaced: bool,
    steps: Source,
}

#[derive(Clone)]
enum Source {
    BuiltIn(&'static dyn Steps),
    Custom(Arc<dyn Steps>),
}

impl Deref for Source {
    type Target = dyn Steps;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::BuiltIn(steps) => *steps,
            Self::Custom(steps) => &**steps,
        }
    }
}

impl AnyStrategy {
    pub(crate) const fn of<K: Strategy>() -> Self {
        Self::built_in::<K>(None)
    }

    pub(crate) const fn of_view<K: Strategy + View>() -> Self {
        Self::built_in::<K>(Some(Conversion::of::<K>()))
    }

    const fn built_in<K: Strategy>(view: Option<Conversion>) -> Self {
        let steps = Source::BuiltIn(&PhantomData::<K>);
        Self { profile: &K::PROFILE, view, message: K::TYPE, namespaced: true, steps }
    }

    pub(crate) fn custom(resource: &Resource, profile: &'static Profile, steps: Arc<dyn Steps>) -> Self {
        let Resource { message, namespaced, .. } = *resource;
        Self { profile, view: None, message, namespaced, steps: Source::Custom(steps) }
    }

    /// Drops the fields that the kind does not have and that decoding has kept, with a complaint for each.
    pub fn conform(&self, object: &mut dyn AnyKind) -> Result<Vec<String>, DecodeError> {
        self.steps.conform(object)
    }

    /// `empty_lists` are the paths at which the object's JSON had `[]`.
    pub fn check_empty_lists(&self, object: &dyn AnyKind, empty_lists: &[String]) -> Result<(), ApiError> {
        let refused = self.profile.never_empty.iter().filter(|path| empty_lists.iter().any(|empty| empty == *path));
        judge(object, |at| refused.for_each(|path| at.field(path).missing("must have at least one item"))).map(drop)
    }

    /// Call it on every object that comes from outside: a body, or the result of a patch or a webhook.
    pub fn set_defaults(&self, object: &mut dyn AnyKind) {
        self.steps.set_defaults(object);
    }

    /// The name, namespace, uid and creation time must be set already.
    pub fn prepare_create(&self, object: &mut dyn AnyKind, context: Context) {
        self.steps.prepare_create(object, context);
    }

    /// Undoes what may not change through `part`, and carries over the metadata that the server controls.
    pub fn prepare_update(&self, object: &mut dyn AnyKind, old: &dyn AnyKind, part: Part, context: Context) {
        let stored = old.metadata();
        object.metadata_mut().generation = stored.generation;
        self.steps.prepare_update(object, old, part, context);
        let meta = object.metadata_mut();
        if meta.uid.is_empty() {
            meta.uid.clone_from(&stored.uid);
        }
        meta.creation_timestamp = stored.creation_timestamp;
        meta.deletion_timestamp = stored.deletion_timestamp.or(meta.deletion_timestamp);
        meta.deletion_grace_period_seconds =
            meta.deletion_grace_period_seconds.or(stored.deletion_grace_period_seconds);
    }

    pub fn validate_create(&self, object: &dyn AnyKind) -> Judgement {
        judge(object, |at| {
            if at.passes(|| {
                self.check_metadata(object.metadata(), self.profile.names, &at.field("metadata"));
                self.steps.validate_create(object, at);
            }) {
                self.steps.warn(object, None, at);
            }
        })
    }

    /// Whether `resourceVersion` is there and current is the caller's to check.
    pub fn validate_update(&self, object: &dyn AnyKind, old: &dyn AnyKind, part: Part) -> Judgement {
        let (meta, stored) = (object.metadata(), old.metadata());
        judge(object, |at| {
            let valid = at.passes(|| {
                self.check_metadata(meta, NameRule::PathSegment, &at.field("metadata"));
                check_metadata_update(meta, stored, &at.field("metadata"));
                self.steps.validate_update(object, old, part, at);
            });
            let same_spec = self.profile.counts_generations && meta.generation == stored.generation;
            if valid && part == Part::Main && !same_spec {
                self.steps.warn(object, Some(old), at);
            }
        })
    }

    /// The last step before a valid object is stored.
    pub fn canonicalize(&self, object: &mut dyn AnyKind) {
        self.steps.canonicalize(object);
    }

    pub fn ownable(&self, part: Part) -> Ownable {
        self.steps.ownable(part)
    }

    /// The kind as server-side apply sees it, unless the table describes it.
    pub fn merge_schema(&self) -> Option<&dyn Schema> {
        self.steps.merge_schema()
    }

    /// The warning for every request.
    pub fn deprecation(&self) -> Option<&str> {
        self.steps.deprecation()
    }

    /// The seconds that a first DELETE gives the object to shut down, or `None` if its kind is deleted at once.
    pub fn grace_period(&self, object: &dyn AnyKind, requested: Option<i64>) -> Option<i64> {
        self.steps.grace_period(object, requested)
    }

    /// Call it on the first DELETE. True if that only marks the object, for a controller to clean up after.
    pub fn begin_deletion(&self, object: &mut dyn AnyKind) -> bool {
        self.steps.begin_deletion(object)
    }

    /// Whether something besides its finalizers keeps a deleted object.
    pub fn outlives_deletion(&self, object: &dyn AnyKind) -> bool {
        self.steps.outlives_deletion(object)
    }

    pub fn headings(&self) -> Vec<Heading> {
        self.steps.headings()
    }

    /// One cell for each heading.
    pub fn row(&self, object: &dyn AnyKind, now: Time) -> Row {
        self.steps.row(object, now).unwrap_or_else(|| created_at(object.metadata()))
    }

    /// The object's `scale` subresource, if its kind has one.
    pub fn scale(&self, object: &dyn AnyKind) -> Option<Scale> {
        let (spec, status) = self.steps.scale(object)?;
        let meta = object.metadata();
        let metadata = ObjectMeta {
            name: meta.name.clone(),
            namespace: meta.namespace.clone(),
            uid: meta.uid.clone(),
            resource_version: meta.resource_version.clone(),
            creation_timestamp: meta.creation_timestamp,
            ..ObjectMeta::default()
        };
        Some(Scale { metadata, spec, status })
    }

    /// The dotted path of the field that a Scale's replicas stand for.
    pub fn replicas_path(&self) -> &str {
        self.steps.replicas_path()
    }

    /// Validates `scale` and gives its replicas to the object, which then needs an ordinary update.
    pub fn write_scale(&self, object: &mut dyn AnyKind, scale: &Scale) -> Result<(), ApiError> {
        Self::of::<Scale>().validate_create(scale)?;
        self.steps.set_replicas(object, scale.spec.replicas);
        Ok(())
    }

    fn check_metadata(&self, meta: &ObjectMeta, names: NameRule, at: &Checker) {
        if self.profile.is_question {
            return;
        }
        check_metadata(meta, names, self.namespaced, at);
        if self.profile.prefixed_finalizers {
            at.field("finalizers").each(&meta.finalizers, |finalizer, at| {
                at.check(finalizer, standard_or_prefixed_finalizer);
            });
        }
    }
}

/// Runs `checks` and words their causes as the refusal of `object`.
pub fn judge(object: &dyn AnyKind, checks: impl FnOnce(&Checker)) -> Judgement {
    let Findings { causes, warnings } = Findings::of(checks);
    if causes.is_empty() {
        return Ok(warnings);
    }
    Err(ApiError::invalid(object.message_type(), &object.metadata().name, causes.into_iter().map(Into::into).collect()))
}
