//! The table of targets.

mod cel;
mod codecs;
mod images;
mod merging;
mod objects;
mod sessions;
mod texts;

use serde_json::Value;

use crate::Target;

pub const TARGETS: &[Target] = &[
    codecs::JSON,
    codecs::PROTOBUF,
    codecs::YAML,
    codecs::DOCUMENTS,
    texts::SELECTORS,
    texts::SCALARS,
    texts::SCHEDULES,
    texts::NAMES,
    merging::JSON_PATCH,
    merging::MERGE_PATCH,
    merging::STRATEGIC_PATCH,
    merging::OWNERSHIP,
    objects::WRITES,
    objects::JSON_PATH,
    cel::EXPRESSIONS,
    cel::PATTERNS,
    sessions::SPDY,
    sessions::WEBSOCKET,
    images::LAYERS,
    images::ARCHIVES,
];

/// The edges of the integers, and characters of each length.
const EDGES: &str = "0 -1 1 255 65536 2147483647 -2147483648 2147483648 9223372036854775807 -9223372036854775808 \
                     18446744073709551615 1e308 0.5 é \u{2028} 😀";
const JSON_WORDS: &str = r#"null true false {} [] "" [null] {"":null} \u0000 \ud800 \" \\ , : ""#;

/// The JSON values at the start of `input`.
fn values(input: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(input).into_iter().map_while(Result::ok).collect()
}
