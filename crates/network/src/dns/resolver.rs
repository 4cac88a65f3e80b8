//! Turns a query into a reply.

use std::sync::Arc;

use hickory_proto::op::{Edns, Header, Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::CNAME;
use hickory_proto::rr::{DNSClass, Name, RData, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinEncodable, BinEncoder};
use parking_lot::Mutex;

use super::records::{Lookup, Zone};
use super::transport::{LARGEST_DATAGRAM, Transport};
use super::upstream::Upstream;
use crate::catalog::Catalog;
use crate::{Config, Result};

/// ExternalName Services can point at one another, even in a circle.
const LONGEST_ALIAS_CHAIN: usize = 8;

pub struct Resolver {
    zone: Zone,
    catalog: Arc<Mutex<Catalog>>,
    upstream: Upstream,
}

impl Resolver {
    pub fn new(config: &Config, catalog: Arc<Mutex<Catalog>>) -> Result<Self> {
        Ok(Self { zone: Zone::new(config)?, catalog, upstream: Upstream::new(config.dns_address) })
    }

    /// There is no reply to what is not a query, so that two servers cannot be made to bounce messages.
    pub(super) async fn reply(&self, bytes: &[u8], transport: Transport) -> Option<Vec<u8>> {
        let asked =
            Header::from_bytes(bytes).ok().filter(|it| it.metadata.message_type == MessageType::Query)?.metadata;
        let Ok(request) = Message::from_vec(bytes) else {
            return Message::error_msg(asked.id, asked.op_code, ResponseCode::FormErr).to_vec().ok();
        };
        let mut reply = empty_reply(&request);
        reply.metadata.response_code = match request.queries.as_slice() {
            _ if asked.op_code != OpCode::Query => ResponseCode::NotImp,
            _ if request.version() > 0 => ResponseCode::BADVERS,
            [query] if query.query_class != DNSClass::IN => ResponseCode::Refused,
            [query] if matches!(query.query_type, RecordType::AXFR | RecordType::IXFR) => ResponseCode::Refused,
            [query] => match self.look_up(&query.name, query.query_type) {
                Lookup::Foreign => match self.upstream.ask(bytes, transport).await {
                    Some(forwarded) => return Some(forwarded),
                    None => ResponseCode::ServFail,
                },
                first => self.answer(query, first, &mut reply, transport).await,
            },
            _ => ResponseCode::FormErr,
        };
        let limit = if transport == Transport::Udp { request.max_payload().min(LARGEST_DATAGRAM) } else { u16::MAX };
        encode(reply, limit)
    }

    fn look_up(&self, name: &Name, kind: RecordType) -> Lookup {
        self.zone.look_up(&self.catalog.lock(), name, kind)
    }

    /// Fills in `reply`, following aliases because clients do not.
    async fn answer(&self, query: &Query, first: Lookup, reply: &mut Message, transport: Transport) -> ResponseCode {
        reply.metadata.authoritative = true;
        let (mut name, mut lookup) = (query.name.clone(), first);
        for _ in 0..LONGEST_ALIAS_CHAIN {
            match lookup {
                Lookup::Foreign => return self.append_foreign(name, query.query_type, reply, transport).await,
                Lookup::NoSuchName => {
                    reply.authorities.push(self.zone.authority_for(&name));
                    return ResponseCode::NXDomain;
                }
                Lookup::Found { mut answers, additionals } => {
                    match answers.len() {
                        0 => reply.authorities.push(self.zone.authority_for(&name)),
                        // Most clients take the first address, and a query's id is random.
                        count => answers.rotate_left(usize::from(reply.metadata.id) % count),
                    }
                    reply.answers.extend(answers);
                    reply.additionals = additionals;
                    return ResponseCode::NoError;
                }
                Lookup::Alias(target) => {
                    reply.answers.push(Zone::record(&name, RData::CNAME(CNAME(target.clone()))));
                    lookup = self.look_up(&target, query.query_type);
                    name = target;
                }
            }
        }
        reply.answers.clear();
        ResponseCode::ServFail
    }

    /// If the resolvers fail, the alias alone is still an answer.
    async fn append_foreign(&self, name: Name, kind: RecordType, reply: &mut Message, via: Transport) -> ResponseCode {
        let mut query = Message::new(reply.metadata.id, MessageType::Query, OpCode::Query);
        query.metadata.recursion_desired = true;
        query.add_query(Query::query(name, kind)).set_edns(edns());
        let ask = async { Message::from_vec(&self.upstream.ask(&query.to_vec().ok()?, via).await?).ok() };
        let Some(foreign) = ask.await else { return ResponseCode::NoError };
        reply.metadata.truncation = foreign.metadata.truncation;
        reply.answers.extend(foreign.answers);
        ResponseCode::NoError
    }
}

fn edns() -> Edns {
    let mut edns = Edns::new();
    edns.set_max_payload(LARGEST_DATAGRAM);
    edns
}

fn empty_reply(request: &Message) -> Message {
    let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
    reply.metadata = Metadata::response_from_request(&request.metadata);
    reply.metadata.recursion_available = true;
    reply.queries.extend(request.queries.first().cloned());
    reply.edns = request.edns.as_ref().map(|_| edns());
    reply
}

/// What does not fit is left out. Only missing answers mark the reply as truncated.
fn encode(mut reply: Message, limit: u16) -> Option<Vec<u8>> {
    if !reply.additionals.is_empty() && !reply.to_vec().is_ok_and(|whole| whole.len() <= limit.into()) {
        reply.additionals.clear();
    }
    let mut bytes = Vec::new();
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_max_size(limit);
    reply.emit(&mut encoder).ok()?;
    encoder.trim();
    Some(bytes)
}
