//! The types of expressions.

use std::fmt;
use std::sync::Arc;

use crate::Declared;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Known only when the expression runs.
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    /// The type of `int`, `string` and what `type()` returns.
    Type,
    List(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Optional(Arc<Type>),
    Object(Declared),
    /// A type of a library, by its full name.
    Opaque(&'static str),
    /// A type that the checker has yet to infer.
    Unknown(usize),
}

pub(crate) const URL: &str = "kubernetes.URL";
pub(crate) const QUANTITY: &str = "kubernetes.Quantity";
pub(crate) const SEMVER: &str = "kubernetes.Semver";
pub(crate) const FORMAT: &str = "kubernetes.NamedFormat";
pub(crate) const IP: &str = "net.IP";
pub(crate) const CIDR: &str = "net.CIDR";
pub(crate) const AUTHORIZER: &str = "kubernetes.authorization.Authorizer";
pub(crate) const PATH_CHECK: &str = "kubernetes.authorization.PathCheck";
pub(crate) const GROUP_CHECK: &str = "kubernetes.authorization.GroupCheck";
pub(crate) const RESOURCE_CHECK: &str = "kubernetes.authorization.ResourceCheck";
pub(crate) const DECISION: &str = "kubernetes.authorization.Decision";
pub(crate) const DURATION: &str = "google.protobuf.Duration";
pub(crate) const TIMESTAMP: &str = "google.protobuf.Timestamp";

pub(crate) const OPAQUE: [&str; 11] =
    [URL, QUANTITY, SEMVER, FORMAT, IP, CIDR, AUTHORIZER, PATH_CHECK, GROUP_CHECK, RESOURCE_CHECK, DECISION];

/// The type that `name` stands for in an expression, as `type()` names it.
pub(crate) fn named(name: &str) -> Option<&'static str> {
    const PLAIN: [&str; 11] =
        ["bool", "int", "uint", "double", "string", "bytes", "list", "map", "null_type", "type", "optional_type"];
    PLAIN.into_iter().chain([DURATION, TIMESTAMP, IP, CIDR]).find(|known| *known == name)
}

impl Type {
    pub(crate) fn list(item: Self) -> Self {
        Self::List(Arc::new(item))
    }

    pub(crate) fn map(key: Self, value: Self) -> Self {
        Self::Map(Arc::new(key), Arc::new(value))
    }

    pub(crate) fn optional(inner: Self) -> Self {
        Self::Optional(Arc::new(inner))
    }

    /// What `type()` gives for a value of this type, if that is a plain one.
    pub(crate) fn runtime_name(&self) -> Option<&'static str> {
        match self {
            Self::Duration => Some(DURATION),
            Self::Timestamp => Some(TIMESTAMP),
            other => named(&other.to_string()),
        }
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Bytes)
    }

    pub(crate) fn is_scalar(&self) -> bool {
        match self {
            Self::Bool | Self::Int | Self::Uint | Self::Double | Self::Duration | Self::Timestamp => true,
            Self::Optional(inner) => inner.is_scalar(),
            _ => false,
        }
    }

    pub(crate) fn admits_null(&self) -> bool {
        matches!(
            self,
            Self::Null | Self::Duration | Self::Timestamp | Self::Optional(_) | Self::Object(_) | Self::Opaque(_)
        )
    }

    /// This type with each of its parameters changed.
    pub(crate) fn with_parameters(&self, mut change: impl FnMut(&Self) -> Self) -> Self {
        match self {
            Self::List(item) => Self::list(change(item)),
            Self::Map(key, value) => Self::map(change(key), change(value)),
            Self::Optional(inner) => Self::optional(change(inner)),
            other => other.clone(),
        }
    }

    pub(crate) fn parameters(&self) -> impl Iterator<Item = &Self> {
        let pair = match self {
            Self::List(inner) | Self::Optional(inner) => [Some(&**inner), None],
            Self::Map(key, value) => [Some(&**key), Some(&**value)],
            _ => [None, None],
        };
        pair.into_iter().flatten()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Dyn | Self::Unknown(_) => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Duration => "duration",
            Self::Timestamp => "timestamp",
            Self::Type => "type",
            Self::Object(declared) => declared.name(),
            Self::Opaque(name) => name,
            Self::List(item) => return write!(out, "list({item})"),
            Self::Map(key, value) => return write!(out, "map({key}, {value})"),
            Self::Optional(inner) => return write!(out, "optional_type({inner})"),
        })
    }
}
