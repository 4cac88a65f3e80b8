//! Events, which tell users what happened to their objects.

mod correlate;

use coracle_api::core::{Event, EventSource, ObjectReference};
use coracle_api::table::Resource;
use coracle_api::{ApiError, Kind, Object};
use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::sync::{Mutex, mpsc};

use self::correlate::{Correlator, Occurrence};
use crate::{Client, restarting};

/// How many events may wait to be written. Further ones are dropped.
const BACKLOG: usize = 8192;
/// How many are written at once, so that they share a commit.
const BATCH: usize = 128;
const LONGEST_MESSAGE: usize = 2048;

/// Names an object as the subject of an event.
pub fn reference(resource: &Resource, object: &Object) -> ObjectReference {
    let meta = object.meta();
    identify(resource, [meta.namespace(), meta.name(), meta.uid(), &object.revision().to_string()])
}

/// The same for a decoded object.
pub fn reference_to<K: Kind>(object: &K) -> ObjectReference {
    let meta = object.metadata();
    identify(K::RESOURCE, [&meta.namespace, &meta.name, &meta.uid, &meta.resource_version])
}

fn identify(resource: &Resource, parts: [&str; 4]) -> ObjectReference {
    let [namespace, name, uid, resource_version] = parts.map(String::from);
    let (api_version, kind) = (resource.api_version().into(), resource.kind.into());
    ObjectReference { api_version, kind, namespace, name, uid, resource_version, field_path: String::new() }
}

/// Writes events in the background. Recording never waits and never fails: under overload, events are lost.
///
/// A repeated event raises the count of the first, and an object gets a limited number of events over time.
#[derive(Clone)]
pub struct Recorder(mpsc::Sender<Box<Occurrence>>);

impl Recorder {
    /// `host` is the node's name, or empty for the control plane. The writer ends when the last clone is dropped.
    pub fn new(client: Client, component: &str, host: &str) -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let source = EventSource { component: component.into(), host: host.into() };
        tokio::spawn(async move {
            let backlog = Mutex::new(receiver);
            restarting("the writer of events", || write_all(&client, &source, &backlog)).await;
        });
        Self(sender)
    }

    pub fn normal(&self, subject: ObjectReference, reason: &str, message: impl Into<String>) {
        self.record(subject, "Normal", reason, message.into());
    }

    pub fn warning(&self, subject: ObjectReference, reason: &str, message: impl Into<String>) {
        self.record(subject, "Warning", reason, message.into());
    }

    fn record(&self, subject: ObjectReference, r#type: &'static str, reason: &str, mut message: String) {
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let occurrence = Occurrence { subject, r#type, reason: reason.into(), message, at: Timestamp::now() };
        if self.0.try_send(Box::new(occurrence)).is_err() {
            tracing::debug!(reason, "dropped an event because too many are waiting");
        }
    }
}

async fn write_all(client: &Client, source: &EventSource, backlog: &Mutex<mpsc::Receiver<Box<Occurrence>>>) {
    let (mut correlator, mut backlog, mut batch) = (Correlator::new(source.clone()), backlog.lock().await, Vec::new());
    while backlog.recv_many(&mut batch, BATCH).await > 0 {
        let mut events: Vec<Event> = Vec::new();
        for event in batch.drain(..).filter_map(|occurrence| correlator.admit(*occurrence)) {
            match events.iter_mut().find(|earlier| earlier.metadata.name == event.metadata.name) {
                Some(earlier) => *earlier = event,
                None => events.push(event),
            }
        }
        for error in
            join_all(events.into_iter().map(|event| write(client, event))).await.into_iter().flat_map(Result::err)
        {
            tracing::debug!(%error, "cannot write an event");
        }
    }
}

async fn write(client: &Client, event: Event) -> Result<Object, ApiError> {
    let events = client.collection(Event::RESOURCE, "");
    if event.count > 1 {
        match events.update(Box::new(event.clone())).await {
            Err(error) if error.is_not_found() => {}
            result => return result,
        }
    }
    events.create(Box::new(event)).await
}

#[cfg(test)]
mod tests {
    use coracle_api::core::ConfigMap;
    use coracle_api::request::{Action, Body, Reply};

    use super::*;
    use crate::scripted::{Script, config_map};

    #[tokio::test]
    async fn recording_never_waits_for_the_server_and_repeats_are_written_once() {
        let (client, mut script) = Script::new();
        let (recorder, subject) = (Recorder::new(client, "test", ""), config_map("a", 1));
        for _ in 0..2 * BACKLOG {
            recorder.warning(reference(ConfigMap::RESOURCE, &subject), "Failed", "é".repeat(LONGEST_MESSAGE));
        }
        script.answer(Err(ApiError::not_found(Event::RESOURCE, "a"))).await;
        let request = script.answer(Ok(Reply::Created(subject))).await;
        let Action::Create(Body::Typed(body), _) = request.action else { panic!("not a create") };
        let event: &Event = body.downcast_ref().unwrap();
        assert_eq!((event.count, event.message.len(), &*request.target.namespace), (25, LONGEST_MESSAGE, "ns"));
    }
}
