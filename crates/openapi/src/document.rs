//! What the two versions of OpenAPI have in common.

use coracle_api::table::KUBERNETES_VERSION;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::operation::Operation;
use crate::parameters::Parameter;
use crate::routes::Section;
use crate::schemas::{Dialect, listed, set};

/// A JSON object whose entries are made as they are written. As one tree, a document takes ten times its size.
pub struct Streamed<F>(pub F);

impl<K: Serialize, I: Iterator<Item = (K, Value)>, F: Fn() -> I> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0())
    }
}

pub fn to_vec(document: &impl Serialize) -> Vec<u8> {
    let mut json = serde_json::to_vec(document).expect("a document has only string keys");
    json.shrink_to_fit();
    json
}

pub fn info() -> Value {
    json!({ "title": "Kubernetes", "version": KUBERNETES_VERSION })
}

pub fn security_schemes() -> Value {
    json!({ "BearerToken": { "type": "apiKey", "name": "authorization", "in": "header", "description": "A bearer token." } })
}

/// Every path of `sections`, with each of its operations as `render` writes it under a tag.
pub fn paths(
    dialect: Dialect,
    sections: &[Section],
    render: fn(&Operation, &str) -> Value,
) -> impl Iterator<Item = (String, Value)> {
    sections.iter().flat_map(move |section| {
        section.routes().map(move |route| {
            let mut item: Value = route.operations.iter().map(|it| (it.method, render(it, &section.tag))).collect();
            set(&mut item, "parameters", listed(parameters(dialect, &route.parameters)));
            (route.path, item)
        })
    })
}

pub fn parameters(dialect: Dialect, parameters: &[Parameter]) -> Vec<Value> {
    let render = |&Parameter { name, r#type, in_path, description }: &Parameter| {
        let schema = json!({ "type": r#type, "uniqueItems": true });
        let mut out = if dialect == Dialect::V2 { schema } else { json!({ "schema": schema }) };
        out["name"] = name.into();
        out["in"] = if in_path { "path" } else { "query" }.into();
        out["description"] = description.into();
        set(&mut out, "required", in_path.then_some(true));
        out
    };
    parameters.iter().map(render).collect()
}
