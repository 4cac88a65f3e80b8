//! Lists and maps, over JSON or built by an expression.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value as Json;

use super::{Text, Value};
use crate::Declared;
use crate::declared::{Identity, Shape, unescaped};
use crate::error::{Outcome, failure};
use crate::meter::{Meter, STEP};

#[derive(Debug)]
pub struct Built<T> {
    content: T,
    pub(super) depth: usize,
}

fn depth_of<'v, 'a: 'v>(values: impl Iterator<Item = &'v Value<'a>>) -> usize {
    1 + values.map(Value::depth).max().unwrap_or(0)
}

/// Text with a format is parsed each time that it is reached.
fn read<'a>(json: &'a Json, declared: Option<&'a Declared>, meter: &mut Meter) -> Outcome<Value<'a>> {
    let value = Value::of_json(json, declared);
    let is_plain = declared.is_none_or(|it| matches!(it.shape(), Shape::Plain(crate::Type::String | crate::Type::Dyn)));
    meter.exert(STEP + json.as_str().filter(|_| !is_plain).map_or(0, str::len))?;
    Ok(value)
}

#[derive(Clone, Debug)]
pub enum List<'a> {
    Json(&'a [Json], Option<&'a Declared>),
    /// With the declaration of a set or a keyed list, if it is a sum that starts with one.
    Built(Rc<Built<(Vec<Value<'a>>, Option<&'a Declared>)>>),
}

impl<'a> List<'a> {
    /// A list whose items have the same kind of identity as this one's.
    pub(crate) fn with_items(&self, items: Vec<Value<'a>>) -> Value<'a> {
        Self::build(items, self.declared())
    }

    pub(crate) fn of(items: Vec<Value<'a>>) -> Value<'a> {
        Self::build(items, None)
    }

    fn build(items: Vec<Value<'a>>, declared: Option<&'a Declared>) -> Value<'a> {
        Value::List(Self::Built(Rc::new(Built { depth: depth_of(items.iter()), content: (items, declared) })))
    }

    fn declared(&self) -> Option<&'a Declared> {
        match self {
            Self::Json(_, declared) => *declared,
            Self::Built(built) => built.content.1,
        }
    }

    pub(crate) fn identity(&self) -> &'a Identity {
        match self.declared().map(Declared::shape) {
            Some(Shape::List(_, identity)) => identity,
            _ => &Identity::Position,
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Json(items, _) => items.len(),
            Self::Built(built) => built.content.0.len(),
        }
    }

    pub(crate) fn get(&self, index: usize, meter: &mut Meter) -> Outcome<Value<'a>> {
        let item = match self {
            Self::Json(items, list) => items.get(index).map(|it| read(it, list.and_then(Declared::element), meter)),
            Self::Built(built) => built.content.0.get(index).map(|item| meter.exert(STEP).map(|()| item.clone())),
        };
        item.unwrap_or_else(|| Err(failure(format_args!("index out of bounds: {index}"))))
    }

    pub(crate) fn items(&self, meter: &mut Meter) -> Outcome<Vec<Value<'a>>> {
        (0..self.len()).map(|index| self.get(index, meter)).collect()
    }
}

/// A value that can be the key of a map. Numbers that are equal are the same key.
#[derive(Clone, Debug)]
pub enum Key<'a> {
    Bool(bool),
    Int(i64),
    Uint(u64),
    Text(Text<'a>),
}

impl<'a> Key<'a> {
    pub(crate) fn new(value: Value<'a>) -> Outcome<Self> {
        match value {
            Value::Bool(flag) => Ok(Self::Bool(flag)),
            Value::Int(number) => Ok(Self::Int(number)),
            Value::Uint(number) => Ok(Self::Uint(number)),
            Value::String(text) => Ok(Self::Text(text)),
            Value::Double(real) if (real as i64) as f64 == real => Ok(Self::Int(real as i64)),
            _ => Err(failure(format_args!("unsupported key type: {}", value.type_name()))),
        }
    }

    pub(crate) fn text(text: &'a str) -> Self {
        Self::Text(Text::Borrowed(text))
    }

    fn value(&self) -> Value<'a> {
        match self {
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number) => Value::Int(*number),
            Self::Uint(number) => Value::Uint(*number),
            Self::Text(text) => Value::String(text.clone()),
        }
    }

    fn rank(&self) -> (u8, i128, &str) {
        match self {
            Self::Bool(flag) => (0, (*flag).into(), ""),
            Self::Int(number) => (1, (*number).into(), ""),
            Self::Uint(number) => (1, (*number).into(), ""),
            Self::Text(text) => (2, 0, text),
        }
    }
}

impl Ord for Key<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Key<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

impl Eq for Key<'_> {}

type Entries<'a> = BTreeMap<Key<'a>, Value<'a>>;

/// A map or an object.
#[derive(Clone, Debug)]
pub enum Map<'a> {
    Json(&'a serde_json::Map<String, Json>, Option<&'a Declared>),
    Built(Rc<Built<Entries<'a>>>),
    /// Has an empty map for each key that it lacks.
    Padded(Rc<Built<Entries<'a>>>),
}

impl<'a> Map<'a> {
    fn build(entries: Entries<'a>) -> Rc<Built<Entries<'a>>> {
        Rc::new(Built { depth: depth_of(entries.values()), content: entries })
    }

    pub(crate) fn of(entries: Entries<'a>) -> Value<'a> {
        Value::Map(Self::Built(Self::build(entries)))
    }

    pub(crate) fn padded(entries: Entries<'a>) -> Value<'a> {
        Value::Map(Self::Padded(Self::build(entries)))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Json(entries, _) => entries.len(),
            Self::Built(built) | Self::Padded(built) => built.content.len(),
        }
    }

    /// The value that an expression reaches by `key`. An object shows only its declared fields that are not null.
    pub(crate) fn get(&self, key: &Value<'a>, meter: &mut Meter) -> Outcome<Option<Value<'a>>> {
        meter.exert(key.bulk())?;
        match (self, key.as_str()) {
            (Self::Json(entries, Some(object)), Some(name)) if matches!(object.shape(), Shape::Object(_)) => {
                let name = unescaped(name);
                let found = entries.get(&*name).filter(|json| !json.is_null()).zip(object.property(&name));
                found.map(|(json, declared)| read(json, Some(declared), meter)).transpose()
            }
            (Self::Padded(_), _) => Ok(Some(self.entry(key, meter)?.unwrap_or_else(|| Self::of(Entries::new())))),
            _ => self.entry(key, meter),
        }
    }

    /// The value that [`Self::entries`] gives for `key`.
    pub(crate) fn entry(&self, key: &Value<'a>, meter: &mut Meter) -> Outcome<Option<Value<'a>>> {
        match self {
            Self::Json(entries, declared) => {
                let found = key.as_str().and_then(|name| entries.get_key_value(name));
                found.map(|(name, json)| read(json, declared_at(*declared, name), meter)).transpose()
            }
            Self::Built(built) | Self::Padded(built) => {
                Ok(Key::new(key.clone()).ok().and_then(|key| built.content.get(&key).cloned()))
            }
        }
    }

    pub(crate) fn entries(&self, meter: &mut Meter) -> Outcome<Vec<(Value<'a>, Value<'a>)>> {
        meter.exert(self.len() * STEP)?;
        match self {
            Self::Json(entries, declared) => (entries.iter())
                .map(|(name, json)| {
                    Ok((Value::String(Text::Borrowed(name)), read(json, declared_at(*declared, name), meter)?))
                })
                .collect(),
            Self::Built(built) | Self::Padded(built) => {
                Ok(built.content.iter().map(|(key, value)| (key.value(), value.clone())).collect())
            }
        }
    }
}

fn declared_at<'a>(map: Option<&'a Declared>, name: &str) -> Option<&'a Declared> {
    map.and_then(|map| map.element().or_else(|| map.property(name)))
}
