//! Updates and patches: read, edit, and store on the condition that nobody wrote in between.

use std::mem;

use coracle_api::{AnyKind, ApiError, Described, Object, autoscaling_v1::Scale, meta::ManagedFieldsEntry};
use coracle_kinds::Part;
use coracle_merge::{same_ownership, scale};
use serde_json::Value;

use super::{Call, Outcome, call::Commit, options, patch::Patch};
use crate::{access::Attributes, admission::Change, allocation::Reservation};

const MODIFIED: &str = "the object has been modified; please apply your changes to the latest version and try again";

/// How the new object comes from the old one. It is done again whenever another write comes first.
pub enum Edit<'a> {
    Replace(Box<dyn AnyKind>),
    Patch(Patch),
    Apply(Value),
    /// A change of the server's own making, which is stored as it is: unowned, and not admitted or validated.
    Direct(&'a (dyn Fn(&mut dyn AnyKind) -> Result<(), ApiError> + Sync)),
}

impl<'a> Call<'a> {
    pub async fn update(&self, edit: &Edit<'_>) -> Result<Outcome, ApiError> {
        if let Edit::Replace(object) = edit {
            self.check_name(&**object)?;
        }
        loop {
            let outcome = match self.stored() {
                Ok(stored) => self.try_update(stored, edit).await?.map(Outcome::Object),
                Err(missing) => self.try_create(edit, missing).await?.map(Outcome::Created),
            };
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
        }
    }

    async fn try_create(&self, edit: &Edit<'_>, missing: ApiError) -> Result<Option<Object>, ApiError> {
        let mut object = match edit {
            _ if self.endpoint.subresource.is_some() => return Err(missing),
            Edit::Apply(configuration) => self.apply(None, configuration)?,
            Edit::Replace(object) if self.served().strategy.profile.put_creates => {
                let mut object = object.boxed_clone();
                self.track_create(&mut *object)?;
                object
            }
            _ => return Err(missing),
        };
        let creation = Attributes::on("create", self.resource(), self.namespace, self.name);
        self.pipeline.authorize(&self.caller.user, &creation).await?;
        let uid = &object.metadata().uid;
        if !uid.is_empty() {
            let cause =
                format!("uid mismatch: the provided object specified uid {uid}, and no existing object was found");
            return Err(ApiError::conflict(self.resource(), self.name, cause));
        }
        self.check_name(&*object)?;
        object.metadata_mut().resource_version.clear();
        self.admit_new(&mut object).await?;
        self.check_name(&*object)?;
        self.insert(object).await
    }

    async fn try_update(&self, stored: Object, edit: &Edit<'_>) -> Result<Option<Object>, ApiError> {
        let mut old = self.served().load(&stored).await?;
        let (mut new, reserved) = match edit {
            Edit::Direct(change) => {
                let mut new = old.boxed_clone();
                change(&mut *new)?;
                (new, self.reserve_nothing())
            }
            _ if self.is_scale() => (self.rescaled(&mut *old, edit).await?, self.reserve_nothing()),
            _ => {
                let mut new = self.proposed(&mut *old, edit).await?;
                self.prevent_escalation(&*new, Some(&*old)).await?;
                let reserved = self.make_valid(&mut *new, &*old)?;
                self.approve(Change::Update(&*old), &*new).await?;
                (new, reserved)
            }
        };
        let bytes = self.served().encode(&mut *new).await?;
        let commit = if self.ends_deletion(&*new, &*old) {
            Commit::Delete(stored.revision())
        } else if self.served().holds(&stored, &bytes)
            || self.only_times_differ(&mut *new, &mut old.metadata_mut().managed_fields, &stored).await?
        {
            return self.present(stored).await.map(Some);
        } else {
            Commit::Update(stored.revision())
        };
        let share = self.take_share(Some(&*old), &*new)?;
        drop((old, new));
        self.commit(commit, bytes, reserved, share).await
    }

    /// What the client wants in place of `old`, with its owners, as admission has changed it.
    async fn proposed(&self, old: &mut dyn AnyKind, edit: &Edit<'_>) -> Result<Box<dyn AnyKind>, ApiError> {
        let mut new = match edit {
            Edit::Replace(object) => {
                let (sent, held) = (&object.metadata().uid, &old.metadata().uid);
                self.check_precondition("UID", Some(sent).filter(|sent| !sent.is_empty()), held)?;
                let mut new = object.boxed_clone();
                let submitted = Some(mem::take(&mut new.metadata_mut().managed_fields)).filter(|sent| !sent.is_empty());
                self.track_update(&mut *new, old, submitted)?;
                new
            }
            Edit::Patch(patch) => self.patch(old, patch)?,
            Edit::Apply(configuration) => self.apply(Some(old), configuration)?,
            Edit::Direct(_) => old.boxed_clone(),
        };
        self.check_name(&*new)?;
        self.mutate(Change::Update(old), &mut new).await?;
        self.deduplicate_owners(&mut *new);
        Ok(new)
    }

    fn make_valid(&self, new: &mut dyn AnyKind, old: &dyn AnyKind) -> Result<Reservation<'a>, ApiError> {
        let (strategy, version) = (&self.served().strategy, &old.metadata().resource_version);
        match options::revision(&new.metadata().resource_version)? {
            Some(sent) if Ok(sent) != version.parse() => {
                return Err(ApiError::conflict(self.resource(), self.name, MODIFIED));
            }
            None if !strategy.profile.unconditional_update => {
                let require = |at: &coracle_kinds::check::Checker| {
                    at.field("metadata").field("resourceVersion").invalid(0, "must be specified for an update");
                };
                coracle_kinds::judge(new, require)?;
            }
            _ => {}
        }
        new.metadata_mut().resource_version.clone_from(version);
        new.metadata_mut().self_link.clear();
        strategy.prepare_update(new, old, self.part(), self.context());
        let reserved = self.reserve(new, Some(old))?;
        self.warnings.extend(strategy.validate_update(new, old, self.part())?);
        strategy.canonicalize(new);
        Ok(reserved)
    }

    /// Edits the object's Scale, which is what admission sees, and carries the result over.
    async fn rescaled(&self, old: &mut dyn AnyKind, edit: &Edit<'_>) -> Result<Box<dyn AnyKind>, ApiError> {
        let (mut old_scale, replicas) = (self.scale_of(old)?, self.served().strategy.replicas_path());
        old_scale.metadata.managed_fields = scale::project(&old.metadata().managed_fields, replicas);
        let proposed = self.proposed(&mut old_scale, edit).await?;
        let new_scale = proposed.downcast_ref::<Scale>().ok_or_else(ApiError::no_such_path)?;

        let mut new = old.boxed_clone();
        self.served().strategy.write_scale(&mut *new, new_scale)?;
        let (meta, api_version) = (new.metadata_mut(), self.resource().api_version());
        // A Scale needs no version even where its parent does.
        if !new_scale.metadata.resource_version.is_empty() {
            meta.resource_version.clone_from(&new_scale.metadata.resource_version);
        }
        let owners = mem::take(&mut meta.managed_fields);
        meta.managed_fields = scale::write_back(owners, &new_scale.metadata.managed_fields, api_version, replicas);
        self.make_valid(&mut *new, old)?;
        self.approve(Change::Update(&old_scale), new_scale).await?;
        Ok(new)
    }

    /// Whether the update lets go of the last thing that kept a deleted object.
    fn ends_deletion(&self, new: &dyn AnyKind, old: &dyn AnyKind) -> bool {
        let before = old.metadata();
        before.deletion_timestamp.is_some()
            && before.deletion_grace_period_seconds.unwrap_or(0) == 0
            && new.metadata().finalizers.is_empty()
            && !self.served().strategy.outlives_deletion(new)
    }

    /// A write that defaulting or admission undoes still moves its manager's time, which is not worth a revision.
    async fn only_times_differ(
        &self,
        new: &mut dyn AnyKind,
        live: &mut Vec<ManagedFieldsEntry>,
        stored: &Object,
    ) -> Result<bool, ApiError> {
        let owners = &mut new.metadata_mut().managed_fields;
        if owners == live || !same_ownership(owners, live) {
            return Ok(false);
        }
        mem::swap(owners, live);
        Ok(self.served().holds(stored, &self.served().encode(new).await?))
    }

    fn check_name(&self, object: &dyn AnyKind) -> Result<(), ApiError> {
        match (&object.metadata().name, self.name) {
            (sent, named) if sent == named => Ok(()),
            (sent, named) => Err(ApiError::bad_request(format!(
                "the name of the object ({sent}) does not match the name on the URL ({named})"
            ))),
        }
    }

    pub fn check_precondition(&self, what: &str, wanted: Option<&String>, held: &str) -> Result<(), ApiError> {
        match wanted.filter(|wanted| *wanted != held) {
            Some(wanted) => {
                let cause =
                    format!("Precondition failed: {what} in precondition: {wanted}, {what} in object meta: {held}");
                Err(ApiError::conflict(self.resource(), self.name, cause))
            }
            None => Ok(()),
        }
    }

    pub(super) fn part(&self) -> Part {
        Part::of_subresource(self.endpoint.subresource_name()).unwrap_or(Part::Main)
    }

    pub(super) fn is_scale(&self) -> bool {
        self.endpoint.message() == Scale::TYPE
    }

    pub(super) fn scale_of(&self, object: &dyn AnyKind) -> Result<Scale, ApiError> {
        self.served().strategy.scale(object).ok_or_else(ApiError::no_such_path)
    }
}
