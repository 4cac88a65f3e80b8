//! The Table form, which `kubectl get` prints.

use std::slice;

use coracle_api::{
    ApiError, Described, Message, Object, Time, json,
    meta::{ListMeta, PartialObjectMetadata},
    table::MessageType,
};
use coracle_kinds::{AnyStrategy, table::Heading};
use serde_json::{Value, json};

use super::{
    render::{in_chunks, metadata_only},
    response::Chunks,
};
use crate::catalog::Endpoint;

const TAIL: &[u8] = b"]}";

/// Makes tables whose rows carry this much of their objects.
#[derive(Clone, Copy, Default)]
pub enum Tabulator {
    Nothing,
    #[default]
    Metadata,
    Whole,
}

impl Tabulator {
    pub fn new(include_object: &str) -> Result<Self, ApiError> {
        match include_object {
            "None" => Ok(Self::Nothing),
            "" | "Metadata" => Ok(Self::Metadata),
            "Object" => Ok(Self::Whole),
            other => {
                Err(ApiError::bad_request(format!("includeObject must be None, Metadata or Object, not {other:?}")))
            }
        }
    }

    pub fn one(self, endpoint: Endpoint, object: &Object, with_columns: bool) -> Result<Vec<u8>, ApiError> {
        let resource_version = object.meta().decode()?.resource_version;
        self.table(
            endpoint,
            &ListMeta { resource_version, ..ListMeta::default() },
            slice::from_ref(object),
            with_columns,
        )
    }

    pub fn table(
        self,
        endpoint: Endpoint,
        metadata: &ListMeta,
        objects: &[Object],
        with_columns: bool,
    ) -> Result<Vec<u8>, ApiError> {
        let (r#type, strategy, now) = (endpoint.message(), endpoint.strategy(), Time::now());
        let mut out = head(metadata, with_columns.then_some(&strategy));
        for (index, object) in objects.iter().enumerate() {
            self.row(index, strategy.row(&*object.decode_as(r#type)?, now).into(), r#type, object, &mut out);
        }
        out.extend_from_slice(TAIL);
        Ok(out)
    }

    /// The same for a list of any length. It is too late to fail by then, so an unreadable object shows only its name.
    pub fn chunks(self, endpoint: Endpoint, metadata: &ListMeta, objects: Vec<Object>) -> Chunks {
        let (r#type, strategy, now) = (endpoint.message(), endpoint.strategy(), Time::now());
        in_chunks(head(metadata, Some(&strategy)), objects, TAIL, move |index, object, out| {
            let cells = object.decode_as(r#type).map(|decoded| strategy.row(&*decoded, now).into());
            self.row(index, cells.unwrap_or_else(|_| json!([object.name()])), r#type, object, out);
        })
    }

    fn row(self, index: usize, cells: Value, r#type: &MessageType, object: &Object, out: &mut Vec<u8>) {
        out.extend(format!(r#"{}{{"cells":{cells},"object":"#, if index == 0 { "" } else { "," }).bytes());
        match self {
            Self::Nothing => out.extend_from_slice(b"null"),
            Self::Metadata => json::write_object(PartialObjectMetadata::TYPE, &metadata_only(object), out),
            Self::Whole => json::write_object(r#type, object.bytes(), out),
        }
        out.push(b'}');
    }
}

/// All that comes before the first row.
fn head(metadata: &ListMeta, columns_of: Option<&AnyStrategy>) -> Vec<u8> {
    let columns = columns_of.map(|strategy| Value::from_iter(strategy.headings().iter().map(definition)));
    let mut out = br#"{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":"#.to_vec();
    json::write_item(ListMeta::TYPE, &metadata.encode(), &mut out);
    out.extend(format!(r#","columnDefinitions":{},"rows":["#, columns.unwrap_or_default()).bytes());
    out
}

fn definition(Heading { name, r#type, format, description, priority }: &Heading) -> Value {
    json!({"name": name, "type": r#type, "format": format, "description": description, "priority": priority})
}
