//! JSON of any schema to a tree, whose numbers are those that Go would write back.

use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{Findings, Key, MAX_DEPTH, Path, Step};
use crate::DecodeError;

/// Reads the value of `key`, which stands at `path`.
pub(super) fn read_member<'de, A: MapAccess<'de>>(
    members: &mut Map<String, Value>,
    entries: &mut A,
    key: &str,
    path: &Path,
    findings: &mut Findings,
) -> Result<(), A::Error> {
    if members.insert(key.into(), entries.next_value_seed(Tree { path, findings })?).is_some() {
        findings.complain("duplicate", path);
    }
    Ok(())
}

struct Tree<'a> {
    path: &'a Path<'a>,
    findings: &'a mut Findings,
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.path.depth >= MAX_DEPTH {
            return Err(de::Error::custom(DecodeError::too_deep()));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "JSON for {}", self.path)
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(i64::try_from(number).map_or_else(|_| (number as f64).into(), Value::from))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        let is_integer = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
        Ok(if is_integer { (number as i64).into() } else { number.into() })
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        loop {
            let path = self.path.then(Step::Index(items.len()));
            match elements.next_element_seed(Tree { path: &path, findings: self.findings })? {
                Some(item) => items.push(item),
                None => return Ok(items.into()),
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(Key(key)) = entries.next_key()? {
            read_member(&mut members, &mut entries, &key, &self.path.then(Step::Key(&key)), self.findings)?;
        }
        Ok(members.into())
    }
}
