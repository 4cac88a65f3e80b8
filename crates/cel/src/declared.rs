//! What is known of a variable before an expression runs: its type, and how large it can be.

use std::borrow::Cow;
use std::sync::Arc;

use coracle_api::table::MessageType;

use crate::Type;
use crate::limits::REQUEST_BYTES;

const RESERVED: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];
const ESCAPES: [(&str, &str); 4] = [("__underscores__", "__"), ("__dot__", "."), ("__dash__", "-"), ("__slash__", "/")];

#[derive(Clone, Debug)]
pub struct Declared(Arc<Node>);

#[derive(Debug)]
struct Node {
    shape: Shape,
    /// The most bytes of a text, items of a list or entries of a map, and zero for anything else.
    max_size: u64,
    min_json: u64,
}

#[derive(Debug)]
pub(crate) enum Shape {
    Plain(Type),
    List(Declared, Identity),
    Map(Declared),
    /// Sorted by their names in JSON.
    Object(Box<[(Box<str>, Declared)]>),
    /// An object whose fields are looked up in the API's table, where types may contain themselves.
    Message(&'static MessageType),
    Optional(Declared),
}

/// What makes an item of a list the same item in another.
#[derive(Debug)]
pub(crate) enum Identity {
    Position,
    Value,
    Keys(Box<[String]>),
}

impl Declared {
    pub(crate) fn new(shape: Shape, max_size: u64, min_json: u64) -> Self {
        Self(Arc::new(Node { shape, max_size, min_json }))
    }

    pub(crate) fn plain(r#type: Type) -> Self {
        Self::new(Shape::Plain(r#type), 0, 1)
    }

    pub(crate) fn list(item: Self) -> Self {
        Self::new(Shape::List(item, Identity::Position), u64::MAX, 2)
    }

    pub(crate) fn map(value: Self, most: u64) -> Self {
        Self::new(Shape::Map(value), most, 2)
    }

    pub(crate) fn object<'n>(fields: impl IntoIterator<Item = (&'n str, Self)>, min_json: u64) -> Self {
        let mut fields: Box<[(Box<str>, Self)]> = fields.into_iter().map(|(name, it)| (name.into(), it)).collect();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Self::new(Shape::Object(fields), 0, min_json)
    }

    /// Any JSON at all.
    pub fn dynamic() -> Self {
        Self::plain(Type::Dyn)
    }

    /// A value of this kind that may be absent.
    pub fn optional(&self) -> Self {
        Self::new(Shape::Optional(self.clone()), self.0.max_size, self.0.min_json)
    }

    /// A field of an object, by its name in JSON.
    pub fn property(&self, name: &str) -> Option<&Self> {
        let Shape::Object(fields) = self.shape() else { return None };
        fields.binary_search_by(|(each, _)| (**each).cmp(name)).ok().map(|index| &fields[index].1)
    }

    /// The items of a list, or the values of a map.
    pub fn element(&self) -> Option<&Self> {
        match self.shape() {
            Shape::List(element, _) | Shape::Map(element) => Some(element),
            Shape::Optional(inner) => inner.element(),
            _ => None,
        }
    }

    /// The fewest bytes that such a value takes in JSON.
    pub fn min_size(&self) -> u64 {
        self.0.min_json
    }

    /// How many such values fit in a request.
    pub fn max_cardinality(&self) -> u64 {
        REQUEST_BYTES / (self.min_size() + 1)
    }

    pub(crate) fn shape(&self) -> &Shape {
        &self.0.shape
    }

    pub(crate) fn max_size(&self) -> u64 {
        self.0.max_size
    }

    /// A field of an object, by its name in an expression.
    pub(crate) fn field(&self, name: &str) -> Option<Self> {
        match self.shape() {
            Shape::Message(message) if !message.api_version.is_empty() && matches!(name, "apiVersion" | "kind") => {
                Some(Self::plain(Type::String))
            }
            Shape::Message(message) => message.field(&unescaped(name)).map(Self::of_field),
            Shape::Optional(inner) => inner.field(name),
            _ => self.property(&unescaped(name)).cloned(),
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        if let Shape::Message(message) = self.shape() { message.name } else { "object" }
    }

    pub(crate) fn r#type(&self) -> Type {
        match self.shape() {
            Shape::Plain(plain) => plain.clone(),
            Shape::List(item, _) => Type::list(item.r#type()),
            Shape::Map(value) => Type::map(Type::String, value.r#type()),
            Shape::Object(_) | Shape::Message(_) => Type::Object(self.clone()),
            Shape::Optional(inner) => Type::optional(inner.r#type()),
        }
    }
}

/// Objects at two places of a schema have different types, however alike they are.
impl PartialEq for Declared {
    fn eq(&self, other: &Self) -> bool {
        match (self.shape(), other.shape()) {
            (Shape::Message(ours), Shape::Message(theirs)) => ours == theirs,
            _ => Arc::ptr_eq(&self.0, &other.0),
        }
    }
}

/// Whether no variable may have this name.
pub fn is_reserved(word: &str) -> bool {
    RESERVED.contains(&word)
}

/// The name in JSON of a field that an expression spells as `__namespace__` or `max__dash__age`.
pub(crate) fn unescaped(mut name: &str) -> Cow<'_, str> {
    if !name.contains("__") {
        return name.into();
    }
    if let Some(word) = name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__")).filter(|it| is_reserved(it)) {
        return word.into();
    }
    let mut plain = String::new();
    while let Some(first) = name.chars().next() {
        let single = &name[..first.len_utf8()];
        let (from, to) = ESCAPES.into_iter().find(|(escape, _)| name.starts_with(escape)).unwrap_or((single, single));
        plain.push_str(to);
        name = &name[from.len()..];
    }
    plain.into()
}
