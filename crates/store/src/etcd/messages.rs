//! The part of etcd's v3 API that the store uses. A `oneof` is declared as optional fields, which is the same on the wire.

use bytes::Bytes;
use coracle_grpc::Method;
use prost::Message;

pub const RANGE: Method<Range, Ranged> = Method::new("/etcdserverpb.KV/Range");
pub const TRANSACT: Method<Transaction, Transacted> = Method::new("/etcdserverpb.KV/Txn");
pub const COMPACT: Method<Compaction, ()> = Method::new("/etcdserverpb.KV/Compact");
pub const WATCH: Method<WatchRequest, Watched> = Method::new("/etcdserverpb.Watch/Watch");
pub const STATUS: Method<(), MemberStatus> = Method::new("/etcdserverpb.Maintenance/Status");

#[derive(Clone, Copy, Message)]
pub struct Header {
    #[prost(uint64, tag = "1")]
    pub cluster_id: u64,
    #[prost(int64, tag = "3")]
    pub revision: i64,
}

#[derive(Clone, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(int64, tag = "3")]
    pub mod_revision: i64,
    /// How often the key has been written.
    #[prost(int64, tag = "4")]
    pub version: i64,
    #[prost(bytes = "bytes", tag = "5")]
    pub value: Bytes,
}

#[derive(Clone, Message)]
pub struct Range {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub end: String,
    #[prost(int64, tag = "3")]
    pub limit: i64,
    #[prost(int64, tag = "4")]
    pub revision: i64,
    #[prost(bool, tag = "8")]
    pub keys_only: bool,
}

#[derive(Message)]
pub struct Ranged {
    #[prost(message, repeated, tag = "2")]
    pub entries: Vec<Entry>,
    #[prost(bool, tag = "3")]
    pub more: bool,
}

#[derive(Clone, Message)]
pub struct Put {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

#[derive(Clone, Message)]
pub struct Delete {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    end: String,
}

#[derive(Clone, Message)]
pub struct Step {
    #[prost(message, optional, tag = "1")]
    range: Option<Range>,
    #[prost(message, optional, tag = "2")]
    put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    delete: Option<Delete>,
}

impl Step {
    pub fn get(key: &str) -> Self {
        Self { range: Some(Range { key: key.into(), ..Range::default() }), ..Self::default() }
    }

    /// Reads an entry without its value.
    pub fn stat(key: &str) -> Self {
        Self { range: Some(Range { key: key.into(), keys_only: true, ..Range::default() }), ..Self::default() }
    }

    pub fn put(key: &str, value: impl Into<Bytes>) -> Self {
        Self { put: Some(Put { key: key.into(), value: value.into() }), ..Self::default() }
    }

    pub fn delete(key: &str) -> Self {
        Self::delete_all((key.into(), String::new()))
    }

    pub fn delete_all((key, end): (String, String)) -> Self {
        Self { delete: Some(Delete { key, end }), ..Self::default() }
    }
}

/// About the revision at which a key was last written, which is 0 if it does not exist.
#[derive(Clone, Message)]
pub struct Condition {
    #[prost(int32, tag = "1")]
    relation: i32,
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(int64, optional, tag = "6")]
    mod_revision: Option<i64>,
}

impl Condition {
    const EQUAL: i32 = 0;
    const LESS: i32 = 2;
    const MOD_REVISION: i32 = 2;

    pub fn written_at(key: &str, revision: i64) -> Self {
        Self { relation: Self::EQUAL, target: Self::MOD_REVISION, key: key.into(), mod_revision: Some(revision) }
    }

    pub fn unwritten_since(key: &str, revision: i64) -> Self {
        Self { relation: Self::LESS, ..Self::written_at(key, revision + 1) }
    }
}

#[derive(Clone, Message)]
pub struct Transaction {
    #[prost(message, repeated, tag = "1")]
    pub conditions: Vec<Condition>,
    #[prost(message, repeated, tag = "2")]
    pub then: Vec<Step>,
    #[prost(message, repeated, tag = "3")]
    pub otherwise: Vec<Step>,
}

#[derive(Message)]
pub struct Transacted {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(bool, tag = "2")]
    pub succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    results: Vec<StepResult>,
}

#[derive(Message)]
struct StepResult {
    #[prost(message, optional, tag = "1")]
    range: Option<Ranged>,
}

impl Transacted {
    /// What each of the first steps has read.
    pub fn found<const STEPS: usize>(self) -> [Option<Entry>; STEPS] {
        let mut results = self.results.into_iter();
        std::array::from_fn(|_| results.next()?.range?.entries.pop())
    }
}

#[derive(Clone, Message)]
pub struct Compaction {
    #[prost(int64, tag = "1")]
    pub revision: i64,
}

#[derive(Message)]
pub struct WatchRequest {
    #[prost(message, required, tag = "1")]
    pub create: WatchCreation,
}

#[derive(Message)]
pub struct WatchCreation {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub end: String,
    #[prost(int64, tag = "3")]
    pub start_revision: i64,
    /// Lets etcd split a large response.
    #[prost(bool, tag = "8")]
    pub fragment: bool,
}

#[derive(Message)]
pub struct Watched {
    #[prost(bool, tag = "4")]
    pub canceled: bool,
    #[prost(int64, tag = "5")]
    pub compact_revision: i64,
    #[prost(string, tag = "6")]
    pub cancel_reason: String,
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<Event>,
}

#[derive(Message)]
pub struct Event {
    /// An enumeration of two: a put is 0 and a delete is 1.
    #[prost(bool, tag = "1")]
    pub is_delete: bool,
    #[prost(message, required, tag = "2")]
    pub entry: Entry,
}

#[derive(Message)]
pub struct MemberStatus {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(string, tag = "2")]
    pub version: String,
}
