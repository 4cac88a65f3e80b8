//! The schema of a custom resource, compiled for pruning, defaulting, validating and merging its objects.
//!
//! It keeps no descriptions. Patterns and rules are compiled when a value first meets them.

mod conform;
mod defaults;
mod estimate;
pub mod field_path;
mod formats;
mod identity;
mod merge;
mod rules;
mod values;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use coracle_api::RawJson;
use coracle_api::apiextensions::JSONSchemaProps;
use coracle_cel::Declared;
use coracle_merge::schema::ListType;
use regex::Regex;
use serde_json::Value;

pub use self::formats::is_known_format;
use self::rules::Rule;
use self::values::Limits;
use crate::check::Checker;

/// The fields that every resource has, whatever its schema says.
pub const ENVELOPE: [&str; 3] = ["apiVersion", "kind", "metadata"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Type {
    #[default]
    Any,
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
    /// Of a definition that is being refused. No value has it.
    Unknown,
}

#[derive(Default)]
pub struct Schema {
    pub r#type: Type,
    nullable: bool,
    default: Option<Value>,
    default_bytes: usize,
    /// Sorted by name.
    properties: Vec<(String, Schema)>,
    /// The schema of the fields that `properties` does not name.
    others: Option<Box<Schema>>,
    items: Option<Box<Schema>>,
    list_type: Option<ListType>,
    list_keys: Vec<String>,
    is_atomic: bool,
    /// Nothing says how the fields of such a map pair with those that they replace.
    has_unknown_map_type: bool,
    keeps_unknown: bool,
    /// Whether this schema or one around it keeps unknown fields.
    is_open: bool,
    /// Whether it describes a whole object: the root, or an embedded resource.
    is_resource: bool,
    limits: Limits,
    rules: Vec<Rule>,
    /// Whether this schema or one inside it has rules.
    has_rules: bool,
}

/// One `pattern`, shared by the places that have it.
struct Pattern {
    text: String,
    regex: OnceLock<Result<Regex, String>>,
}

impl Pattern {
    fn regex(&self) -> &Result<Regex, String> {
        self.regex.get_or_init(|| coracle_cel::pattern(&self.text))
    }
}

/// What a schema takes over from the one around it.
#[derive(Clone, Copy, Default)]
struct Surroundings<'a> {
    /// The type that rules see, if one around this schema has made it already.
    declared: Option<&'a Declared>,
    /// Whether a schema around this one has rules and no type, which leaves none for those inside it.
    is_untyped: bool,
    is_root: bool,
    is_open: bool,
}

#[derive(Default)]
struct Compiler {
    patterns: HashMap<String, Arc<Pattern>>,
}

impl Compiler {
    fn schema(&mut self, props: &JSONSchemaProps, around: Surroundings) -> Schema {
        let keeps_unknown = props.x_kubernetes_preserve_unknown_fields == Some(true);
        let is_resource = around.is_root || props.x_kubernetes_embedded_resource;
        let has_own_rules = !props.x_kubernetes_validations.is_empty();
        let begins_scope = has_own_rules && around.declared.is_none() && !around.is_untyped;
        let made = begins_scope.then(|| Declared::of_schema(props, is_resource)).flatten();
        let (declared, is_open) = (around.declared.or(made.as_ref()), around.is_open || keeps_unknown);
        let is_untyped = around.is_untyped || (begins_scope && made.is_none());
        let mut inner =
            |props, declared| self.schema(props, Surroundings { declared, is_untyped, is_root: false, is_open });

        let property = |(name, it): (&String, _)| (name.clone(), inner(it, declared.and_then(|it| it.property(name))));
        let properties: Vec<_> = props.properties.iter().map(property).collect();
        let items = items_of(props).map(|items| inner(items, declared.and_then(Declared::element)));
        let others = props.additional_properties.as_ref().map(|others| match &others.schema {
            Some(others) => inner(others, declared.and_then(Declared::element)),
            None => Schema { nullable: true, ..Schema::default() },
        });
        let mut children = properties.iter().map(|(_, schema)| schema).chain(&items).chain(&others);
        Schema {
            r#type: Type::of(props),
            nullable: props.nullable,
            default: props.default.as_ref().map(parse).filter(|default| !default.is_null()),
            default_bytes: props.default.as_ref().map_or(0, |json| json.0.len()),
            rules: props.x_kubernetes_validations.iter().map(|rule| Rule::new(rule, declared)).collect(),
            has_rules: has_own_rules || children.any(|child| child.has_rules),
            properties,
            others: others.map(Box::new),
            items: items.map(Box::new),
            list_type: match props.x_kubernetes_list_type.as_deref() {
                Some("set") => Some(ListType::Set),
                Some("map") => Some(ListType::Map),
                _ => None,
            },
            list_keys: props.x_kubernetes_list_map_keys.clone(),
            is_atomic: props.x_kubernetes_map_type.as_deref() == Some("atomic"),
            has_unknown_map_type: !matches!(props.x_kubernetes_map_type.as_deref(), None | Some("atomic" | "granular")),
            keeps_unknown,
            is_open,
            is_resource,
            limits: Limits::new(props, self),
        }
    }

    fn pattern(&mut self, text: &str) -> Arc<Pattern> {
        let new = || Arc::new(Pattern { text: text.into(), regex: OnceLock::new() });
        self.patterns.entry(text.into()).or_insert_with(new).clone()
    }
}

impl Type {
    fn of(props: &JSONSchemaProps) -> Self {
        match &*props.r#type {
            _ if props.x_kubernetes_int_or_string => Self::IntOrString,
            "object" => Self::Object,
            "array" => Self::Array,
            "string" => Self::String,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "boolean" => Self::Boolean,
            "" => Self::Any,
            _ => Self::Unknown,
        }
    }
}

pub fn items_of(props: &JSONSchemaProps) -> Option<&JSONSchemaProps> {
    props.items.as_ref()?.schema.as_deref()
}

pub fn others_of(props: &JSONSchemaProps) -> Option<&JSONSchemaProps> {
    props.additional_properties.as_ref()?.schema.as_deref()
}

pub fn parse(json: &RawJson) -> Value {
    serde_json::from_slice(&json.0).unwrap_or_default()
}

/// A value, with the one that it replaces if that can be told.
#[derive(Clone, Copy)]
pub struct Pair<'v> {
    pub new: &'v Value,
    pub old: Option<&'v Value>,
}

impl<'v> Pair<'v> {
    pub fn fresh(new: &'v Value) -> Self {
        Self { new, old: None }
    }

    fn is_unchanged(self) -> bool {
        self.old == Some(self.new)
    }
}

/// How a path spells the key of a map. Upstream's causes have both.
#[derive(Clone, Copy, PartialEq)]
enum Keys {
    Dotted,
    Bracketed,
}

impl Schema {
    /// The schema of a whole object.
    pub fn new(props: &JSONSchemaProps) -> Self {
        Compiler::default().schema(props, Surroundings { is_root: true, ..Surroundings::default() })
    }

    pub fn property(&self, name: &str) -> Option<&Self> {
        let found = self.properties.binary_search_by(|(known, _)| known.as_str().cmp(name));
        found.ok().map(|index| &self.properties[index].1)
    }

    fn member(&self, name: &str) -> Option<&Self> {
        self.property(name).or(self.others.as_deref())
    }

    /// Visits the fields or the items of a value that this schema describes. Items are paired by their keys.
    fn each_child(&self, value: Pair, keys: Keys, at: &Checker, mut visit: impl FnMut(&Self, Pair, &Checker)) {
        match (value.new, &self.items) {
            (Value::Object(members), _) => {
                for (name, new) in members {
                    let pair = Pair { new, old: value.old.and_then(|old| old.get(name)) };
                    match (self.property(name), &self.others) {
                        (Some(property), _) => visit(property, pair, &at.field(name)),
                        (None, Some(others)) if keys == Keys::Dotted => visit(others, pair, &at.field(name)),
                        (None, Some(others)) => visit(others, pair, &at.key(name)),
                        (None, None) => {}
                    }
                }
            }
            (Value::Array(items), Some(schema)) => {
                let old = value.old.and_then(Value::as_array).filter(|_| self.list_type == Some(ListType::Map));
                let old: BTreeMap<_, _> = old.into_iter().flatten().rev().map(|it| (self.identity(it), it)).collect();
                at.each(items, |new, at| {
                    let old = if old.is_empty() { None } else { old.get(&self.identity(new)).copied() };
                    visit(schema, Pair { new, old }, at);
                });
            }
            _ => {}
        }
    }
}
