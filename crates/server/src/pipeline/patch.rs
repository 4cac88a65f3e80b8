//! The three classic patches and server-side apply. They stay JSON trees until merged, since only a tree can tell an
//! absent field from a zero one.

use std::{fmt::Display, mem};

use coracle_api::{AnyKind, ApiError, json, request::PatchType, table::Field, yaml};
use coracle_merge::{Applied, json_patch, merge_patch, strategic_merge_patch};
use serde_json::Value;

use super::{
    Call, Edit,
    decode::unsupported_media_type,
    ownership::{blank_tree, encode_unowned, tree},
};

pub struct Patch {
    pub(super) style: PatchType,
    pub(super) body: Value,
}

impl Patch {
    /// Whether the patch can only reach the top-level fields that it has as keys.
    fn is_keyed(&self) -> bool {
        let has_no_directive = |body: &serde_json::Map<_, _>| body.keys().all(|key| !key.starts_with('$'));
        self.style != PatchType::Json && self.body.as_object().is_some_and(has_no_directive)
    }

    fn reaches(&self, field: &Field) -> bool {
        !self.is_keyed() || field.inline || self.body.get(field.name).is_some()
    }

    fn reaches_owners(&self) -> bool {
        !self.is_keyed() || self.body["metadata"].get("managedFields").is_some()
    }
}

impl Call<'_> {
    pub(super) fn parse_patch(&self, style: PatchType, body: &[u8]) -> Result<Edit<'static>, ApiError> {
        let styles = PatchType::of(self.resource().message);
        if !styles.contains(&style) {
            return Err(unsupported_media_type(&Vec::from_iter(styles.iter().map(|style| style.media_type()))));
        }
        let malformed = |cause| ApiError::bad_request(format!("error decoding patch: {cause}"));
        if style != PatchType::Apply {
            return Ok(Edit::Patch(Patch { style, body: json::parse(body).map_err(malformed)? }));
        }
        // Most clients apply JSON, which is YAML too but parses many times faster as JSON.
        let (configuration, complaint) =
            json::parse(body).map(|it| (it, None)).or_else(|_| yaml::parse(body)).map_err(malformed)?;
        self.hear(Vec::from_iter(complaint)).map_err(malformed)?;
        Ok(Edit::Apply(configuration))
    }

    pub(super) fn patch(&self, old: &mut dyn AnyKind, patch: &Patch) -> Result<Box<dyn AnyKind>, ApiError> {
        let r#type = old.message_type();
        let bytes = if patch.reaches_owners() { old.encode() } else { encode_unowned(old) };
        let mut patched = tree(r#type, &bytes, &|field| patch.reaches(field))?;
        match patch.style {
            PatchType::Json => json_patch(&mut patched, patch.body.clone()),
            PatchType::Strategic => strategic_merge_patch(&mut patched, patch.body.clone(), r#type),
            PatchType::Merge | PatchType::Apply => merge_patch(&mut patched, patch.body.clone()),
        }?;

        let mut new = old.boxed_clone();
        for field in r#type.fields.iter().filter(|field| patch.reaches(field)) {
            new.slot(field.number).iter_mut().for_each(|slot| slot.clear());
        }
        let empty_lists = json::read_value_into(&mut *new, &patched)
            .and_then(|findings| self.accept(&mut *new, findings))
            .map_err(unusable_result)?;
        self.served().strategy.check_empty_lists(&*new, &empty_lists)?;
        self.set_defaults(&mut *new);
        self.place(&mut *new)?;
        let owners = mem::take(&mut new.metadata_mut().managed_fields);
        self.track_update(&mut *new, old, patched["metadata"]["managedFields"].is_array().then_some(owners))?;
        Ok(new)
    }

    /// Without `old`, makes a new object.
    pub(super) fn apply(
        &self,
        old: Option<&mut dyn AnyKind>,
        configuration: &Value,
    ) -> Result<Box<dyn AnyKind>, ApiError> {
        let owners = old.as_ref().map(|old| old.metadata().managed_fields.clone()).unwrap_or_default();
        let live = old.map(|old| tree(old.message_type(), &encode_unowned(old), &|_| true)).transpose()?;
        let Applied { object, entries } = self.writer().apply(
            blank_tree(self.endpoint.message()),
            live.as_ref(),
            owners,
            configuration,
            self.options.force,
        )?;

        let mut new = self.blank()?;
        let findings = json::read_value_into(&mut *new, &object).map_err(ApiError::bad_request)?;
        self.served().strategy.check_empty_lists(&*new, &findings.empty_lists)?;
        new.metadata_mut().managed_fields = entries;
        self.set_defaults(&mut *new);
        self.place(&mut *new)?;
        Ok(new)
    }
}

fn unusable_result(cause: impl Display) -> ApiError {
    let message = format!("Invalid value: {cause}");
    ApiError::new(422, "Invalid", format!("the patch is invalid: {cause}")).with_cause(
        "FieldValueInvalid",
        "patch",
        message,
    )
}
