//! What surrounds every request: its log context, its audit record, its metrics and its seats.

use std::{net::IpAddr, pin::pin, sync::Arc, time::Duration};

use coracle_api::{ApiError, request::PatchType};
use coracle_logs::Subject;
use coracle_streams::shares::Share;
use http::{HeaderName, HeaderValue, StatusCode, Uri, header, request::Parts};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Gateway,
    accept::header_text,
    delivery::{Delivery, Escort, MAX_PIECE_BYTES, Pace},
    identity::Peer,
    query::Query,
    render::Renderer,
    response::Response,
    route::{self, ResourcePath},
    tunnel, wanted, websocket,
};
use crate::{
    Caller,
    access::Attributes,
    audit::{self, Origin, Record},
    catalog::Served,
    flow::{self, Ticket},
    metrics::{RequestMeter, WatchMeter},
};

const QUEUE_TIMEOUT: Duration = Duration::from_secs(15);
/// For the whole body of a response that is not meant to stay open.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);
pub const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");
const MAX_ID_BYTES: usize = 64;
const MAX_CLAIMED_ADDRESSES: usize = 16;

/// A request's head, read once.
pub struct Head<'a> {
    pub parts: &'a Parts,
    pub path: Option<&'a ResourcePath>,
    pub query: &'a Query<'a>,
    pub attributes: Attributes<'a>,
    pub client: IpAddr,
    pub id: &'a HeaderValue,
}

/// What lasts until the response has been sent. Dropping it frees the seats, and counts and records the request.
struct Visit {
    ticket: Option<Ticket>,
    share: Option<Share>,
    meter: RequestMeter,
    watch: Option<WatchMeter>,
    record: Option<Arc<Record>>,
    subject: Arc<Logged>,
}

/// What the log says of a request.
struct Logged {
    id: HeaderValue,
    verb: &'static str,
    uri: Uri,
    caller: Option<Arc<Caller>>,
}

impl Subject for Logged {
    fn describe(&self, field: &mut dyn FnMut(&'static str, &str)) {
        field("request", self.id.to_str().unwrap_or_default());
        field("verb", self.verb);
        // The query is left out, since a command line in it may hold anything.
        field("path", self.uri.path());
        self.caller.iter().for_each(|caller| field("user", &caller.user.username));
    }
}

impl Escort for Visit {
    fn sent(&mut self, bytes: usize) {
        *self.meter.bytes.get_or_insert(0) += bytes;
    }

    fn cut_off(&mut self) {
        self.watch.iter().for_each(|watch| _ = watch.terminations.inc());
        coracle_logs::about_now(self.subject.clone(), || {
            tracing::info!("closed a response that its client did not read in time");
        });
    }
}

impl Gateway {
    pub(super) async fn oversee(&self, peer: &Peer, parts: &Parts, body: &mut Incoming) -> Response {
        let (path, query) = (route::parse(parts.uri.path()), Query::parse(parts.uri.query()));
        let verb = wanted::verb(parts, path.as_ref(), &query);
        let attributes = wanted::attributes(verb, parts, path.as_ref(), &query);
        let (client, id) = (peer.address.ip(), request_id(parts));
        let head = Head { parts, path: path.as_ref(), query: &query, attributes, client, id: &id };
        let served = head.path.and_then(|path| self.pipeline.catalog.find(&path.target.resource).ok());
        let meter = self.meter(&head, served.as_deref());

        let caller = self.identify(peer, parts).await;
        let known = caller.as_ref().ok().map(|caller| &caller.user);
        let subject =
            Arc::new(Logged { id: id.clone(), verb, uri: parts.uri.clone(), caller: caller.as_ref().ok().cloned() });
        let auditor = self.pipeline.auditor.as_ref();
        let record = auditor.and_then(|it| it.begin(known, &head.attributes, origin(peer, parts, &id)));
        let mut visit =
            Visit { ticket: None, share: None, meter, watch: None, record: record.clone(), subject: subject.clone() };

        let outcome = {
            let work = pin!(async {
                let caller = self.impersonate(caller?, &parts.headers).await?;
                visit.record.iter().for_each(|record| record.note_impersonation(&caller));
                visit.share = self.occupancy.admit(&caller.user.username, &head)?;
                self.seat(&caller, &head, served.as_deref(), &mut visit.ticket).await?;
                self.exchange(&caller, &head, body).await
            });
            coracle_logs::about(Some(subject), audit::within(record, work)).await
        };
        let mut response = outcome.unwrap_or_else(|error| {
            visit.record.iter().for_each(|record| record.set_status(&error.0));
            Renderer::default().error(&error)
        });
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            tunnel::join(parts, &mut response, visit.share.take());
        }
        response.headers_mut().insert(AUDIT_ID, id.clone());
        websocket::if_asked(&head, self.send(response, visit, &head.attributes, served.as_deref()))
    }

    fn meter(&self, head: &Head, served: Option<&Served>) -> RequestMeter {
        let is_apply = head.attributes.verb == "patch"
            && header_text(&head.parts.headers, header::CONTENT_TYPE).starts_with(PatchType::Apply.media_type());
        let mut meter = self.pipeline.metrics.requests.start(&head.attributes, served.map(|it| it.resource), is_apply);
        meter.is_dry_run = head.query.get("dryRun").is_some();
        meter
    }

    /// Waits for the request's seats. Streams from containers need none, and a watch has one only while it starts.
    async fn seat(
        &self,
        caller: &Caller,
        Head { attributes, query, .. }: &Head<'_>,
        served: Option<&Served>,
        ticket: &mut Option<Ticket>,
    ) -> Result<(), ApiError> {
        if attributes.is_long_running() && attributes.verb != "watch" {
            return Ok(());
        }
        let listed = served.filter(|_| attributes.verb == "list" && attributes.name.is_empty());
        let limit = || query.text("limit").parse().unwrap_or(0);
        let width = listed.map_or(1, |served| flow::list_width(served.collection.usage(), limit()));
        ticket.insert(self.pipeline.flow.enter(&caller.user, attributes, width)).seated(QUEUE_TIMEOUT).await?;
        if width > 1 {
            _ = self.turns.take().await;
        }
        Ok(())
    }

    fn send(
        &self,
        mut response: Response,
        mut visit: Visit,
        request: &Attributes,
        served: Option<&Served>,
    ) -> Response {
        let code = response.status().as_u16();
        coracle_logs::about_now(visit.subject.clone(), || tracing::debug!(code, "answered"));
        visit.meter.code = code;
        visit.ticket.iter().for_each(|ticket| ticket.sign(response.headers_mut()));
        visit.record.iter().for_each(|record| record.set_code(code));
        if request.is_long_running() {
            visit.ticket = None;
            visit.record.iter().for_each(|record| record.response_started());
        }
        let length = response.body().size_hint().exact().and_then(|length| usize::try_from(length).ok());
        if let Some(length) = length.filter(|length| *length <= MAX_PIECE_BYTES) {
            visit.sent(length);
            return response;
        }
        let pace = match request.verb {
            "watch" => {
                visit.watch = served.map(|served| self.pipeline.metrics.storage.watch(served.resource));
                Pace::Watch
            }
            _ if request.is_long_running() => Pace::Stream,
            _ => Pace::Until(Instant::now() + SEND_TIMEOUT),
        };
        response.map(|body| Delivery::new(body, pace, self.turns.clone(), visit).boxed_unsync())
    }
}

/// A client may name its request, to find it in the logs of several servers.
fn request_id(request: &Parts) -> HeaderValue {
    let is_usable = |id: &&HeaderValue| (1..=MAX_ID_BYTES).contains(&id.len()) && id.to_str().is_ok();
    request.headers.get(AUDIT_ID).filter(is_usable).cloned().unwrap_or_else(|| {
        let text = &mut Uuid::encode_buffer();
        HeaderValue::from_str(Uuid::new_v4().hyphenated().encode_lower(text)).expect("a uuid is plain text")
    })
}

fn origin<'a>(peer: &Peer, request: &'a Parts, id: &'a HeaderValue) -> Origin<'a> {
    let claims =
        ["x-forwarded-for", "x-real-ip"].map(|name| header_text(&request.headers, HeaderName::from_static(name)));
    let claimed = claims.iter().flat_map(|list| list.split(',')).filter_map(|it| it.trim().parse::<IpAddr>().ok());
    let addresses = claimed.take(MAX_CLAIMED_ADDRESSES).chain([peer.address.ip()]);
    let mut addresses = Vec::from_iter(addresses.map(|address| address.to_string()));
    addresses.dedup();
    let uri = request.uri.path_and_query().map_or("", |uri| uri.as_str()).into();
    Origin {
        id: id.to_str().unwrap_or_default(),
        uri,
        addresses,
        agent: header_text(&request.headers, header::USER_AGENT),
    }
}
