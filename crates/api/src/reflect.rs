//! The view of a struct's fields through which one decoder fills every generated type.

use std::collections::BTreeMap;

use crate::{Duration, IntOrString, Message, MicroTime, Quantity, RawJson, Time, custom::Content, table::Form, wire};

/// A field of a struct.
pub enum Slot<'a> {
    Plain(&'a mut dyn Plain),
    Optional(&'a mut dyn Optional),
    List(&'a mut dyn List),
    Map(&'a mut dyn Map),
}

impl<'a> Slot<'a> {
    /// Gives the field its zero value.
    pub fn clear(&mut self) {
        match self {
            Self::Plain(plain) => plain.clear(),
            Self::Optional(optional) => optional.clear(),
            Self::List(list) => list.clear(),
            Self::Map(map) => map.clear(),
        }
    }

    /// The message that a single field holds, made if it is unset.
    pub fn into_message(self) -> Option<&'a mut dyn Message> {
        let place = match self {
            Self::Plain(plain) => plain.get(),
            Self::Optional(optional) => optional.get_or_insert(),
            Self::List(_) | Self::Map(_) => return None,
        };
        if let Place::Message(message) = place { Some(message) } else { None }
    }
}

/// Where one decoded value goes.
pub enum Place<'a> {
    String(&'a mut String),
    Bytes(&'a mut Vec<u8>),
    Bool(&'a mut bool),
    Int32(&'a mut i32),
    Int64(&'a mut i64),
    Double(&'a mut f64),
    Time(&'a mut Time),
    MicroTime(&'a mut MicroTime),
    Duration(&'a mut Duration),
    Quantity(&'a mut Quantity),
    IntOrString(&'a mut IntOrString),
    Raw(&'a mut RawJson),
    Message(&'a mut dyn Message),
    Content(&'a mut Content),
}

/// One value of a field.
pub trait Element: Default {
    fn place(&mut self) -> Place<'_>;
    fn put(&self, number: u32, out: &mut Vec<u8>);
    fn put_unless_zero(&self, number: u32, out: &mut Vec<u8>);
}

pub trait Plain {
    fn get(&mut self) -> Place<'_>;
    fn clear(&mut self);
    fn write(&self, number: u32, out: &mut Vec<u8>);
}

pub trait Optional {
    fn get_or_insert(&mut self) -> Place<'_>;
    fn clear(&mut self);
    fn write(&self, number: u32, out: &mut Vec<u8>);
}

pub trait List {
    fn push(&mut self) -> Place<'_>;
    fn clear(&mut self);
    fn write(&self, number: u32, out: &mut Vec<u8>);
}

pub trait Map {
    /// Sets the key to a zero value, and tells whether it was there before.
    fn insert(&mut self, key: String) -> (Place<'_>, bool);
    fn clear(&mut self);
    fn write(&self, number: u32, out: &mut Vec<u8>);
}

impl<T: Element> Plain for T {
    fn get(&mut self) -> Place<'_> {
        self.place()
    }

    fn clear(&mut self) {
        *self = T::default();
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        self.put_unless_zero(number, out);
    }
}

impl<T: Element> Optional for Option<T> {
    fn get_or_insert(&mut self) -> Place<'_> {
        self.get_or_insert_default().place()
    }

    fn clear(&mut self) {
        *self = None;
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        if let Some(element) = self {
            element.put(number, out);
        }
    }
}

impl<T: Element> List for Vec<T> {
    fn push(&mut self) -> Place<'_> {
        // Most lists have one element, and some elements are large.
        if self.is_empty() {
            self.reserve_exact(1);
        }
        self.push_mut(T::default()).place()
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        for element in self {
            element.put(number, out);
        }
    }
}

impl<T: Element> Map for BTreeMap<String, T> {
    fn insert(&mut self, key: String) -> (Place<'_>, bool) {
        let mut repeated = false;
        let element = self.entry(key).and_modify(|old| (*old, repeated) = (T::default(), true)).or_default();
        (element.place(), repeated)
    }

    fn clear(&mut self) {
        BTreeMap::clear(self);
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        for (key, element) in self {
            wire::put_nested(number, out, |out| {
                key.put(1, out);
                element.put(2, out);
            });
        }
    }
}

impl<T: Element> Element for Box<T> {
    fn place(&mut self) -> Place<'_> {
        T::place(self)
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        T::put(self, number, out);
    }

    fn put_unless_zero(&self, number: u32, out: &mut Vec<u8>) {
        T::put_unless_zero(self, number, out);
    }
}

macro_rules! scalar_elements {
    ($($place:ident($type:ty) => |$value:ident, $number:ident, $out:ident| $put:expr;)*) => {$(
        impl Element for $type {
            fn place(&mut self) -> Place<'_> {
                Place::$place(self)
            }

            fn put(&self, $number: u32, $out: &mut Vec<u8>) {
                let $value = self;
                $put;
            }

            #[inline]
            fn put_unless_zero(&self, number: u32, out: &mut Vec<u8>) {
                if *self != Self::default() {
                    self.put(number, out);
                }
            }
        }
    )*};
}

scalar_elements! {
    String(String) => |text, number, out| wire::put_bytes(number, text.as_bytes(), out);
    Bytes(Vec<u8>) => |bytes, number, out| wire::put_bytes(number, bytes, out);
    Bool(bool) => |flag, number, out| wire::put_varint(number, u64::from(*flag), out);
    Int32(i32) => |value, number, out| wire::put_varint(number, i64::from(*value).cast_unsigned(), out);
    Int64(i64) => |value, number, out| wire::put_varint(number, value.cast_unsigned(), out);
    Double(f64) => |value, number, out| wire::put_double(number, *value, out);
    Time(Time) => |time, number, out| wire::put_nested(number, out, |out| time.write_fields(out));
    MicroTime(MicroTime) => |time, number, out| wire::put_nested(number, out, |out| time.write_fields(out));
    Duration(Duration) => |span, number, out| wire::put_nested(number, out, |out| span.0.put(1, out));
    Quantity(Quantity) => |amount, number, out| wire::put_nested(number, out, |out| amount.to_string().put(1, out));
    IntOrString(IntOrString) => |either, number, out| wire::put_nested(number, out, |out| either.write_fields(out));
    Raw(RawJson) => |json, number, out| wire::put_nested(number, out, |out| json.0.put_unless_zero(1, out));
    Content(Content) => |tree, number, out| wire::put_nested(number, out, |out| _ = serde_json::to_writer(out, tree));
}

pub(crate) fn is_schema_or_list(message: &dyn Message) -> bool {
    matches!(message.message_type().form, Some(Form::SchemaOrArray | Form::SchemaOrStrings))
}

/// For a field that has just been read. One that would be written as null would not be read back.
pub(crate) fn clear_if_null(field: &mut dyn Optional) {
    let is_null = match field.get_or_insert() {
        Place::Message(it) => is_schema_or_list(it) && it.encode().is_empty(),
        Place::Raw(it) => matches!(it.0.trim_ascii(), b"" | b"null"),
        _ => false,
    };
    if is_null {
        field.clear();
    }
}

pub(crate) fn put_message(message: &dyn Message, number: u32, out: &mut Vec<u8>) -> usize {
    wire::put_nested(number, out, |out| message.write(out))
}

pub(crate) fn put_message_unless_zero(message: &dyn Message, number: u32, out: &mut Vec<u8>) {
    let start = out.len();
    if put_message(message, number, out) == 0 {
        out.truncate(start);
    }
}

macro_rules! message_element {
    ($type:ty) => {
        impl $crate::reflect::Element for $type {
            fn place(&mut self) -> $crate::reflect::Place<'_> {
                $crate::reflect::Place::Message(self)
            }

            fn put(&self, number: u32, out: &mut Vec<u8>) {
                $crate::reflect::put_message(self, number, out);
            }

            fn put_unless_zero(&self, number: u32, out: &mut Vec<u8>) {
                $crate::reflect::put_message_unless_zero(self, number, out);
            }
        }
    };
}

pub(crate) use message_element;
