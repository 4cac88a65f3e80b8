//! A custom resource's schema as server-side apply sees it.

use coracle_api::Described;
use coracle_api::meta::ObjectMeta;
use coracle_merge::schema::{ListKey, ListType, Scalar, Shape};

use super::{Schema, Type};

impl coracle_merge::Schema for Schema {
    fn shape(&self) -> Shape<'_> {
        let is_bare = self.properties.is_empty() && self.others.is_none() && self.items.is_none();
        match self.r#type {
            Type::Unknown => Shape::Deduced,
            Type::Any | Type::IntOrString if is_bare => Shape::Deduced,
            Type::Any | Type::IntOrString | Type::Object => {
                let is_free = self.is_open || (self.properties.is_empty() && !self.is_resource);
                let others = self.others.as_deref().map(|others| others as _);
                Shape::Object { atomic: self.is_atomic, others: others.or(is_free.then_some(&Shape::Deduced as _)) }
            }
            Type::Array => Shape::List {
                list_type: self.list_type.unwrap_or(ListType::Atomic),
                items: self.items.as_deref().map_or(&Shape::Deduced, |items| items),
            },
            Type::String if self.limits.has_text_format() => Shape::Scalar(Scalar::Any),
            Type::String => Shape::Scalar(Scalar::String),
            Type::Integer | Type::Number => Shape::Scalar(Scalar::Number),
            Type::Boolean => Shape::Scalar(Scalar::Boolean),
        }
    }

    fn field(&self, name: &str) -> Option<&dyn coracle_merge::Schema> {
        match name {
            "apiVersion" | "kind" if self.is_resource => Some(&Shape::Scalar(Scalar::String)),
            "metadata" if self.is_resource => Some(ObjectMeta::TYPE),
            _ => Some(self.property(name)?),
        }
    }

    fn list_keys(&self) -> Vec<ListKey<'_>> {
        let default = |name| self.items.as_ref()?.property(name)?.default.clone();
        self.list_keys.iter().map(|name| ListKey { name, default: default(name) }).collect()
    }
}
