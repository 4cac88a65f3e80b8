//! Lets clients inside the process use aggregated resources.
//!
//! JSON is the one encoding that every server speaks. A kind that the table knows, such as a Scale or the metrics of a
//! pod, is read whole, and any other as its metadata.

use std::{io, time::Duration};

use coracle_api::{
    ApiError, Described, Object,
    authentication::UserInfo,
    json,
    meta::{ListOptions, PartialObjectMetadata, Status},
    request::{Action, Body, INITIAL_EVENTS_END, Page, Reply, Request, WatchEvent, WatchStream},
    table::{MESSAGES, MessageType},
};
use coracle_client::JsonRead;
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

impl Pipeline {
    /// Only APIs that are not in the catalog are read in this way.
    pub async fn read_json(&self, user: &UserInfo, read: JsonRead) -> Result<Value, ApiError> {
        let (target, verb) = (&read.target, if read.target.name.is_empty() { "list" } else { "get" });
        let option = |name| read.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        let [label_selector, field_selector] =
            ["labelSelector", "fieldSelector"].map(|it| option(it).unwrap_or_default());
        self.authorize(user, &Attributes::of_target(verb, target, &field_selector, &label_selector)).await?;
        if self.serves_usage_at(&target.resource) {
            let options = ListOptions { label_selector, field_selector, ..ListOptions::default() };
            return Ok(json::to_value(&*self.usage(verb, target, &options).await?)?);
        }
        let backend =
            self.backend(&target.resource.group, &target.resource.version).ok_or_else(ApiError::no_such_path)?;
        in_time(async {
            let answer = backend.serve(self, user, read.to_http()?.map(relay::whole)).await?;
            tree(answer.status(), answer.into_body()).await
        })
        .await
    }
}

impl Backend {
    pub async fn call(&self, pipeline: &Pipeline, user: &UserInfo, request: Request) -> Result<Reply, ApiError> {
        pipeline.authorize(user, &Attributes::of_request(&request)).await?;
        in_time(self.exchange(pipeline, user, request)).await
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
        let answer = tree(head.status, body).await?;
        Ok(match head.status {
            _ if answer["kind"] == Status::TYPE.kind => Reply::Status(Box::new(json::from_value(&answer)?)),
            _ if is_list => Reply::Page(page(&answer)?),
            StatusCode::CREATED => Reply::Created(object(type_of(&answer), &answer)?),
            _ => Reply::Object(object(type_of(&answer), &answer)?),
        })
    }
}

async fn tree(code: StatusCode, body: Incoming) -> Result<Value, ApiError> {
    let text = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(ApiError::unavailable)?.to_bytes();
    if !code.is_success() {
        let status = json::from_slice::<Status>(&text).ok().filter(|status| status.code != 0);
        let plain = || ApiError::new(code.as_u16(), "", format!("the server answered {code}"));
        return Err(status.map_or_else(plain, Into::into));
    }
    Ok(json::parse(&text)?)
}

async fn in_time<T>(exchange: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| ApiError::new(504, "Timeout", format!("no reply within {PATIENCE:?}"));
    timeout(PATIENCE, exchange).await.map_err(late)?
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
