//! The table as the writer of JSON needs it. A request mostly finds the processor's caches cold, so this is small,
//! lies in one piece and has no pointers to follow: a whole [`Field`] takes two cache lines, and most are absent.

use std::sync::LazyLock;

use crate::{
    custom,
    table::{Field, FieldType, Form, MESSAGES, MessageType, Shape},
};

pub(super) static OUTLINE: LazyLock<Outline> = LazyLock::new(Outline::of_table);

/// A key of at most this length is copied without a call.
const SHORT_KEY_BYTES: usize = 32;

pub(super) struct Outline {
    /// One for each field of each message, and last those of custom objects.
    briefs: Vec<Brief>,
    /// `"name":` for each of them.
    keys: Vec<u8>,
}

/// A field.
#[derive(Clone, Copy)]
pub(super) struct Brief {
    pub number: u8,
    pub is_omitted_when_zero: bool,
    /// Whether it shows as `null` if it is absent and not omitted.
    pub is_nullable: bool,
    pub is_inline: bool,
    pub shape: Shape,
    pub element: Element,
    key_start: u16,
    key_length: u8,
}

/// How one value is shown.
#[derive(Clone, Copy)]
pub(super) enum Element {
    String,
    Bytes,
    Bool,
    Integer,
    Double,
    Any,
    Message(Span),
    /// A message with its `kind` and `apiVersion`, by its place in [`MESSAGES`].
    Object(u16),
    Special(Form, Span),
}

/// Where the fields of a message lie in the outline.
#[derive(Clone, Copy)]
pub(super) struct Span {
    first: u16,
    count: u8,
}

fn narrow<T: TryFrom<usize>>(number: usize) -> T {
    T::try_from(number).ok().expect("the table is small enough")
}

impl Outline {
    fn of_table() -> Self {
        let mut keys = Vec::new();
        let fields = MESSAGES.iter().flat_map(|message| message.fields).chain(&custom::FIELDS);
        let briefs = Vec::from_iter(fields.map(|field| {
            let start = keys.len();
            ["\"", field.name, "\":"].iter().for_each(|part| keys.extend_from_slice(part.as_bytes()));
            Brief { key_start: narrow(start), key_length: narrow(keys.len() - start), ..Brief::keyless(field) }
        }));
        keys.extend([0; SHORT_KEY_BYTES]);
        Self { briefs, keys }
    }

    pub fn briefs(&self, Span { first, count }: Span) -> &[Brief] {
        &self.briefs[first.into()..][..count.into()]
    }

    #[inline(always)]
    pub fn write_key(&self, brief: &Brief, out: &mut Vec<u8>) {
        let (rest, length) = (&self.keys[brief.key_start.into()..], usize::from(brief.key_length));
        if length > SHORT_KEY_BYTES {
            return out.extend_from_slice(&rest[..length]);
        }
        let end = out.len() + length;
        out.extend_from_slice(&rest[..SHORT_KEY_BYTES]);
        out.truncate(end);
    }
}

impl Brief {
    pub fn keyless(field: &Field) -> Self {
        let &Field { name, r#type, shape, pointer, .. } = field;
        // Go never omits a struct that is not behind a pointer.
        let is_struct = !pointer && matches!((shape, r#type), (Shape::Single, FieldType::Message(_)));
        Self {
            number: narrow(field.number as usize),
            is_omitted_when_zero: field.omit_zero || (field.omit_empty && !is_struct),
            is_nullable: name != "items" && (pointer || shape != Shape::Single || r#type == FieldType::Bytes),
            is_inline: field.inline,
            shape,
            element: Element::of(field),
            key_start: 0,
            key_length: 0,
        }
    }
}

impl Element {
    pub fn of(field: &Field) -> Self {
        match field.r#type {
            FieldType::String => Self::String,
            FieldType::Bytes => Self::Bytes,
            FieldType::Bool => Self::Bool,
            FieldType::Int32 | FieldType::Int64 => Self::Integer,
            FieldType::Double => Self::Double,
            FieldType::Any => Self::Any,
            FieldType::Message(inner) if field.name == "volumeClaimTemplates" => Self::object(inner),
            FieldType::Message(inner) => Self::item(inner),
        }
    }

    /// A message of the table, as it stands in another.
    pub fn item(r#type: &MessageType) -> Self {
        match r#type.form {
            Some(form) => Self::Special(form, Span::of(r#type)),
            None if r#type.kind == "PartialObjectMetadata" => Self::object(r#type),
            None => Self::Message(Span::of(r#type)),
        }
    }

    fn object(r#type: &MessageType) -> Self {
        Self::Object(narrow(MESSAGES.partition_point(|message| message.name < r#type.name)))
    }
}

impl Span {
    pub fn of(r#type: &MessageType) -> Self {
        Self { first: r#type.fields_before, count: narrow(r#type.fields.len()) }
    }
}
