//! Turns a request's method, query and body into an action of the pipeline.

use std::time::Duration;

use bytes::Bytes;
use coracle_api::{
    ApiError, json,
    meta::{CreateOptions, DeleteOptions, PatchOptions, UpdateOptions},
    protobuf,
    request::{Action, Body, PatchType},
    yaml,
};
use http::{Method, header, request::Parts};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use tokio::time::timeout;

use super::{
    accept::{Encoding, MediaRange, header_text},
    query::Query,
    route::ResourcePath,
};
use crate::{
    apart::apart,
    pipeline::{
        MAX_BODY_BYTES,
        decode::{self, unsupported_media_type},
    },
};

/// How much of a refused body is read and dropped, so that a client which sends it all first sees the answer.
const MAX_DRAINED_BYTES: usize = 64 << 20;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn read(
    request: &Parts,
    path: &ResourcePath,
    query: &Query<'_>,
    body: &mut Incoming,
) -> Result<Action, ApiError> {
    if request.method == Method::GET || request.method == Method::HEAD {
        if !path.target.name.is_empty() && !path.is_watch {
            return Ok(Action::Get);
        }
        let options = query.list_options()?;
        return Ok(if path.is_watch || options.watch { Action::Watch(options) } else { Action::List(options) });
    }
    apart(read_with_body(request, path, query, body)).await
}

async fn read_with_body(
    request: &Parts,
    path: &ResourcePath,
    query: &Query<'_>,
    body: &mut Incoming,
) -> Result<Action, ApiError> {
    let (bytes, has_name) = (read_body(body).await?, !path.target.name.is_empty());
    let media_type = MediaRange(header_text(&request.headers, header::CONTENT_TYPE)).media_type();
    Ok(match request.method {
        _ if path.is_watch => return Err(unsupported_method()),
        Method::POST => Action::Create(encoded(media_type, bytes)?, query.write_options::<CreateOptions>(None)?),
        Method::PUT => Action::Update(encoded(media_type, bytes)?, query.write_options::<UpdateOptions>(None)?),
        Method::PATCH => {
            let style = PatchType::ALL.into_iter().find(|style| style.media_type() == media_type);
            let style = style.ok_or_else(|| unsupported_media_type(&PatchType::ALL.map(PatchType::media_type)))?;
            Action::Patch(style, bytes, query.write_options::<PatchOptions>(Some(style))?)
        }
        Method::DELETE => {
            let mut options = DeleteOptions::default();
            if bytes.is_empty() {
                options = query.delete_options()?;
            } else {
                let kind =
                    decode::fill(&mut options, &encoded(media_type, bytes)?).map_err(ApiError::bad_request)?.kind;
                if !["", "DeleteOptions"].contains(&&*kind) {
                    return Err(ApiError::bad_request(format!("the body of a delete is a {kind}, not DeleteOptions")));
                }
                // A dry run that the query asks for must never delete.
                options.dry_run.extend(query.all("dryRun").map(str::to_owned));
            }
            if has_name { Action::Delete(options) } else { Action::DeleteCollection(options, query.list_options()?) }
        }
        _ => return Err(unsupported_method()),
    })
}

pub async fn read_body(body: &mut Incoming) -> Result<Bytes, ApiError> {
    let late = |_| ApiError::new(504, "Timeout", format!("the body did not arrive within {BODY_TIMEOUT:?}"));
    let reading = async {
        let mut kept = Vec::new();
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(ApiError::bad_request)?.into_data().unwrap_or_default();
            if kept.len() + data.len() > MAX_BODY_BYTES {
                return Err(ApiError::too_large(format!("limit is {MAX_BODY_BYTES}")));
            }
            kept.extend_from_slice(&data);
        }
        Ok(kept.into())
    };
    timeout(BODY_TIMEOUT, reading).await.map_err(late)?
}

pub async fn drain(body: Incoming) {
    let mut body = Limited::new(body, MAX_DRAINED_BYTES);
    if !body.is_end_stream() {
        _ = apart(timeout(DRAIN_TIMEOUT, async { while let Some(Ok(_)) = body.frame().await {} })).await;
    }
}

fn encoded(media_type: &str, bytes: Bytes) -> Result<Body, ApiError> {
    match Encoding::named(media_type) {
        Some(Encoding::Json) => Ok(Body::Json(bytes)),
        Some(Encoding::Yaml) => Ok(Body::Yaml(bytes)),
        Some(Encoding::Protobuf) => Ok(Body::Protobuf(bytes)),
        None if media_type.is_empty() => Ok(Body::Json(bytes)),
        None => Err(unsupported_media_type(&[json::MEDIA_TYPE, yaml::MEDIA_TYPE, protobuf::MEDIA_TYPE])),
    }
}

pub fn unsupported_method() -> ApiError {
    ApiError::method_not_allowed("the server does not allow this method on the requested resource")
}
