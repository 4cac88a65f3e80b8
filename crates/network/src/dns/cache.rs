//! Remembers what the host's resolvers have answered.
//!
//! Messages stay bytes, so records of every type and every option pass through as they are. A query is answered from
//! here only if all of it but its id has been asked before.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::op::{Header, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder, DecodeError};
use moka::Expiry;

use super::transport::Transport;

const LONGEST_LIFE_SECONDS: u32 = 30;
const MOST_BYTES: u64 = 2 << 20;
/// What an entry takes besides its two messages.
const BYTES_PER_ENTRY: usize = 400;
pub const ID_BYTES: usize = 2;

#[derive(PartialEq, Eq, Hash)]
pub struct Question {
    /// Who is asked, so that no answer outlasts a change of network.
    pub servers: Vec<SocketAddr>,
    pub transport: Transport,
    pub after_id: Vec<u8>,
}

pub type Cache = moka::future::Cache<Question, Arc<Answer>>;

pub fn new() -> Cache {
    let weigh = |question: &Question, answer: &Arc<Answer>| {
        (question.after_id.len() + answer.bytes.len() + BYTES_PER_ENTRY) as u32
    };
    Cache::builder().max_capacity(MOST_BYTES).weigher(weigh).expire_after(ByItsRecords).build()
}

struct ByItsRecords;

impl Expiry<Question, Arc<Answer>> for ByItsRecords {
    fn expire_after_create(&self, _: &Question, answer: &Arc<Answer>, _: Instant) -> Option<Duration> {
        Some(answer.life())
    }

    fn expire_after_update(
        &self,
        _: &Question,
        new: &Arc<Answer>,
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(new.life())
    }
}

pub struct Answer {
    bytes: Vec<u8>,
    received: Instant,
    /// The position and the value of each record's time to live. There are none in an answer that is not to be kept.
    times: Vec<(usize, u32)>,
}

impl Answer {
    pub fn new(bytes: Vec<u8>, received: Instant) -> Self {
        Self { times: times_to_live(&bytes).unwrap_or_default(), bytes, received }
    }

    /// The reply to a query with this id, with its records as much older as it is.
    pub fn reply(&self, id: &[u8], now: Instant) -> Vec<u8> {
        let (mut bytes, age) = ([id, &self.bytes[ID_BYTES..]].concat(), (now - self.received).as_secs() as u32);
        for &(position, seconds) in &self.times {
            bytes[position..][..size_of::<u32>()].copy_from_slice(&seconds.saturating_sub(age).to_be_bytes());
        }
        bytes
    }

    /// That a name or a type is absent lasts as long as the SOA record that comes with the news (RFC 2308).
    fn life(&self) -> Duration {
        let shortest = self.times.iter().map(|(_, seconds)| *seconds).min().unwrap_or_default();
        Duration::from_secs(shortest.min(LONGEST_LIFE_SECONDS).into())
    }
}

fn times_to_live(message: &[u8]) -> Result<Vec<(usize, u32)>, DecodeError> {
    let (mut decoder, mut times) = (BinDecoder::new(message), Vec::new());
    let Header { metadata, counts } = Header::read(&mut decoder)?;
    if metadata.truncation || !matches!(metadata.response_code, ResponseCode::NoError | ResponseCode::NXDomain) {
        return Ok(times);
    }
    for _ in 0..counts.queries {
        Query::read(&mut decoder)?;
    }
    for _ in [counts.answers, counts.authorities, counts.additionals].into_iter().flat_map(|count| 0..count) {
        Name::read(&mut decoder)?;
        let (kind, _class) = (RecordType::read(&mut decoder)?, decoder.read_u16()?);
        let time = (decoder.index(), decoder.read_u32()?.unverified());
        let length = decoder.read_u16()?.unverified();
        decoder.read_slice(length.into())?;
        // This pseudo-record has flags in that place.
        times.extend((kind != RecordType::OPT).then_some(time));
    }
    Ok(times)
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use hickory_proto::op::{Edns, Message};
    use hickory_proto::rr::Record;

    use super::*;

    fn message(code: ResponseCode, times: &[u32]) -> Message {
        let (name, mut message) = (Name::from_ascii("example.test.").unwrap(), Message::query().into_response());
        message.add_query(Query::query(name.clone(), RecordType::A));
        message
            .add_answers(times.iter().map(|&time| Record::from_rdata(name.clone(), time, Ipv4Addr::LOCALHOST.into())));
        message.edns.insert(Edns::new()).set_dnssec_ok(true);
        message.metadata.response_code = code;
        message
    }

    fn life(message: &Message) -> u64 {
        Answer::new(message.to_vec().unwrap(), Instant::now()).life().as_secs()
    }

    #[test]
    fn an_answer_lasts_as_long_as_its_shortest_record_and_a_failure_not_at_all() {
        use ResponseCode::{NXDomain, NoError, ServFail};
        let cases: [(_, &[u32], _); 5] = [
            (NoError, &[20, 7], 7),
            (NoError, &[900], 30),
            (NXDomain, &[9], 9),
            (NXDomain, &[], 0),
            (ServFail, &[9], 0),
        ];
        for (code, times, expected) in cases {
            assert_eq!(life(&message(code, times)), expected, "{code} {times:?}");
        }
        let mut truncated = message(NoError, &[20]);
        truncated.metadata.truncation = true;
        assert_eq!(life(&truncated), 0);
        let whole = message(NoError, &[20]).to_vec().unwrap();
        assert!((0..whole.len()).all(|end| Answer::new(whole[..end].into(), Instant::now()).life().is_zero()));
    }

    #[test]
    fn a_reply_has_the_askers_id_and_what_is_left_of_each_time() {
        let received = Instant::now();
        let answer = Answer::new(message(ResponseCode::NoError, &[20, 900]).to_vec().unwrap(), received);
        let reply = Message::from_vec(&answer.reply(&[1, 2], received + Duration::from_secs(8))).unwrap();
        assert_eq!((reply.metadata.id, reply.answers[0].ttl, reply.answers[1].ttl), (0x102, 12, 892));
        assert!(reply.edns.unwrap().flags().dnssec_ok);
    }

    #[tokio::test]
    async fn it_holds_no_more_than_its_bound() {
        let (cache, bytes) = (new(), message(ResponseCode::NoError, &[30; 200]).to_vec().unwrap());
        let answer = Arc::new(Answer::new(bytes, Instant::now()));
        for number in 0..2000_u32 {
            let question =
                Question { servers: Vec::new(), transport: Transport::Tcp, after_id: number.to_be_bytes().into() };
            cache.insert(question, answer.clone()).await;
        }
        cache.run_pending_tasks().await;
        assert!((MOST_BYTES / 2..=MOST_BYTES).contains(&cache.weighted_size()));
    }
}
