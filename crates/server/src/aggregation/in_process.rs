//! Lets clients inside the process use aggregated resources.
//!
//! JSON is the one encoding that every server speaks. A kind that the table knows, such as a Scale or the metrics of a
//! pod, is read whole, and any other as its metadata.

use std::{io, time::Duration};

use coracle_api::{
    ApiError, Described, Object,
    authentication::UserInfo,
    json,
    meta::{PartialObjectMetadata, Status},
    request::{Action, Body, INITIAL_EVENTS_END, Page, Reply, Request, WatchEvent, WatchStream},
    table::{MESSAGES, MessageType},
};
use futures_util::{StreamExt, TryStreamExt};
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::Backend;
use crate::{access::Attributes, pipeline::Pipeline, relay};

/// It does not limit how long a watch lasts.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 256 << 20;
const MAX_EVENT_BYTES: usize = 16 << 20;

impl Backend {
    pub async fn call(&self, pipeline: &Pipeline, user: &UserInfo, request: Request) -> Result<Reply, ApiError> {
        pipeline.authorize(user, &Attributes::of_request(&request)).await?;
        let late = |_| ApiError::new(504, "Timeout", format!("no reply within {PATIENCE:?}"));
        timeout(PATIENCE, self.exchange(pipeline, user, request)).await.map_err(late)?
    }

    async fn exchange(&self, pipeline: &Pipeline, user: &UserInfo, mut request: Request) -> Result<Reply, ApiError> {
        if let Action::Create(body, _) | Action::Update(body, _) = &mut request.action
            && let Body::Typed(object) = body
        {
            *body = Body::Json(json::to_vec(&**object).into());
        }
        let is_watch = matches!(request.action, Action::Watch(_));
        let is_list = matches!(request.action, Action::List(_) | Action::DeleteCollection(..));
        let mut request = coracle_client::to_http(request)?.map(relay::whole);
        request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(json::MEDIA_TYPE));
        let (head, body) = self.serve(pipeline, user, request).await?.into_parts();
        if is_watch && head.status.is_success() {
            return Ok(Reply::Watch(events(body)));
        }
        let text = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(ApiError::unavailable)?.to_bytes();
        if !head.status.is_success() {
            let status = json::from_slice::<Status>(&text).ok().filter(|status| status.code != 0);
            let plain = || ApiError::new(head.status.as_u16(), "", format!("the server answered {}", head.status));
            return Err(status.map_or_else(plain, Into::into));
        }
        let answer = json::parse(&text)?;
        Ok(match head.status {
            _ if answer["kind"] == Status::TYPE.kind => Reply::Status(Box::new(json::from_value(&answer)?)),
            _ if is_list => Reply::Page(page(&answer)?),
            StatusCode::CREATED => Reply::Created(object(type_of(&answer), &answer)?),
            _ => Reply::Object(object(type_of(&answer), &answer)?),
        })
    }
}

/// Of an object, or of the items of a list.
fn type_of(answer: &Value) -> &'static MessageType {
    let kind = answer["kind"].as_str().unwrap_or_default().trim_end_matches("List");
    let known = MESSAGES.iter().find(|it| it.kind == kind && answer["apiVersion"] == it.api_version);
    known.copied().unwrap_or(PartialObjectMetadata::TYPE)
}

fn object(r#type: &'static MessageType, tree: &Value) -> Result<Object, ApiError> {
    let mut object = r#type.blank().unwrap_or_else(|| Box::new(PartialObjectMetadata::default()));
    json::read_value_into(&mut *object, tree)?;
    Ok(Object::new(&*object))
}

fn page(list: &Value) -> Result<Page, ApiError> {
    let (r#type, items) = (type_of(list), list["items"].as_array().into_iter().flatten());
    let metadata = list.get("metadata").map(json::from_value).transpose()?.unwrap_or_default();
    Ok(Page { metadata, items: items.map(|item| object(r#type, item)).collect::<Result<_, _>>()? })
}

fn events(body: Incoming) -> WatchStream {
    let reader = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_EVENT_BYTES));
    let broken = |cause| ApiError::unavailable(format!("the watch broke off: {cause}"));
    lines.map(move |line| event(&json::parse(line.map_err(broken)?.as_bytes())?)).boxed()
}

fn event(event: &Value) -> Result<WatchEvent, ApiError> {
    let carried = || object(type_of(&event["object"]), &event["object"]);
    match event["type"].as_str().unwrap_or_default() {
        "ADDED" => carried().map(WatchEvent::Added),
        "MODIFIED" => carried().map(WatchEvent::Modified),
        "DELETED" => carried().map(WatchEvent::Deleted),
        "BOOKMARK" => carried().map(|mark| WatchEvent::Bookmark {
            revision: mark.revision(),
            ends_initial_events: mark.meta().annotation(INITIAL_EVENTS_END) == Some("true"),
        }),
        _ => Err(json::from_value::<Status>(&event["object"])?.into()),
    }
}
