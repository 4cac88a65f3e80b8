//! The Table form, which `kubectl get` prints.

use std::slice;

use coracle_api::{
    ApiError, Described, Message, Object, Time, json,
    meta::{ListMeta, PartialObjectMetadata},
};
use coracle_kinds::table::Heading;
use serde_json::{Value, json};

use super::render::metadata_only;
use crate::catalog::Endpoint;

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
        let columns = with_columns.then(|| Value::from_iter(strategy.headings().iter().map(definition)));
        let mut out = br#"{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":"#.to_vec();
        json::write_item(ListMeta::TYPE, &metadata.encode(), &mut out);
        out.extend(format!(r#","columnDefinitions":{},"rows":["#, columns.unwrap_or_default()).bytes());
        for (index, object) in objects.iter().enumerate() {
            let cells = Value::from(strategy.row(&*object.decode_as(r#type)?, now));
            out.extend(format!(r#"{}{{"cells":{cells},"object":"#, if index == 0 { "" } else { "," }).bytes());
            match self {
                Self::Nothing => out.extend_from_slice(b"null"),
                Self::Metadata => json::write_object(PartialObjectMetadata::TYPE, &metadata_only(object), &mut out),
                Self::Whole => json::write_object(r#type, object.bytes(), &mut out),
            }
            out.push(b'}');
        }
        out.extend_from_slice(b"]}");
        Ok(out)
    }
}

fn definition(Heading { name, r#type, format, description, priority }: &Heading) -> Value {
    json!({"name": name, "type": r#type, "format": format, "description": description, "priority": priority})
}
