//! What makes a schema structural: each field has one type, declared outside `allOf`, `anyOf`, `oneOf` and `not`.

use std::cell::RefCell;
use std::collections::HashMap;

use coracle_api::apiextensions::JSONSchemaProps as Props;

use super::keywords::{EMBEDDED, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE, RULES, each_combined, require_type};
use crate::check::{Checker, Presence, must};
use crate::schema::{items_of, others_of};

/// Remembers what is wrong with each pattern, since large schemas repeat a few many times.
#[derive(Default)]
struct Structure(RefCell<HashMap<String, Option<String>>>);

pub fn check_structure(root: &Props, at: &Checker) {
    Structure::default().check(root, true, at);
    at.field("additionalProperties").absent(&root.additional_properties, "must not be used at the root");
    at.field("type").optional(&root.r#type, |it| must(it == "object", "must be object at the root"));
    if let Some(metadata) = root.properties.get("metadata") {
        at.field("properties").key("metadata").forbid_if(
            !only_limits_names(metadata),
            "must not specify anything other than name and generateName, but metadata is implicitly specified",
        );
    }
    each_combined(root, at, |combined, _, _| check_declared(combined, root, at));
}

impl Structure {
    fn check(&self, props: &Props, is_root: bool, at: &Checker) {
        let keeps_unknown = props.x_kubernetes_preserve_unknown_fields == Some(true);
        let (is_embedded, is_int_or_string) = (props.x_kubernetes_embedded_resource, props.x_kubernetes_int_or_string);
        if is_embedded {
            require_type(props, "object", EMBEDDED, at);
            at.field("additionalProperties")
                .absent(&props.additional_properties, "not allowed in an embedded resource");
            if !keeps_unknown && props.properties.is_empty() {
                at.field("properties").missing("an embedded resource must declare or preserve its fields");
            }
        } else if props.r#type.is_empty() && !is_int_or_string && !keeps_unknown {
            at.field("type").missing("must not be empty in a structural schema");
        }
        if props.r#type == "array" && items_of(props).is_none() {
            at.field("items").missing("must be specified");
        }
        for (keyword, _) in
            [(PRESERVE, keeps_unknown), (EMBEDDED, is_embedded)].iter().filter(|it| it.1 && is_int_or_string)
        {
            at.field(keyword).invalid(true, "must be false if x-kubernetes-int-or-string is true");
        }
        if is_root || is_embedded {
            check_envelope(props, &at.field("properties"));
        }
        self.check_limits(props, true, at);

        props.properties.iter().for_each(|(name, it)| self.check(it, false, &at.field("properties").key(name)));
        others_of(props).inspect(|others| self.check(others, false, &at.field("additionalProperties")));
        items_of(props).inspect(|items| self.check(items, false, &at.field("items")));
    }

    /// `may_name_types` lets `anyOf` say "an integer or a string", here or in the first of `allOf`.
    fn check_limits(&self, props: &Props, may_name_types: bool, at: &Checker) {
        if !props.pattern.is_empty() {
            let mut known = self.0.borrow_mut();
            if let Some(cause) =
                known.entry(props.pattern.clone()).or_insert_with_key(|it| coracle_cel::pattern(it).err())
            {
                at.field("pattern")
                    .invalid(&props.pattern, format_args!("must be a valid regular expression: {cause}"));
            }
        }
        let names_types = may_name_types && is_int_or_string(&props.any_of);
        each_combined(props, at, |combined, keyword, at| {
            let is_first = props.all_of.first().is_some_and(|first| std::ptr::eq(first, combined));
            if !(names_types && keyword == "anyOf") {
                self.check_combined(combined, may_name_types && is_first, at);
            }
        });
    }

    fn check_combined(&self, props: &Props, may_name_types: bool, at: &Checker) {
        self.check_limits(props, may_name_types, at);
        let declarations: [(&str, &dyn Presence); 13] = [
            ("type", &props.r#type),
            ("additionalProperties", &props.additional_properties),
            ("default", &props.default),
            ("title", &props.title),
            ("description", &props.description),
            ("nullable", &props.nullable),
            (PRESERVE, &props.x_kubernetes_preserve_unknown_fields),
            (EMBEDDED, &props.x_kubernetes_embedded_resource),
            ("x-kubernetes-int-or-string", &props.x_kubernetes_int_or_string),
            (LIST_KEYS, &props.x_kubernetes_list_map_keys),
            (LIST_TYPE, &props.x_kubernetes_list_type),
            (MAP_TYPE, &props.x_kubernetes_map_type),
            (RULES, &props.x_kubernetes_validations),
        ];
        for (keyword, value) in declarations {
            at.field(keyword).absent(value, "must be undefined to be structural");
        }
        let properties = at.field("properties");
        properties
            .key("metadata")
            .absent(props.properties.get("metadata"), "must not be specified in a nested context");
        props.properties.iter().for_each(|(name, it)| self.check_combined(it, false, &properties.key(name)));
        items_of(props).inspect(|items| self.check_combined(items, false, &at.field("items")));
    }
}

fn is_int_or_string(alternatives: &[Props]) -> bool {
    alternatives == ["integer", "string"].map(|name| Props { r#type: name.into(), ..Props::default() })
}

fn check_envelope(resource: &Props, properties: &Checker) {
    for (name, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        if let Some(other) = resource.properties.get(name).filter(|property| property.r#type != wanted) {
            properties.key(name).field("type").invalid(&other.r#type, format_args!("must be {wanted}"));
        }
    }
}

fn only_limits_names(metadata: &Props) -> bool {
    let mut rest =
        Props { r#type: String::new(), default: None, example: None, external_docs: None, ..metadata.clone() };
    rest.properties.retain(|name, _| name != "name" && name != "generateName");
    rest == Props::default()
}

/// Each field that `combined` limits must be declared by `declared`, which stands at `at`.
fn check_declared(combined: &Props, declared: &Props, at: &Checker) {
    let descend = |combined, declared: Option<&Props>, at: &Checker| match declared {
        Some(declared) => check_declared(combined, declared, at),
        None => at.missing("because allOf, anyOf, oneOf or not refers to it"),
    };
    each_combined(combined, at, |combined, _, _| check_declared(combined, declared, at));
    items_of(combined).inspect(|items| descend(items, items_of(declared), &at.field("items")));
    for (name, property) in &combined.properties {
        descend(property, declared.properties.get(name), &at.field("properties").key(name));
    }
}
