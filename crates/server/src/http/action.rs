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
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use super::{
    accept::{Encoding, MediaRange, header_text},
    query::Query,
    route::ResourcePath,
};
use crate::pipeline::{MAX_BODY_BYTES, decode};

/// How much of a refused body is read and dropped, so that a client which sends it all first sees the answer.
const MAX_DRAINED_BYTES: usize = 64 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn read(request: &Parts, path: &ResourcePath, query: &Query<'_>, body: Incoming) -> Result<Action, ApiError> {
    let has_name = !path.target.name.is_empty();
    if request.method == Method::GET || request.method == Method::HEAD {
        return Ok(match query.list_options()? {
            options if path.is_watch || (options.watch && !has_name) => Action::Watch(options),
            _ if has_name => Action::Get,
            options => Action::List(options),
        });
    }
    let bytes = read_body(body).await?;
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
                decode::fill(&mut options, &encoded(media_type, bytes)?).map_err(ApiError::bad_request)?;
                // A dry run that the query asks for must never delete.
                options.dry_run.extend(query.all("dryRun").map(str::to_owned));
            }
            if has_name { Action::Delete(options) } else { Action::DeleteCollection(options, query.list_options()?) }
        }
        _ => return Err(unsupported_method()),
    })
}

async fn read_body(mut body: Incoming) -> Result<Bytes, ApiError> {
    let reading = async {
        let (mut kept, mut size) = (Vec::new(), 0);
        while size <= MAX_DRAINED_BYTES
            && let Some(frame) = body.frame().await
        {
            let data = frame.map_err(ApiError::bad_request)?.into_data().unwrap_or_default();
            size += data.len();
            if size <= MAX_BODY_BYTES {
                kept.extend_from_slice(&data);
            }
        }
        if size <= MAX_BODY_BYTES {
            Ok(kept.into())
        } else {
            Err(ApiError::too_large(format!("limit is {MAX_BODY_BYTES}")))
        }
    };
    let late = |_| ApiError::new(504, "Timeout", format!("the body did not arrive within {BODY_TIMEOUT:?}"));
    timeout(BODY_TIMEOUT, reading).await.map_err(late)?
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

fn unsupported_media_type(accepted: &[&str]) -> ApiError {
    let accepted = accepted.join(", ");
    let message =
        format!("the body of the request was in an unknown format - accepted media types include: {accepted}");
    ApiError::new(415, "UnsupportedMediaType", message)
}
