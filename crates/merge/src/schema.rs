//! What merging needs to know about a type, whether it is built in or comes from a custom resource's definition.

use serde_json::Value;

/// The type of one value in a tree.
pub trait Schema: Sync {
    fn shape(&self) -> Shape<'_>;

    /// The type of a field that an object of this type declares by name.
    fn field(&self, _name: &str) -> Option<&dyn Schema> {
        None
    }

    /// The fields that tell apart the items of a [`ListType::Map`].
    fn list_keys(&self) -> Vec<ListKey<'_>> {
        Vec::new()
    }

    fn patch_strategy(&self) -> PatchStrategy<'_> {
        PatchStrategy::Default
    }
}

#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Scalar(Scalar),
    /// Any JSON, owned and replaced as one piece.
    Opaque,
    /// Any JSON, in which each field of each object has its own owners.
    Deduced,
    Object {
        /// Whether it is owned and replaced as one piece.
        atomic: bool,
        /// The type of the fields that are not declared by name, if there may be any.
        others: Option<&'a dyn Schema>,
    },
    List {
        list_type: ListType,
        items: &'a dyn Schema,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    String,
    Number,
    Boolean,
    /// A string, number or boolean.
    Any,
}

/// The values of `x-kubernetes-list-type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListType {
    Atomic,
    Set,
    Map,
}

#[derive(Clone, Debug)]
pub struct ListKey<'a> {
    pub name: &'a str,
    /// What stands in for the field where an item omits it.
    pub default: Option<Value>,
}

/// How a strategic merge patch treats a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchStrategy<'a> {
    /// Objects are merged and lists are replaced.
    Default,
    Replace,
    /// A list of scalars, merged as a set.
    MergeValues,
    /// A list of objects, matched by this field.
    MergeByKey(&'a str),
}

/// A shape alone describes a type that declares no fields.
impl Schema for Shape<'_> {
    fn shape(&self) -> Shape<'_> {
        *self
    }
}

/// The type of any field of an object, be it declared by name or not.
pub(crate) fn field_type<'a>(schema: &'a dyn Schema, name: &str) -> Option<&'a dyn Schema> {
    schema.field(name).or_else(|| match schema.shape() {
        Shape::Object { others, .. } => others,
        Shape::Deduced => Some(&Shape::Deduced),
        _ => None,
    })
}
