//! The built-in types as schemas.

use coracle_api::table::{self, Field, FieldType, Form, MapType, MessageType};

use crate::schema::{ListKey, ListType, PatchStrategy, Scalar, Schema, Shape};

const STRING: Shape<'_> = Shape::Scalar(Scalar::String);

impl Schema for MessageType {
    fn shape(&self) -> Shape<'_> {
        match self.form {
            None => Shape::Object { atomic: self.map_type == Some(MapType::Atomic), others: None },
            Some(Form::Time | Form::MicroTime | Form::Duration | Form::Quantity | Form::IntOrString) => {
                Shape::Scalar(Scalar::Any)
            }
            Some(_) => Shape::Opaque,
        }
    }

    fn field(&self, name: &str) -> Option<&dyn Schema> {
        match name {
            _ if self.form.is_some() => None,
            "apiVersion" | "kind" if !self.api_version.is_empty() => Some(&STRING),
            _ => Some(MessageType::field(self, name)?),
        }
    }
}

impl Schema for Field {
    fn shape(&self) -> Shape<'_> {
        let element = element(self);
        let atomic = self.map_type.map(|map_type| map_type == MapType::Atomic);
        match self.shape {
            table::Shape::List => Shape::List { list_type: list_type(self), items: element },
            table::Shape::Map => Shape::Object { atomic: atomic.unwrap_or(false), others: Some(element) },
            table::Shape::Single => match (element.shape(), atomic) {
                (Shape::Object { others, .. }, Some(atomic)) => Shape::Object { atomic, others },
                (shape, _) => shape,
            },
        }
    }

    fn field(&self, name: &str) -> Option<&dyn Schema> {
        if self.shape == table::Shape::Single { element(self).field(name) } else { None }
    }

    fn list_keys(&self) -> Vec<ListKey<'_>> {
        let default = |name| serde_json::from_str(self.message()?.field(name)?.default?).ok();
        self.list_map_keys.iter().map(|name| ListKey { name, default: default(name) }).collect()
    }

    fn patch_strategy(&self) -> PatchStrategy<'_> {
        use table::PatchStrategy::{Merge, MergeRetainKeys, Replace, RetainKeys};
        match self.patch_strategy {
            None | Some(RetainKeys) => PatchStrategy::Default,
            Some(Replace) => PatchStrategy::Replace,
            Some(Merge | MergeRetainKeys) => {
                self.patch_merge_key.map_or(PatchStrategy::MergeValues, PatchStrategy::MergeByKey)
            }
        }
    }
}

fn element(field: &Field) -> &'static dyn Schema {
    match field.r#type {
        FieldType::String | FieldType::Bytes => &STRING,
        FieldType::Bool => &Shape::Scalar(Scalar::Boolean),
        FieldType::Int32 | FieldType::Int64 | FieldType::Double => &Shape::Scalar(Scalar::Number),
        FieldType::Any => &Shape::Opaque,
        FieldType::Message(message) => message,
    }
}

fn list_type(field: &Field) -> ListType {
    match field.list_type {
        None | Some(table::ListType::Atomic) => ListType::Atomic,
        Some(table::ListType::Set) => ListType::Set,
        Some(table::ListType::Map) => ListType::Map,
    }
}
