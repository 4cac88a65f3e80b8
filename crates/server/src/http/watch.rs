//! A watch as a stream of frames.

use std::{mem, sync::Arc, time::Duration};

use coracle_api::{
    ApiError, Described, Message, Object, Revision, json,
    meta::{ListMeta, PartialObjectMetadata, Status},
    protobuf::{self, Envelope},
    request::INITIAL_EVENTS_END,
    table::MessageType,
};
use coracle_store::{Event, EventKind};
use futures_util::stream;
use tokio::time::sleep;

use super::{
    accept::{self, Encoding, Format, Projection},
    render::Renderer,
    response::{self, Response},
};
use crate::{
    catalog::Endpoint,
    pipeline::{Notice, Watcher},
};

const PROTOBUF_STREAM: &str = "application/vnd.kubernetes.protobuf;stream=watch";

/// A send costs as much as a dozen events within it. So after an event that went to a crowd, each of its watchers rests
/// this long for each of them, and then sends all that has come meanwhile at once.
const REST_PER_WATCHER: Duration = Duration::from_micros(250);
const LONGEST_REST: Duration = Duration::from_millis(50);
const SMALLEST_CROWD: u32 = 32;
/// A watcher that has this much to send may be behind, and does not rest.
const WORTH_A_SEND: usize = 64 << 10;

/// A watch that cannot start still answers with a stream, which is where clients look for a 410.
pub fn respond(watcher: Result<Watcher, ApiError>, renderer: Renderer) -> Result<Response, ApiError> {
    let media_type = match renderer.format.encoding {
        Encoding::Json => json::MEDIA_TYPE,
        Encoding::Protobuf => PROTOBUF_STREAM,
        Encoding::Yaml => return Err(accept::not_acceptable(&[json::MEDIA_TYPE, PROTOBUF_STREAM])),
    };
    let mut framer = Framer { renderer, owes_columns: true, out: Vec::new() };
    let watcher = match watcher {
        Ok(watcher) => watcher,
        Err(error) => return Ok(response::whole(media_type, framer.failure(&error))),
    };
    let frames = stream::unfold(Some((watcher, framer, None)), async |running| {
        let (mut watcher, mut framer, rest) = running?;
        if let Some(rest) = rest {
            sleep(rest).await;
        }
        let notice = watcher.next().await?;
        let rest = notice.as_ref().ok().and_then(rest_after);
        Some(match notice.and_then(|notice| framer.notice(watcher.served.main(), notice)) {
            Ok(frames) => (frames, Some((watcher, framer, rest))),
            Err(error) => (framer.failure(&error), None),
        })
    });
    Ok(response::streamed(media_type, frames))
}

fn rest_after(notice: &Notice) -> Option<Duration> {
    let Notice::Events(events) = notice else { return None };
    let crowd = events.iter().map(|event| event.audience()).max()?;
    let bytes: usize = events.iter().map(|event| event.object.bytes().len()).sum();
    (crowd >= SMALLEST_CROWD && bytes < WORTH_A_SEND).then(|| LONGEST_REST.min(REST_PER_WATCHER * crowd))
}

struct Framer {
    renderer: Renderer,
    /// Only the first table of a watch names its columns.
    owes_columns: bool,
    out: Vec<u8>,
}

impl Framer {
    fn notice(&mut self, endpoint: Endpoint, notice: Notice) -> Result<Vec<u8>, ApiError> {
        match notice {
            Notice::Events(events) => events.iter().try_for_each(|event| self.event(endpoint, event))?,
            Notice::Bookmark { revision, ends_initial_events } => {
                self.bookmark(endpoint, revision, ends_initial_events)?
            }
        }
        Ok(mem::take(&mut self.out))
    }

    fn failure(&mut self, error: &ApiError) -> Vec<u8> {
        self.frame("ERROR", Status::TYPE, &error.0.encode());
        mem::take(&mut self.out)
    }

    fn event(&mut self, endpoint: Endpoint, event: &Arc<Event>) -> Result<(), ApiError> {
        let is_shareable = self.renderer.format == Format::default();
        if let Some(frame) = event.json().get().filter(|_| is_shareable) {
            self.out.extend_from_slice(frame);
            return Ok(());
        }
        let start = self.out.len();
        let name = match event.kind {
            EventKind::Added => "ADDED",
            EventKind::Modified => "MODIFIED",
            EventKind::Deleted => "DELETED",
        };
        self.object(name, endpoint, &event.object)?;
        if is_shareable && Arc::strong_count(event) > 1 {
            event.json().get_or_init(|| self.out[start..].to_vec().into());
        }
        Ok(())
    }

    fn bookmark(&mut self, endpoint: Endpoint, revision: Revision, ends_initial_events: bool) -> Result<(), ApiError> {
        if self.renderer.format.projection == Projection::Table && !ends_initial_events {
            let metadata = ListMeta { resource_version: revision.to_string(), ..ListMeta::default() };
            let table = self.renderer.tabulator.table(endpoint, &metadata, &[], false)?;
            self.json_frame("BOOKMARK", |out| out.extend(table));
            return Ok(());
        }
        let mut marker = PartialObjectMetadata::default();
        marker.metadata.resource_version = revision.to_string();
        marker.metadata.annotations.extend(ends_initial_events.then(|| (INITIAL_EVENTS_END.into(), "true".into())));
        self.object("BOOKMARK", endpoint, &Object::new(&marker))
    }

    fn object(&mut self, event: &str, endpoint: Endpoint, object: &Object) -> Result<(), ApiError> {
        object.preload();
        if self.renderer.format.projection == Projection::Table {
            let table = self.renderer.tabulator.one(endpoint, object, mem::take(&mut self.owes_columns))?;
            self.json_frame(event, |out| out.extend(table));
        } else {
            let (r#type, bytes) = self.renderer.project(endpoint.message(), object);
            self.frame(event, r#type, &bytes);
        }
        Ok(())
    }

    fn frame(&mut self, event: &str, r#type: &MessageType, canonical: &[u8]) {
        self.out.reserve(2 * canonical.len());
        if self.renderer.format.encoding == Encoding::Protobuf {
            protobuf::write_watch_frame(event, &Envelope::new(r#type, canonical), &mut self.out);
        } else {
            self.json_frame(event, |out| json::write_object(r#type, canonical, out));
        }
    }

    fn json_frame(&mut self, event: &str, object: impl FnOnce(&mut Vec<u8>)) {
        self.out.extend_from_slice(br#"{"type":"#);
        json::write_string(event.as_bytes(), &mut self.out);
        self.out.extend_from_slice(br#","object":"#);
        object(&mut self.out);
        self.out.extend_from_slice(b"}\n");
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::core::ConfigMap;
    use coracle_store::{Delivery, Filter, Start, Store};

    use super::*;

    #[tokio::test]
    async fn only_a_crowd_with_little_to_send_rests() {
        for (watchers, bytes, rest) in
            [(31, 1, None), (100, 1, Some(25)), (1000, 1, Some(50)), (100, WORTH_A_SEND, None)]
        {
            let folder = tempfile::tempdir().unwrap();
            let store = Store::open(&folder.path().join("store"), &folder.path().join("key")).unwrap();
            let (maps, mut map) = (store.collection("configmaps"), ConfigMap::default());
            let mut watches = Vec::from_iter((0..watchers).map(|_| maps.watch(Start::Now, Filter::all()).unwrap()));
            map.data.insert("key".into(), "x".repeat(bytes));
            maps.create("default", "map", map.encode().into()).await.unwrap();
            let Ok(Delivery::Events(events)) = watches[0].next().await else { panic!("no event came") };
            assert_eq!(rest_after(&Notice::Events(events)), rest.map(Duration::from_millis), "{watchers} watchers");
        }
    }
}
