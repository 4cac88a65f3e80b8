//! `/openapi/v2`: the whole API in one document.

use coracle_api::table::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Definitions;
use crate::document::{self, Streamed};
use crate::foreign::Foreign;
use crate::gnostic;
use crate::operation::{ANY_MEDIA_TYPE, Operation};
use crate::routes::sections;
use crate::schemas::{Dialect, Schemas, listed, set};

/// The content type of [`protobuf`].
pub const PROTOBUF_MEDIA_TYPE: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";
/// How kubectl asks for it. No parser accepts the `@` in a response's content type.
pub const PROTOBUF_ACCEPT: &str = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf";

#[derive(Serialize)]
struct Document<P, D> {
    #[serde(flatten)]
    head: Value,
    paths: P,
    definitions: D,
}

pub fn json(resources: &[&'static Resource], definitions: Definitions, foreign: &Foreign) -> Vec<u8> {
    let sections = sections(resources);
    let schemas = Schemas::new(Dialect::V2, &sections, resources, definitions);
    let paths = Streamed(|| foreign.paths(document::paths(Dialect::V2, &sections, operation)));
    document::to_vec(&Document { head: head(), paths, definitions: Streamed(|| foreign.definitions(schemas.all())) })
}

pub fn protobuf(resources: &[&'static Resource], definitions: Definitions, foreign: &Foreign) -> Vec<u8> {
    let sections = sections(resources);
    let schemas = Schemas::new(Dialect::V2, &sections, resources, definitions);
    let paths = foreign.paths(document::paths(Dialect::V2, &sections, operation));
    gnostic::document(&head(), paths, foreign.definitions(schemas.all()))
}

fn head() -> Value {
    json!({
        "swagger": "2.0",
        "info": document::info(),
        "securityDefinitions": document::security_schemes(),
        "security": [{ "BearerToken": [] }],
    })
}

fn operation(operation: &Operation, tag: &str) -> Value {
    let mut out = operation.common_json(tag, "schema", &Dialect::V2.refer(operation.result));
    let mut parameters = document::parameters(Dialect::V2, &operation.parameters);
    if let Some(body) = &operation.body {
        let mut parameter = json!({ "name": "body", "in": "body", "schema": Dialect::V2.refer(Some(body.message)) });
        set(&mut parameter, "required", body.required.then_some(true));
        parameters.insert(0, parameter);
    }
    set(&mut out, "parameters", listed(parameters));
    out["consumes"] = operation.body.as_ref().map_or(ANY_MEDIA_TYPE, |body| &body.media_types).into();
    out["produces"] = operation.produces.into();
    out["schemes"] = json!(["https"]);
    out
}
