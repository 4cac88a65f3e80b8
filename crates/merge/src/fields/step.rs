//! One step of a path.

use std::borrow::Cow;
use std::fmt;

use serde_json::{Map, Value};

use crate::tree::go_json;

/// Steps order as their FieldsV1 keys do, so a set keeps its bytes on a trip through a sorted JSON tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step<'a> {
    /// A field of an object.
    Field(Cow<'a, str>),
    /// A list item by position. Only clients write these.
    Index(String),
    /// A list item by its key fields, as a JSON object.
    Key(String),
    /// An item of a set, as JSON.
    Value(String),
}

impl<'a> Step<'a> {
    pub fn field(name: &'a str) -> Self {
        Self::Field(Cow::Borrowed(name))
    }

    /// Reads a FieldsV1 key. Prefixes that are not known give `None`.
    pub fn parse(key: Cow<'a, str>) -> Result<Option<Self>, &'static str> {
        let (prefix, text) = key.split_at_checked(2).filter(|(prefix, _)| prefix.ends_with(':')).ok_or("no prefix")?;
        Ok(Some(match (prefix, &key) {
            ("f:", Cow::Borrowed(key)) => Self::field(&key[2..]),
            ("f:", Cow::Owned(_)) => Self::Field(text.to_owned().into()),
            ("i:", _) => Self::Index(text.to_owned()),
            ("k:", _) => Self::Key(text.to_owned()),
            ("v:", _) => Self::Value(text.to_owned()),
            _ => return Ok(None),
        }))
    }

    /// The two halves of its FieldsV1 key.
    pub fn prefix_and_text(&self) -> (&'static str, &str) {
        match self {
            Self::Field(name) => ("f:", name),
            Self::Index(text) => ("i:", text),
            Self::Key(text) => ("k:", text),
            Self::Value(text) => ("v:", text),
        }
    }

    /// Steps are compared as text, so those that a client wrote must be spelt as ours are.
    pub fn respell(self) -> Option<Self> {
        let json = |text: &str| serde_json::from_str::<Value>(text).ok();
        Some(match self {
            Self::Field(_) => self,
            Self::Index(text) => Self::Index(text.parse::<i64>().ok()?.to_string()),
            Self::Key(text) => Self::Key(go_json(&json(&text).filter(Value::is_object)?)),
            Self::Value(text) => Self::Value(go_json(&json(&text)?)),
        })
    }
}

/// The form in which conflicts name fields: `.spec.containers[name="web"].image`.
impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) => write!(f, ".{name}"),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Key(text) => {
                let fields: Map<String, Value> = serde_json::from_str(text).unwrap_or_default();
                let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={value}")).collect();
                write!(f, "[{}]", fields.join(","))
            }
            Self::Value(text) => write!(f, "[={}]", serde_json::from_str::<Value>(text).unwrap_or_default()),
        }
    }
}
