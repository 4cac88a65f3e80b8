//! Decoding only some fields of an object.

use std::marker::PhantomData;

use crate::{
    DecodeError, Described, Message, Object, protobuf,
    reflect::Slot,
    table::{FieldType, MessageType},
    wire::Fields,
};

/// Gives structs that have only the chosen fields, and zero values for the rest. They are for reading, never for writing.
pub struct Excerpt<K> {
    fields: Chosen,
    kind: PhantomData<fn() -> K>,
}

/// Each field's number, and which fields within it are chosen. If it names none, all are.
#[derive(Default)]
struct Chosen(Vec<(u32, Self)>);

impl<K: Described> Excerpt<K> {
    /// Each path is dotted, as in `spec.volumes`. It leads through single fields, and lies within no other.
    ///
    /// # Panics
    ///
    /// If `K` has no such field.
    pub fn of(paths: &[&str]) -> Self {
        let mut fields = Chosen::default();
        for path in paths {
            fields.add(K::TYPE, path).unwrap_or_else(|| panic!("{} has no field {path}", K::TYPE.kind));
        }
        Self { fields, kind: PhantomData }
    }

    pub fn read(&self, object: &Object) -> Result<K, DecodeError> {
        let mut kind = K::default();
        self.fields.decode_into(&mut kind, object.bytes())?;
        Ok(kind)
    }
}

impl Chosen {
    fn add(&mut self, message: &MessageType, path: &str) -> Option<()> {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        let field = message.fields.iter().find(|field| field.name == name)?;
        let (_, within) = match self.0.iter().position(|(number, _)| *number == field.number) {
            Some(at) => &mut self.0[at],
            None => self.0.push_mut((field.number, Self::default())),
        };
        match field.r#type {
            _ if rest.is_empty() => Some(()),
            FieldType::Message(inner) => within.add(inner, rest),
            _ => None,
        }
    }

    fn decode_into(&self, message: &mut dyn Message, bytes: &[u8]) -> Result<(), DecodeError> {
        let (mut fields, mut onwards) = (Fields(bytes), bytes);
        while let Some((number, value)) = fields.next() {
            let whole;
            (whole, onwards) = onwards.split_at(onwards.len() - fields.rest().len());
            let Some((_, within)) = self.0.iter().find(|(chosen, _)| *chosen == number) else { continue };
            match message.slot(number).filter(|_| !within.0.is_empty()).and_then(Slot::into_message) {
                Some(inner) => within.decode_into(inner, value.bytes())?,
                None => protobuf::decode_canonical_into(message, whole)?,
            }
        }
        fields.finish()
    }
}
