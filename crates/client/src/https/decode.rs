//! A reply from HTTP.

use std::io;

use bytes::Bytes;
use coracle_api::meta::{PartialObjectMetadata, Status};
use coracle_api::protobuf::{self, Envelope};
use coracle_api::request::{Action, INITIAL_EVENTS_END, Page, Reply, Request, WatchEvent, WatchStream};
use coracle_api::table::MessageType;
use coracle_api::wire::Fields;
use coracle_api::{ApiError, DecodeError, Described, Object, json};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::StatusCode;
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::io::StreamReader;

const LARGEST_EVENT: usize = 16 << 20;
/// How much is quoted of an error that is not a `Status`.
const EXCERPT: usize = 512;
/// The protobuf numbers of every list's fields.
const LIST_METADATA: u32 = 1;
const LIST_ITEMS: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Object,
    Page,
    Events,
}

/// What the reply to a request holds.
#[derive(Clone, Copy)]
pub struct Expected {
    r#type: &'static MessageType,
    shape: Shape,
}

impl Expected {
    pub fn of(Request { target, action }: &Request) -> Self {
        let r#type = target.resource.built_in().map_or(PartialObjectMetadata::TYPE, |resource| {
            resource.subresource(&target.subresource).map_or(resource.message, |subresource| subresource.message)
        });
        let shape = match action {
            Action::List(_) | Action::DeleteCollection(..) => Shape::Page,
            Action::Watch(_) => Shape::Events,
            _ => Shape::Object,
        };
        Self { r#type, shape }
    }

    pub fn is_watch(self) -> bool {
        self.shape == Shape::Events
    }

    pub fn reply(self, body: &[u8], is_created: bool) -> Result<Reply, ApiError> {
        let envelope = Envelope::open(body)?;
        Ok(match self.shape {
            _ if envelope.kind == Status::TYPE.kind => Reply::Status(Box::new(protobuf::decode(envelope.message)?)),
            Shape::Page => Reply::Page(self.page(envelope.message)?),
            _ if is_created => Reply::Created(Object::from_foreign(self.r#type, envelope.message)?),
            _ => Reply::Object(Object::from_foreign(self.r#type, envelope.message)?),
        })
    }

    pub fn events(self, body: impl Stream<Item = hyper::Result<Bytes>> + Send + 'static) -> WatchStream {
        let reader = StreamReader::new(body.map_err(io::Error::other));
        let frames = LengthDelimitedCodec::builder().max_frame_length(LARGEST_EVENT).new_read(reader);
        let broken = |cause| ApiError::unavailable(format_args!("the watch broke off: {cause}"));
        frames.map(move |frame| self.event(&frame.map_err(broken)?)).boxed()
    }

    fn page(self, list: &[u8]) -> Result<Page, DecodeError> {
        let (mut page, mut fields) = (Page::default(), Fields(list));
        for (number, value) in &mut fields {
            match number {
                LIST_METADATA => page.metadata = protobuf::decode(value.bytes())?,
                LIST_ITEMS => page.items.push(Object::from_foreign(self.r#type, value.bytes())?),
                _ => {}
            }
        }
        fields.finish().map(|()| page)
    }

    fn event(self, frame: &[u8]) -> Result<WatchEvent, ApiError> {
        let (r#type, envelope) = protobuf::read_watch_frame(frame)?;
        let object = || Object::from_foreign(self.r#type, envelope.message);
        match r#type {
            "ADDED" => Ok(WatchEvent::Added(object()?)),
            "MODIFIED" => Ok(WatchEvent::Modified(object()?)),
            "DELETED" => Ok(WatchEvent::Deleted(object()?)),
            "BOOKMARK" => {
                let bookmark = object()?;
                let ends_initial_events = bookmark.meta().annotation(INITIAL_EVENTS_END) == Some("true");
                Ok(WatchEvent::Bookmark { revision: bookmark.revision(), ends_initial_events })
            }
            "ERROR" => Err(protobuf::decode::<Status>(envelope.message)?.into()),
            other => Err(ApiError::internal(format_args!("{other:?} is not a type of watch event"))),
        }
    }
}

/// The `Status` in an unsuccessful response, or one made up from what a proxy wrote.
pub fn failure(code: StatusCode, media_type: &str, body: &[u8]) -> ApiError {
    let status: Result<Status, _> = if media_type.starts_with(protobuf::MEDIA_TYPE) {
        Envelope::open(body).and_then(|envelope| protobuf::decode(envelope.message))
    } else {
        json::from_slice(body)
    };
    status.ok().filter(|status| status.code != 0).map(ApiError::from).unwrap_or_else(|| {
        let excerpt = String::from_utf8_lossy(&body[..body.len().min(EXCERPT)]);
        ApiError::new(code.as_u16(), "", format_args!("the server answered {code}: {:?}", excerpt.trim()))
    })
}

#[cfg(test)]
mod tests {
    use coracle_api::Message;
    use coracle_api::core::ConfigMap;
    use futures_util::stream;

    use super::*;
    use crate::scripted::config_map;

    #[tokio::test]
    async fn events_are_read_wherever_the_stream_is_cut() {
        let (object, expired, mut bytes) = (config_map("a", 4), ApiError::expired("too old"), Vec::new());
        protobuf::write_watch_frame("ADDED", &Envelope::new(ConfigMap::TYPE, object.bytes()), &mut bytes);
        protobuf::write_watch_frame("ERROR", &Envelope::new(Status::TYPE, &expired.0.encode()), &mut bytes);
        bytes.extend([0, 0, 0, 9, 1]);
        let body = stream::iter(bytes.into_iter().map(|byte| Ok(Bytes::from(vec![byte]))));
        let events: Vec<_> = Expected { r#type: ConfigMap::TYPE, shape: Shape::Events }.events(body).collect().await;
        assert_eq!(events[..2], [Ok(WatchEvent::Added(object)), Err(expired)]);
        assert_eq!(events[2].as_ref().unwrap_err().code(), 503);
    }

    #[test]
    fn an_error_that_is_not_a_status_keeps_its_code_and_text() {
        let error = failure(StatusCode::BAD_GATEWAY, "text/plain", b"no backend\n");
        assert_eq!(error.code(), 502);
        assert_eq!(error.to_string(), r#"the server answered 502 Bad Gateway: "no backend""#);
    }
}
