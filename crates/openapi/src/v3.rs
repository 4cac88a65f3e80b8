//! `/openapi/v3`: an index, and a document for each group version.

use coracle_api::table::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Definitions;
use crate::document::{self, Streamed};
use crate::operation::Operation;
use crate::routes::sections;
use crate::schemas::{Dialect, Schemas, listed, set};

#[derive(Serialize)]
struct Document<P, S> {
    openapi: &'static str,
    info: Value,
    paths: P,
    components: Components<S>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Components<S> {
    schemas: S,
    security_schemes: Value,
}

/// Its links carry no hash, which would take building every document. Clients revalidate by ETag.
/// `foreign` are the paths of documents that other servers make.
pub fn index(resources: &[&'static Resource], foreign: Vec<String>) -> Vec<u8> {
    let link = |path: String| (path.clone(), json!({ "serverRelativeURL": format!("/openapi/v3/{path}") }));
    let paths = sections(resources).into_iter().map(|section| section.path).chain(foreign);
    document::to_vec(&json!({ "paths": paths.map(link).collect::<Value>() }))
}

/// The document that the index lists under `path`, such as `apis/apps/v1`.
pub fn document(resources: &[&'static Resource], definitions: Definitions, path: &str) -> Option<Vec<u8>> {
    let section = [sections(resources).into_iter().find(|section| section.path == path)?];
    let schemas = Schemas::new(Dialect::V3, &section, resources, definitions);
    Some(document::to_vec(&Document {
        openapi: "3.0.0",
        info: document::info(),
        paths: Streamed(|| document::paths(Dialect::V3, &section, operation)),
        components: Components { schemas: Streamed(|| schemas.all()), security_schemes: document::security_schemes() },
    }))
}

fn operation(operation: &Operation, tag: &str) -> Value {
    let content = |media_types: &[&str], message| -> Value {
        media_types.iter().map(|&media_type| (media_type, json!({ "schema": Dialect::V3.refer(message) }))).collect()
    };
    let mut out = operation.common_json(tag, "content", &content(operation.produces, operation.result));
    set(&mut out, "parameters", listed(document::parameters(Dialect::V3, &operation.parameters)));
    if let Some(body) = &operation.body {
        out["requestBody"]["content"] = content(&body.media_types, Some(body.message));
        set(&mut out["requestBody"], "required", body.required.then_some(true));
    }
    out
}
