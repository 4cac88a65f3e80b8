//! FieldsV1: a set as nested JSON objects. A place is a member if its object is empty or has the key `"."`.

use std::borrow::Cow;
use std::fmt;

use coracle_api::json;
use serde::Deserialize;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};

use super::{FieldSet, Step};

/// Up to this many searches through an entry's bytes cost less than parsing them.
const MAX_SEARCHES: usize = 4;

impl<'a> FieldSet<'a> {
    pub fn decode(json: &'a str) -> Option<Self> {
        let mut set: Self = serde_json::from_str(json).ok()?;
        set.member = false;
        Some(set)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(1024);
        self.write(&mut out);
        out
    }

    /// Tells without parsing `json` whether the set that it holds may have a path in common with this one.
    pub fn may_overlap(&self, json: &str) -> bool {
        let mut names = self.children().iter().map(|(step, _)| step.prefix_and_text().1);
        names.len() > MAX_SEARCHES
            || names.any(|name| !name.bytes().all(|b| b.is_ascii_alphabetic()) || json.contains(name))
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        if self.member && !self.children().is_empty() {
            out.extend_from_slice(br#"".":{},"#);
        }
        for (index, (step, child)) in self.children().iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            write_key(step, out);
            child.write(out);
        }
        out.push(b'}');
    }
}

fn write_key(step: &Step<'_>, out: &mut Vec<u8>) {
    let (prefix, text) = step.prefix_and_text();
    // The text is quoted one prefix's length further on, and its opening quote is then moved to the front.
    let start = out.len();
    out.extend_from_slice(prefix.as_bytes());
    json::write_string(text.as_bytes(), out);
    out[start] = b'"';
    out[start + 1..][..prefix.len()].copy_from_slice(prefix.as_bytes());
    out.push(b':');
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for FieldSet<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(SetVisitor)
    }
}

struct SetVisitor;

impl<'de> Visitor<'de> for SetVisitor {
    type Value = FieldSet<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a FieldsV1 object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut marked = false;
        let mut children = Vec::new();
        while let Some(Key(key)) = map.next_key()? {
            marked |= key == ".";
            let step = if key == "." { None } else { Step::parse(key).map_err(A::Error::custom)? };
            match step {
                Some(step) => children.push((step, map.next_value()?)),
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(FieldSet::new(marked || children.is_empty(), children))
    }
}
