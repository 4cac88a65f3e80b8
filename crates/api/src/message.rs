//! What the generated structs have in common.

use std::{any::Any, fmt::Debug};

use crate::{
    meta::ObjectMeta,
    reflect::Slot,
    table::{MessageType, Resource},
};

/// Any generated struct.
pub trait Message: Any + Debug + Send + Sync {
    fn message_type(&self) -> &'static MessageType;

    /// Appends the canonical protobuf: fields in the table's order, maps by key, zero values left out.
    /// Equal messages therefore have equal bytes, and JSON can be written from them in one pass.
    fn write(&self, out: &mut Vec<u8>);

    /// The field with this protobuf number.
    fn slot(&mut self, number: u32) -> Option<Slot<'_>>;

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(2048);
        self.write(&mut out);
        out
    }
}

/// A [`Message`] whose type is known when compiling.
pub trait Described: Message + Clone + Default + PartialEq {
    const TYPE: &'static MessageType;
}

/// A message that stands alone and has object metadata.
pub trait AnyKind: Message {
    fn metadata(&self) -> &ObjectMeta;
    fn metadata_mut(&mut self) -> &mut ObjectMeta;
    fn boxed_clone(&self) -> Box<dyn AnyKind>;
}

/// The kind of a resource that the API serves.
pub trait Kind: AnyKind + Described {
    const RESOURCE: &'static Resource;
}

impl dyn AnyKind {
    pub fn downcast_ref<K: AnyKind>(&self) -> Option<&K> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn downcast_mut<K: AnyKind>(&mut self) -> Option<&mut K> {
        (self as &mut dyn Any).downcast_mut()
    }

    pub fn downcast<K: AnyKind>(self: Box<Self>) -> Option<Box<K>> {
        (self as Box<dyn Any>).downcast().ok()
    }
}
