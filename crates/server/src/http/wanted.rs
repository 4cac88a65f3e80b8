//! What an HTTP request asks for, as far as its method, path and query tell.

use http::{Method, request::Parts};

use super::{query::Query, route::ResourcePath};
use crate::access::Attributes;

pub fn attributes<'a>(
    verb: &'a str,
    request: &'a Parts,
    path: Option<&'a ResourcePath>,
    query: &'a Query,
) -> Attributes<'a> {
    match path {
        Some(path) => {
            Attributes::of_target(verb, &path.target, query.text("fieldSelector"), query.text("labelSelector"))
        }
        None => Attributes { verb, path: Some(request.uri.path()), ..Default::default() },
    }
}

pub fn verb(request: &Parts, path: Option<&ResourcePath>, query: &Query) -> &'static str {
    let Some(ResourcePath { target, is_watch, .. }) = path else { return lower_case(&request.method) };
    match (&request.method, !target.name.is_empty()) {
        _ if *is_watch => "watch",
        (&Method::GET | &Method::HEAD, true) => "get",
        (&Method::GET | &Method::HEAD, false) if query.flag("watch") => "watch",
        (&Method::GET | &Method::HEAD, false) => "list",
        (&Method::POST, _) => "create",
        (&Method::PUT, _) => "update",
        (&Method::PATCH, _) => "patch",
        (&Method::DELETE, true) => "delete",
        (&Method::DELETE, false) => "deletecollection",
        _ => "",
    }
}

fn lower_case(method: &Method) -> &'static str {
    let known = ["get", "head", "post", "put", "patch", "delete", "options"];
    known.into_iter().find(|verb| verb.eq_ignore_ascii_case(method.as_str())).unwrap_or_default()
}
