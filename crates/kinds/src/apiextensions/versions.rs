//! The rules for `spec.versions`.
//!
//! Upstream checks a part that all versions have in common once, and its causes then name it as a field of `spec`.

use std::collections::BTreeSet;

use coracle_api::apiextensions::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinitionVersion as Version,
    CustomResourceSubresourceScale, JSONSchemaProps, SelectableField,
};

use super::keywords::{self, check_keywords};
use super::structure::check_structure;
use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::names::{at_most, dns_1035_label};
use crate::schema::{Schema, Type, field_path};

const MAX_SELECTABLE_FIELDS: usize = 8;
const MAX_WARNING_BYTES: usize = 256;
const COLUMN_TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS: [&str; 8] = ["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];

pub fn schema_of(version: &Version) -> Option<&JSONSchemaProps> {
    version.schema.as_ref()?.open_api_v3_schema.as_deref()
}

pub fn check_versions(versions: &[Version], spec: &Checker) {
    let at = spec.field("versions");
    at.each(versions, check_version);
    if BTreeSet::from_iter(versions.iter().map(|version| &version.name)).len() != versions.len() {
        at.invalid(Omitted, "must contain unique version names");
    }
    if versions.iter().filter(|version| version.storage).count() != 1 {
        at.invalid(Omitted, "must have exactly one version marked as storage version");
    }
    if let Some(first) = versions.first() {
        spec.field("version").optional(&first.name, dns_1035_label);
    }

    let has_status = |version: &Version| version.subresources.as_ref().is_some_and(|it| it.status.is_some());
    each_part(
        versions,
        |it| &it.schema,
        ["validation", "schema"],
        spec,
        |sharers, at| {
            if let Some(props) = schema_of(&sharers[0]) {
                check_schema(props, sharers.iter().any(has_status), &at.field("openAPIV3Schema"));
            }
        },
    );
    each_part(
        versions,
        |it| &it.subresources,
        ["subresources"; 2],
        spec,
        |sharers, at| {
            sharers[0].subresources.iter().for_each(|it| at.field("scale").nested(&it.scale, check_scale));
        },
    );
    each_part(
        versions,
        |it| &it.additional_printer_columns,
        ["additionalPrinterColumns"; 2],
        spec,
        |sharers, at| {
            at.each(&sharers[0].additional_printer_columns, check_column);
        },
    );
    each_part(
        versions,
        |it| &it.selectable_fields,
        ["selectableFields"; 2],
        spec,
        |sharers, at| {
            for version in sharers.iter().filter(|version| !version.selectable_fields.is_empty()) {
                check_selectable(&version.selectable_fields, schema_of(version), at);
            }
        },
    );
}

/// Checks a part once if all versions share it, and else for each. `check` gets the versions that have it.
fn each_part<T: PartialEq>(
    versions: &[Version],
    part: fn(&Version) -> &T,
    [shared, own]: [&str; 2],
    spec: &Checker,
    check: impl Fn(&[Version], &Checker),
) {
    if !versions.is_empty() && versions.windows(2).all(|pair| part(&pair[0]) == part(&pair[1])) {
        check(versions, &spec.field(shared));
    } else {
        spec.field("versions").each(versions.chunks(1), |version, at| check(version, &at.field(own)));
    }
}

fn check_version(version: &Version, at: &Checker) {
    at.field("name").check(&version.name, dns_1035_label);
    at.field("schema.openAPIV3Schema").present(schema_of(version));
    at.field("deprecationWarning").check(&version.deprecation_warning, |warning| {
        must(version.deprecated, "can only be set for deprecated versions")?;
        at_most(warning, MAX_WARNING_BYTES)?;
        let is_unprintable = |letter: char| letter.is_control() || (letter.is_whitespace() && letter != ' ');
        must(!warning.is_empty() && !warning.contains(is_unprintable), "must be printable text")
    });
}

fn check_schema(props: &JSONSchemaProps, has_status: bool, at: &Checker) {
    let schema = Schema::new(props);
    let is_usable = at.passes(|| {
        keywords::check_root(props, has_status, at);
        check_keywords(props, at);
    });
    if keywords::are_supported(props) {
        if at.passes(|| check_structure(props, at)) && at.passes(|| schema.check_defaults(at)) {
            schema.check_rule_definitions(at);
        }
    } else if is_usable {
        at.invalid(Omitted, "uses a keyword that is not supported");
    }
}

fn check_scale(scale: &CustomResourceSubresourceScale, at: &Checker) {
    let under = |path: &str, roots: &[&str]| -> Verdict {
        let holds = roots.iter().any(|root| path.starts_with(&format!("{root}.")));
        if holds { Ok(()) } else { Err(format!("should be a json path under {}", roots.join(" or ")).into()) }
    };
    at.field("specReplicasPath").required(&scale.spec_replicas_path, |path| under(path, &[".spec"]));
    at.field("statusReplicasPath").required(&scale.status_replicas_path, |path| under(path, &[".status"]));
    let selector = scale.label_selector_path.as_deref().unwrap_or_default();
    at.field("labelSelectorPath").optional(selector, |path| under(path, &[".spec", ".status"]));
}

fn check_column(column: &Column, at: &Checker) {
    let among = |value: &str, known: &[&str]| -> Verdict {
        if known.contains(&value) { Ok(()) } else { Err(format!("must be one of {}", known.join(",")).into()) }
    };
    at.field("name").present(&column.name);
    at.field("type").required(&column.r#type, |name| among(name, &COLUMN_TYPES));
    at.field("format").optional(&column.format, |name| among(name, &COLUMN_FORMATS));
    at.field("JSONPath").required(&column.json_path, |path| must(path.starts_with('.'), "must start with a dot"));
}

fn check_selectable(fields: &[SelectableField], props: Option<&JSONSchemaProps>, at: &Checker) {
    let Some(schema) = props.map(Schema::new) else { return at.invalid(Omitted, "needs a schema") };
    let mut seen = BTreeSet::new();
    at.each(fields, |SelectableField { json_path }, at| {
        let at = at.field("jsonPath");
        match field_path::resolve(&schema, json_path) {
            _ if !at.present(json_path) => {}
            Ok((field, _)) if !json_path.contains('[') => {
                at.check(json_path, |path| {
                    must(path.split('.').nth(1) != Some("metadata"), "must not point to fields in metadata")?;
                    let is_scalar = matches!(field.r#type, Type::String | Type::Boolean | Type::Integer);
                    must(is_scalar, "must point to a field of type string, boolean or integer")
                });
                at.unique(&mut seen, json_path);
            }
            Ok(_) => at.invalid(json_path, "is an invalid path: array notation is not allowed"),
            Err(cause) => at.invalid(json_path, format_args!("is an invalid path: {cause}")),
        }
    });
    at.max_items(seen.len(), MAX_SELECTABLE_FIELDS);
}
