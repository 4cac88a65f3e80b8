//! Values. Those from an object borrow its JSON, and are given their declared type only when they are reached.

mod collections;
mod compare;

use std::net::IpAddr;
use std::ops::Deref;
use std::rc::Rc;

pub(crate) use collections::{Key, List, Map};
pub(crate) use compare::{equal, order, position};
use coracle_api::Quantity;
use coracle_api::authorization::SubjectAccessReviewStatus;
use ipnet::IpNet;
use jiff::civil::DateTime;
use serde_json::Value as Json;

use crate::cost::{Form, Measure};
use crate::declared::Shape;
use crate::library::{authorizer::Check, named_formats::NamedFormat, url::Url};
use crate::limits::CALL_COST;
use crate::meter::Meter;
use crate::pattern::Pattern;
use crate::syntax::Literal;
use crate::{Budget, Declared, Type, formats, types};

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text<'a>),
    Bytes(Rc<[u8]>),
    /// In nanoseconds.
    Duration(i64),
    /// In UTC.
    Timestamp(DateTime),
    Type(&'static str),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<Rc<Value<'a>>>),
    /// A literal that is an argument of a search.
    Pattern(&'a Pattern),
    Quantity(Rc<Quantity>),
    Semver(Rc<semver::Version>),
    Url(Rc<Url>),
    Ip(IpAddr),
    Cidr(IpNet),
    Format(&'static NamedFormat),
    Check(Rc<Check<'a>>),
    Decision(Rc<SubjectAccessReviewStatus>),
}

#[derive(Clone, Debug)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Shared(Rc<str>),
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl<'a> Value<'a> {
    /// A part that is not what its declaration says keeps the type that it has in JSON.
    pub fn read(json: &'a Json, declared: &'a Declared) -> Self {
        Self::of_json(json, Some(declared))
    }

    pub fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The items, if this is a list of nothing but strings.
    pub fn to_strings(&self) -> Option<Vec<String>> {
        let Self::List(list) = self else { return None };
        let items = list.items(&mut Meter::new(&mut Budget::new(CALL_COST), None)).ok()?;
        items.iter().map(|item| item.as_str().map(str::to_owned)).collect()
    }

    pub(crate) fn text(text: &str) -> Self {
        Self::String(Text::Shared(text.into()))
    }

    pub(crate) fn borrowed(text: &'a str) -> Self {
        Self::String(Text::Borrowed(text))
    }

    pub(crate) fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub(crate) fn of_json(json: &'a Json, declared: Option<&'a Declared>) -> Self {
        let plain = match declared.map(Declared::shape) {
            Some(Shape::Plain(plain)) => plain,
            Some(Shape::Optional(inner)) => return Self::optional(Some(Self::read(json, inner))),
            _ => &Type::Dyn,
        };
        let structured = declared.filter(|it| !matches!(it.shape(), Shape::Plain(_) | Shape::Message(_)));
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => match (number.as_i64(), number.as_f64().unwrap_or_default()) {
                (Some(whole), _) if *plain != Type::Double => Self::Int(whole),
                (_, real) if *plain == Type::Int && (real as i64) as f64 == real => Self::Int(real as i64),
                (_, real) => Self::Double(real),
            },
            Json::String(text) => Self::parsed(text, plain).unwrap_or(Self::borrowed(text)),
            Json::Array(items) => Self::List(List::Json(items, structured)),
            Json::Object(entries) => Self::Map(Map::Json(entries, structured)),
        }
    }

    fn parsed(text: &str, r#type: &Type) -> Option<Self> {
        match r#type {
            Type::Bytes => formats::bytes(text).map(|bytes| Self::Bytes(bytes.into())),
            Type::Duration => formats::lenient_duration(text).map(Self::Duration),
            Type::Timestamp => formats::date_time(text).or_else(|| formats::date(text)).map(Self::Timestamp),
            _ => None,
        }
    }

    pub(crate) fn of_literal(literal: &'a Literal) -> Self {
        match literal {
            Literal::Null => Self::Null,
            Literal::Bool(flag) => Self::Bool(*flag),
            Literal::Int(number) => Self::Int(*number),
            Literal::Uint(number) => Self::Uint(*number),
            Literal::Double(number) => Self::Double(*number),
            Literal::String(text) => Self::borrowed(text),
            Literal::Bytes(bytes) => Self::Bytes((**bytes).into()),
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) | Self::Pattern(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Duration(_) => types::DURATION,
            Self::Timestamp(_) => types::TIMESTAMP,
            Self::Type(_) => "type",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Quantity(_) => types::QUANTITY,
            Self::Semver(_) => types::SEMVER,
            Self::Url(_) => types::URL,
            Self::Ip(_) => types::IP,
            Self::Cidr(_) => types::CIDR,
            Self::Format(_) => types::FORMAT,
            Self::Check(check) => check.stage,
            Self::Decision(_) => types::DECISION,
        }
    }

    pub(crate) fn measure(&self) -> Measure {
        let (form, size) = match self {
            Self::String(text) => (Form::Text, text.len()),
            Self::Bytes(bytes) => (Form::Text, bytes.len()),
            Self::Pattern(pattern) => (Form::Other, pattern.source_length()),
            Self::List(list) => (Form::List, list.len()),
            Self::Map(map) => (Form::Other, map.len()),
            _ => (Form::Other, 1),
        };
        Measure { form, min: size as u64, max: size as u64, item: 0 }
    }

    /// The bytes that a function may have to read in this value, besides those of its items.
    pub(crate) fn bulk(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Url(url) => url.length(),
            Self::Semver(version) => version.pre.len() + version.build.len(),
            _ => 0,
        }
    }

    /// How deeply the values that an evaluation has built are nested in this one.
    pub(crate) fn depth(&self) -> usize {
        match self {
            Self::List(List::Built(built)) => built.depth,
            Self::Map(Map::Built(built) | Map::Padded(built)) => built.depth,
            Self::Optional(Some(inner)) => 1 + inner.depth(),
            _ => 0,
        }
    }
}
