//! A request as HTTP.

use bytes::Bytes;
use coracle_api::meta::ListOptions;
use coracle_api::protobuf::{self, Envelope};
use coracle_api::request::{Action, Body, FieldValidation, Request, Target, WriteOptions};
use coracle_api::{ApiError, json, yaml};
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::JsonRead;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

type Query = Vec<(String, String)>;

pub fn request(Request { target, action }: Request) -> Result<http::Request<Bytes>, ApiError> {
    let accept = accept(&target, &action);
    // Custom resources take no protobuf, so options go as JSON.
    let as_json = |options| Some((json::MEDIA_TYPE, json::to_vec(options).into()));
    let (method, query, content) = match &action {
        Action::Get => (Method::GET, Query::new(), None),
        Action::List(options) => (Method::GET, list_query(options)?, None),
        Action::Watch(options) => (Method::GET, list_query(&ListOptions { watch: true, ..options.clone() })?, None),
        Action::Create(body, options) => (Method::POST, write_query(options), Some(content(body))),
        Action::Update(body, options) => (Method::PUT, write_query(options), Some(content(body))),
        Action::Patch(r#type, patch, options) => {
            (Method::PATCH, write_query(options), Some((r#type.media_type(), patch.clone())))
        }
        Action::Delete(options) => (Method::DELETE, Query::new(), as_json(options)),
        Action::DeleteCollection(options, list) => (Method::DELETE, list_query(list)?, as_json(options)),
    };
    let request = http::Request::builder().method(method).uri(uri(&target, &query)).header(ACCEPT, accept);
    match content {
        Some((media_type, bytes)) => request.header(CONTENT_TYPE, media_type).body(bytes),
        None => request.body(Bytes::new()),
    }
    .map_err(ApiError::bad_request)
}

impl JsonRead {
    pub fn to_http(&self) -> Result<http::Request<Bytes>, ApiError> {
        let request = http::Request::get(uri(&self.target, &self.query)).header(ACCEPT, json::MEDIA_TYPE);
        request.body(Bytes::new()).map_err(ApiError::bad_request)
    }
}

fn accept(target: &Target, action: &Action) -> String {
    let kind = match action {
        _ if target.resource.built_in().is_some() => return protobuf::MEDIA_TYPE.into(),
        Action::List(_) | Action::DeleteCollection(..) => "PartialObjectMetadataList",
        _ => "PartialObjectMetadata",
    };
    format!("{};as={kind};g=meta.k8s.io;v=v1", protobuf::MEDIA_TYPE)
}

fn uri(Target { resource, namespace, name, subresource }: &Target, query: &Query) -> String {
    let root = if resource.group.is_empty() { "api" } else { "apis" };
    let scope = if namespace.is_empty() { "" } else { "namespaces" };
    let segments = [root, &resource.group, &resource.version, scope, namespace, &resource.plural, name, subresource];
    let mut uri = String::new();
    for segment in segments.into_iter().filter(|segment| !segment.is_empty()) {
        uri.push('/');
        uri.extend(utf8_percent_encode(segment, RESERVED));
    }
    if !query.is_empty() {
        uri.push('?');
        uri += &form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    }
    uri
}

/// The parameters have the names of the fields in JSON.
fn list_query(options: &ListOptions) -> Result<Query, ApiError> {
    let Value::Object(fields) = json::to_value(options)? else { return Ok(Query::new()) };
    let parameters = fields.into_iter().filter(|(name, _)| name != "kind" && name != "apiVersion");
    Ok(parameters.map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), Into::into))).collect())
}

fn write_query(options: &WriteOptions) -> Query {
    let validation = match options.field_validation {
        FieldValidation::Ignore => "Ignore",
        FieldValidation::Warn => "",
        FieldValidation::Strict => "Strict",
    };
    let parameters = [
        ("dryRun", if options.dry_run { "All" } else { "" }),
        ("fieldManager", &options.field_manager),
        ("fieldValidation", validation),
        ("force", if options.force { "true" } else { "" }),
    ];
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(name, value)| (name.into(), value.into())).collect()
}

fn content(body: &Body) -> (&'static str, Bytes) {
    match body {
        Body::Typed(kind) => (protobuf::MEDIA_TYPE, Envelope::new(kind.message_type(), &kind.encode()).to_vec().into()),
        Body::Protobuf(bytes) => (protobuf::MEDIA_TYPE, bytes.clone()),
        Body::Json(bytes) => (json::MEDIA_TYPE, bytes.clone()),
        Body::Yaml(bytes) => (yaml::MEDIA_TYPE, bytes.clone()),
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::Kind;
    use coracle_api::apps::Deployment;
    use coracle_api::core::{Namespace, Pod};
    use serde_json::json;

    use super::*;
    use crate::Patch;

    #[test]
    fn a_request_has_the_method_and_uri_that_kubernetes_expects() {
        let watch = ListOptions { label_selector: "a in (b)&c".into(), ..Default::default() };
        let apply = Patch::Apply { object: json!({}), manager: "m".into(), force: true };
        let cases = [
            (Target::new(Pod::RESOURCE, "a", "b?c#d"), Action::Get, "GET /api/v1/namespaces/a/pods/b%3Fc%23d"),
            (
                Target::new(Pod::RESOURCE, "", ""),
                Action::Watch(watch),
                "GET /api/v1/pods?labelSelector=a+in+%28b%29%26c&watch=true",
            ),
            (
                Target::new(Deployment::RESOURCE, "a", "b").subresource("status"),
                apply.into(),
                "PATCH /apis/apps/v1/namespaces/a/deployments/b/status?fieldManager=m&force=true",
            ),
            (
                Target::new(Namespace::RESOURCE, "", "a"),
                Action::Delete(Default::default()),
                "DELETE /api/v1/namespaces/a",
            ),
        ];
        for (target, action, expected) in cases {
            let encoded = request(Request { target, action }).unwrap();
            assert_eq!(format!("{} {}", encoded.method(), encoded.uri()), expected);
        }
    }
}
