//! Keeps `managedFields` true on every write.

use std::{
    mem,
    sync::{LazyLock, OnceLock},
};

use coracle_api::{
    AnyKind, ApiError, Time, json,
    meta::ManagedFieldsEntry,
    table::{Field, MESSAGES, MessageType},
    wire::Fields,
};
use coracle_kinds::Ownable;
use coracle_merge::{Change, Ignored, Writer};
use serde_json::{Map, Value};

use super::Call;

/// The JSON of a message's chosen top-level fields. Most writes concern one of them, and trees are dear.
pub(super) fn tree(r#type: &MessageType, canonical: &[u8], wanted: &dyn Fn(&Field) -> bool) -> Result<Value, ApiError> {
    let mut text = Vec::with_capacity(2 * canonical.len());
    json::write_fields(r#type, canonical, wanted, &mut text);
    json::parse(&text).map_err(ApiError::bad_request)
}

/// The object's bytes without its `managedFields`, which take no part in what they describe.
pub(super) fn encode_unowned(object: &mut dyn AnyKind) -> Vec<u8> {
    let owners = mem::take(&mut object.metadata_mut().managed_fields);
    let bytes = object.encode();
    object.metadata_mut().managed_fields = owners;
    bytes
}

/// The JSON of a kind's zero value.
pub(super) fn blank_tree(r#type: &'static MessageType) -> &'static Value {
    static TREES: [OnceLock<Value>; MESSAGES.len()] = [const { OnceLock::new() }; MESSAGES.len()];
    static EMPTY: LazyLock<Value> = LazyLock::new(|| Value::Object(Map::new()));
    if r#type.is_custom() {
        return &EMPTY;
    }
    let index = MESSAGES.partition_point(|message| message.name < r#type.name);
    TREES[index].get_or_init(|| tree(r#type, &[], &|_| true).unwrap_or_default())
}

/// A struct shows some empty lists as null, which is their zero value. Whoever sends `[]` still owns the field.
fn restore_empty_lists(tree: &mut Value, sent: &Value) {
    match (tree, sent) {
        (null @ Value::Null, Value::Array(items)) if items.is_empty() => *null = sent.clone(),
        (Value::Object(fields), _) => fields.iter_mut().for_each(|(key, field)| restore_empty_lists(field, &sent[key])),
        _ => {}
    }
}

impl Call<'_> {
    pub(super) fn writer(&self) -> Writer<'_> {
        let r#type = self.endpoint.message();
        Writer {
            schema: self.served().strategy.merge_schema().filter(|_| !self.is_scale()).unwrap_or(r#type),
            api_version: r#type.api_version,
            kind: r#type.kind,
            subresource: self.endpoint.subresource_name(),
            ignored: match self.served().strategy.ownable(self.part()) {
                _ if self.is_scale() => Ignored::Paths(&[]),
                Ownable::AllBut(paths) => Ignored::Paths(paths),
                Ownable::Only(paths) => Ignored::AllBut(paths),
            },
            manager: &self.options.field_manager,
            now: Time::now(),
        }
    }

    pub fn track_create(&self, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        self.track_sent(object, &[])
    }

    /// The same for an object that came as `sent_json`, unless that is empty.
    pub(super) fn track_sent(&self, object: &mut dyn AnyKind, sent_json: &[u8]) -> Result<(), ApiError> {
        let submitted = mem::take(&mut object.metadata_mut().managed_fields);
        let (r#type, new) = (object.message_type(), &object.encode());
        let has_empty_list = memchr::memmem::find(sent_json, b"[]").is_some();
        object.metadata_mut().managed_fields = if r#type.is_custom() || has_empty_list {
            let mut new = tree(r#type, new, &|_| true)?;
            if has_empty_list {
                restore_empty_lists(&mut new, &json::parse(sent_json).unwrap_or_default());
            }
            self.writer().track_create(Change::Trees { old: blank_tree(r#type), new: &new }, submitted)
        } else {
            self.writer().track_create(Change::Encoded { r#type, old: &[], new }, submitted)
        };
        Ok(())
    }

    /// `submitted` are the entries that the client sent, if it sent any.
    pub(super) fn track_update(
        &self,
        new: &mut dyn AnyKind,
        old: &mut dyn AnyKind,
        submitted: Option<Vec<ManagedFieldsEntry>>,
    ) -> Result<(), ApiError> {
        let (r#type, before, after) = (old.message_type(), &encode_unowned(old), &encode_unowned(new));
        let differs = |field: &Field| !Fields(before).all(field.number).eq(Fields(after).all(field.number));
        let change = if r#type.is_custom() {
            Change::Trees { old: &tree(r#type, before, &differs)?, new: &tree(r#type, after, &differs)? }
        } else {
            Change::Encoded { r#type, old: before, new: after }
        };
        let live = old.metadata().managed_fields.clone();
        new.metadata_mut().managed_fields = self.writer().track_update(change, live, submitted);
        Ok(())
    }
}
