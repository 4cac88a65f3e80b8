//! Which keywords of JSON Schema a definition may use, and how Kubernetes' own ones go together.

use std::collections::BTreeSet;

use coracle_api::apiextensions::{JSONSchemaProps as Props, ValidationRule};

use crate::check::{Checker, Omitted, must};
use crate::schema::{ENVELOPE, items_of, others_of};

const TYPES: &[&str] = &["array", "boolean", "integer", "number", "object", "string"];
const REASONS: &[&str] = &["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"];
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
pub const RULES: &str = "x-kubernetes-validations";

/// Visits a schema and all that it holds.
pub fn visit(props: &Props, each: &mut dyn FnMut(&Props)) {
    each(props);
    let combined = props.all_of.iter().chain(&props.any_of).chain(&props.one_of).chain(props.not.as_deref());
    let inner = props.properties.values().chain(items_of(props)).chain(others_of(props));
    combined.chain(inner).for_each(|props| visit(props, each));
}

pub fn visit_mut(props: &mut Props, each: &mut dyn FnMut(&mut Props)) {
    each(props);
    let Props { all_of, any_of, one_of, not, properties, items, additional_properties, .. } = props;
    let items = items.as_mut().and_then(|it| it.schema.as_deref_mut());
    let others = additional_properties.as_mut().and_then(|it| it.schema.as_deref_mut());
    let combined = all_of.iter_mut().chain(any_of).chain(one_of).chain(not.as_deref_mut());
    combined.chain(properties.values_mut()).chain(items).chain(others).for_each(|props| visit_mut(props, each));
}

/// Visits the schemas of `allOf`, `anyOf`, `oneOf` and `not`, each with the name of its keyword.
pub fn each_combined(props: &Props, at: &Checker, mut each: impl FnMut(&Props, &str, &Checker)) {
    for (keyword, schemas) in [("allOf", &props.all_of), ("anyOf", &props.any_of), ("oneOf", &props.one_of)] {
        at.field(keyword).each(schemas, |props, at| each(props, keyword, at));
    }
    at.field("not").nested(&props.not, |props, at| each(props, "not", at));
}

/// Each keyword that no structural schema has, and whether it is used.
fn unsupported(props: &Props) -> [(&'static str, bool); 7] {
    [
        ("id", !props.id.is_empty()),
        ("$ref", props.r#ref.is_some()),
        ("additionalItems", props.additional_items.is_some()),
        ("patternProperties", !props.pattern_properties.is_empty()),
        ("definitions", !props.definitions.is_empty()),
        ("dependencies", !props.dependencies.is_empty()),
        ("items", props.items.as_ref().is_some_and(|items| !items.json_schemas.is_empty())),
    ]
}

/// Whether the schema can be read as a structural one at all.
pub fn are_supported(root: &Props) -> bool {
    let mut all = true;
    visit(root, &mut |props| {
        all &= props.schema.is_empty()
            && props.x_kubernetes_preserve_unknown_fields != Some(false)
            && unsupported(props).iter().all(|(_, is_used)| !is_used);
    });
    all
}

/// A status is validated by its own schema, so the root may say nothing else about it.
pub fn check_root(props: &Props, has_status: bool, at: &Checker) {
    at.field("nullable").forbid_if(props.nullable, "nullable cannot be true at the root");
    if !has_status {
        return;
    }
    let why = "is not allowed at the root of the schema if the status subresource is enabled";
    let Props { all_of, any_of, one_of, not, r#enum, default, additional_properties, .. } = props;
    let constrains_status = [all_of, any_of, one_of].iter().any(|schemas| !schemas.is_empty())
        || [not.is_some(), !r#enum.is_empty(), default.is_some(), additional_properties.is_some()].contains(&true)
        || props.min_properties.or(props.max_properties).is_some()
        || [props.nullable, props.x_kubernetes_embedded_resource, props.x_kubernetes_int_or_string].contains(&true)
        || props.x_kubernetes_list_type.as_ref().or(props.x_kubernetes_map_type.as_ref()).is_some()
        || !props.x_kubernetes_list_map_keys.is_empty();
    if !matches!(&*props.r#type, "" | "object") {
        at.field("type").invalid(&props.r#type, format_args!("a type other than object {why}"));
    } else if constrains_status {
        at.invalid(Omitted, format_args!("a keyword that applies across properties {why}"));
    }
}

#[derive(Clone, Copy, Default)]
struct Place {
    is_root: bool,
    in_envelope: bool,
    /// Why there may be no default here.
    no_default: Option<&'static str>,
}

pub fn check_keywords(root: &Props, at: &Checker) {
    check(root, Place { is_root: true, ..Place::default() }, at);
}

fn check(props: &Props, place: Place, at: &Checker) {
    check_own(props, place, at);
    check_list(props, at);
    at.field(RULES).each(&props.x_kubernetes_validations, check_rule_text);

    let inside = Place { is_root: false, ..place };
    for (name, property) in &props.properties {
        let begins = (place.is_root || props.x_kubernetes_embedded_resource) && ENVELOPE.contains(&name.as_str());
        let no_default = (begins && place.is_root).then_some("in the object's own apiVersion, kind or metadata");
        let place =
            Place { in_envelope: place.in_envelope || begins, no_default: no_default.or(place.no_default), ..inside };
        check(property, place, &at.field("properties").key(name));
    }
    if let Some(others) = others_of(props) {
        let no_default = place.in_envelope.then_some("inside additionalProperties applying to object metadata");
        check(others, Place { no_default, ..inside }, &at.field("additionalProperties"));
    }
    items_of(props).inspect(|items| check(items, inside, &at.field("items")));
    each_combined(props, at, |props, _, at| check(props, inside, at));
}

fn check_own(props: &Props, place: Place, at: &Checker) {
    at.field("type").one_of(Some(&*props.r#type).filter(|name| !name.is_empty()), TYPES);
    at.field("type").forbid_if(props.r#type == "null", "type cannot be set to null, use nullable as an alternative");
    place.no_default.inspect(|why| at.field("default").absent(&props.default, format_args!("must not be set {why}")));
    for (keyword, is_used) in unsupported(props) {
        at.field(keyword).forbid_if(is_used, "is not supported in this form");
    }
    at.field("uniqueItems").forbid_if(props.unique_items, "would take quadratic time; use the list type set");
    let limits_others = props.additional_properties.as_ref().is_some_and(|it| !it.allows || it.schema.is_some());
    at.field("additionalProperties").forbid_if(
        limits_others && !props.properties.is_empty(),
        "additionalProperties and properties are mutual exclusive",
    );
    at.field(EMBEDDED).forbid_if(
        place.in_envelope && props.x_kubernetes_embedded_resource,
        "must not be used inside of resource meta",
    );
    if props.x_kubernetes_preserve_unknown_fields == Some(false) {
        at.field(PRESERVE).invalid(false, "must be true or undefined");
    }
    if props.x_kubernetes_map_type.is_some() {
        require_type(props, "object", MAP_TYPE, at);
    }
    at.field(MAP_TYPE).one_of(&props.x_kubernetes_map_type, &["atomic", "granular"]);
}

pub fn require_type(props: &Props, wanted: &str, keyword: &str, at: &Checker) {
    let why = format_args!("must be {wanted} if {keyword} is specified");
    match &*props.r#type {
        "" => at.field("type").missing(why),
        other if other != wanted => at.field("type").invalid(other, why),
        _ => {}
    }
}

fn check_list(props: &Props, at: &Checker) {
    let list_type = props.x_kubernetes_list_type.as_deref();
    at.field(LIST_TYPE).one_of(list_type, &["atomic", "set", "map"]);
    if !props.x_kubernetes_list_map_keys.is_empty() {
        at.field(LIST_TYPE).required(list_type, |it| must(it == "map", "must be map if the list has keys"));
    }
    let Some(list_type) = list_type else { return };
    require_type(props, "array", LIST_TYPE, at);
    let items = items_of(props).filter(|_| matches!(list_type, "set" | "map"));
    at.field("items.nullable").forbid_if(items.is_some_and(|it| it.nullable), "cannot be nullable in a set or a map");
    match (list_type, items) {
        ("set", Some(items)) if props.r#type == "array" => check_set_items(items, &at.field("items")),
        ("map", items) => {
            at.field(LIST_KEYS).present(&props.x_kubernetes_list_map_keys);
            match items {
                Some(items) => check_list_keys(&props.x_kubernetes_list_map_keys, items, at),
                None if props.items.is_some() => at.field("items").invalid(Omitted, "must be a single schema"),
                None => at.field("items").missing("must have a schema if the list type is map"),
            }
        }
        _ => {}
    }
}

fn check_set_items(items: &Props, at: &Checker) {
    let (keyword, found) = match &*items.r#type {
        "array" => (LIST_TYPE, items.x_kubernetes_list_type.as_deref().unwrap_or("atomic")),
        "object" => (MAP_TYPE, items.x_kubernetes_map_type.as_deref().unwrap_or("granular")),
        _ => return,
    };
    at.field(keyword).check(found, |found| must(found == "atomic", "must be atomic as item of a set"));
}

fn check_list_keys(keys: &[String], items: &Props, list: &Checker) {
    let is_object = list.field("items.type").check(&items.r#type, |it| must(it == "object", "must be object in a map"));
    let (mut seen, required) = (BTreeSet::new(), BTreeSet::from_iter(&items.required));
    for key in keys {
        let property = items.properties.get(key);
        if is_object && (property.is_none() || !seen.insert(key)) {
            list.field(LIST_KEYS).invalid(key, "entries must be distinct names of item properties");
        }
        let (Some(property), at) = (property, list.field("items.properties")) else { continue };
        let at = at.key(key);
        if is_object && matches!(&*property.r#type, "array" | "object") {
            at.field("type").invalid(&property.r#type, "must be a scalar type for a key of the list");
        }
        if !required.contains(key) && property.default.is_none() {
            at.field("default").missing("a key of the list must have a default or be a required property");
        }
        at.field("nullable").forbid_if(property.nullable, "a key of the list cannot be nullable");
    }
}

fn check_rule_text(rule: &ValidationRule, at: &Checker) {
    let is_blank = |text: &str| !text.is_empty() && text.trim().is_empty();
    let has_breaks = |text: &str| text.trim().contains(['\n', '\r']);
    if rule.rule.trim().is_empty() {
        at.field("rule").missing("rule is not specified");
    } else if is_blank(&rule.message) || has_breaks(&rule.message) {
        at.field("message").invalid(&rule.message, "must be one line that is not blank");
    } else if has_breaks(&rule.rule) && rule.message.is_empty() {
        at.field("message").missing("message must be specified if rule contains line breaks");
    }
    if is_blank(&rule.message_expression) {
        at.field("messageExpression").missing("messageExpression must be non-empty if specified");
    }
    at.field("reason").one_of(&rule.reason, REASONS);
}
