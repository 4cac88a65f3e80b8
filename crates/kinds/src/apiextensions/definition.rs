//! CustomResourceDefinition.

use std::collections::BTreeSet;

use coracle_api::apiextensions::{
    CustomResourceConversion, CustomResourceDefinition, CustomResourceDefinitionNames as Names,
    CustomResourceDefinitionSpec as Spec,
};
use coracle_api::{RawJson, Time};

use super::conditions::{self, APPROVAL, Approval, CLEANUP_FINALIZER};
use super::conversion::{self, check_conversion};
use super::keywords::{visit, visit_mut};
use super::versions::{check_versions, schema_of};
use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::names::{dns_1035_label, dns_subdomain, ignoring_case};
use crate::schema::{is_known_format, parse};
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};

impl Strategy for CustomResourceDefinition {
    const PROFILE: Profile = Profile {
        prefixed_finalizers: false,
        counts_generations: true,
        unconditional_update: false,
        status_ignores: &["metadata", "spec"],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        let Spec { names, versions, conversion, .. } = &mut self.spec;
        if names.singular.is_empty() {
            names.singular = names.kind.to_lowercase();
        }
        if names.list_kind.is_empty() && !names.kind.is_empty() {
            names.list_kind = format!("{}List", names.kind);
        }
        let none = || CustomResourceConversion { strategy: "None".into(), webhook: None }.into();
        conversion::set_defaults(conversion.get_or_insert_with(none));
        for schema in versions.iter_mut().filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut()) {
            // Respelled, so that equal values have equal bytes.
            visit_mut(schema, &mut |props| {
                let values = props.default.iter_mut().chain(&mut props.example).chain(&mut props.r#enum);
                values.filter(|json| !json.0.is_empty()).for_each(|json| *json = RawJson::from(&parse(json)));
            });
        }
        if self.status.stored_versions.is_empty() {
            note_storage_version(self);
        }
    }

    fn prepare_create(&mut self, _: Context) {
        note_storage_version(self);
    }

    fn prepare_update(&mut self, _: &Self, part: Part, _: Context) {
        if part == Part::Main {
            note_storage_version(self);
        }
    }

    fn validate(&self, at: &Checker) {
        let name = format!("{}.{}", self.spec.names.plural, self.spec.group);
        for (field, sent) in
            [("metadata.name", &self.metadata.name), ("metadata.generateName", &self.metadata.generate_name)]
        {
            at.field(field).optional(sent, |sent| must(sent == name, r#"must be spec.names.plural+"."+spec.group"#));
        }
        check_definition(self, None, at);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        check_definition(self, Some(old), at);
        let (spec, before, at) = (&self.spec, &old.spec, at.field("spec"));
        if conditions::is_established(old) {
            at.field("scope").immutable(&spec.scope, &before.scope);
            at.field("names.kind").immutable(&spec.names.kind, &before.names.kind);
        }
        at.field("group").immutable(&spec.group, &before.group);
        at.field("names.plural").immutable(&spec.names.plural, &before.names.plural);
    }

    fn validate_status(&self, _: &Self, at: &Checker) {
        check_names(&self.status.accepted_names, &at.field("status.acceptedNames"));
    }

    fn warn(&self, old: Option<&Self>, at: &Checker) {
        let known = old.map(|old| unknown_formats(&old.spec)).unwrap_or_default();
        unknown_formats(&self.spec)
            .difference(&known)
            .for_each(|it| at.warn(format_args!("unrecognized format {it:?}")));
    }

    fn begin_deletion(&mut self) -> bool {
        if !self.metadata.finalizers.iter().any(|name| name == CLEANUP_FINALIZER) {
            self.metadata.finalizers.push(CLEANUP_FINALIZER.into());
        }
        conditions::begin_termination(&mut self.status, Time::now());
        true
    }
}

fn note_storage_version(definition: &mut CustomResourceDefinition) {
    let stored = &mut definition.status.stored_versions;
    let storage = definition.spec.versions.iter().find(|version| version.storage);
    stored.extend(storage.map(|version| version.name.clone()).filter(|name| !stored.contains(name)));
}

fn check_definition(definition: &CustomResourceDefinition, old: Option<&CustomResourceDefinition>, at: &Checker) {
    let (spec, in_spec) = (&definition.spec, at.field("spec"));
    in_spec.field("group").required(&spec.group, group_name);
    in_spec.field("scope").required_one_of(&spec.scope, &["Cluster", "Namespaced"]);
    let Names { plural, singular, kind, list_kind, .. } = &spec.names;
    for (field, name) in [("plural", plural), ("singular", singular), ("kind", kind), ("listKind", list_kind)] {
        in_spec.field("names").field(field).present(name);
    }
    check_names(&spec.names, &in_spec.field("names"));
    if spec.preserve_unknown_fields {
        let instead = "cannot be true; set x-kubernetes-preserve-unknown-fields in the schemas instead";
        in_spec.field("preserveUnknownFields").invalid(true, instead);
    }
    if old.is_none_or(|old| old.spec.versions != spec.versions) {
        check_versions(&spec.versions, &in_spec);
    }
    check_conversion(spec, old, &in_spec.field("conversion"));
    check_names(&definition.status.accepted_names, &at.field("status.acceptedNames"));
    check_stored_versions(definition, &at.field("status.storedVersions"));
    check_approval(definition, old, &at.field("metadata.annotations").key(APPROVAL));
}

fn group_name(group: &str) -> Verdict {
    dns_subdomain(group)?;
    must(group.contains('.'), "should be a domain with at least one dot")
}

fn check_names(names: &Names, at: &Checker) {
    at.field("plural").optional(&names.plural, dns_1035_label);
    at.field("singular").optional(&names.singular, dns_1035_label);
    at.field("kind").optional(&names.kind, |kind| ignoring_case(kind, dns_1035_label));
    at.field("listKind").optional(&names.list_kind, |kind| {
        ignoring_case(kind, dns_1035_label)?;
        must(kind != names.kind, "kind and listKind may not be the same")
    });
    at.field("shortNames").each(&names.short_names, |name, at| _ = at.check(name, dns_1035_label));
    at.field("categories").each(&names.categories, |name, at| _ = at.check(name, dns_1035_label));
}

fn check_stored_versions(definition: &CustomResourceDefinition, at: &Checker) {
    let (stored, versions) = (&definition.status.stored_versions, &definition.spec.versions);
    if stored.is_empty() {
        return at.invalid(Omitted, "must have at least one stored version");
    }
    let stored_names: BTreeSet<_> = stored.iter().collect();
    for version in versions.iter().filter(|version| version.storage && !stored_names.contains(&version.name)) {
        at.invalid(stored, format_args!("must have the storage version {}", version.name));
    }
    let defined: BTreeSet<_> = versions.iter().map(|version| version.name.as_str()).collect();
    at.each(stored, |name, at| {
        let rule = "missing from spec.versions, where it must stay until its objects have been migrated \
                    and it has been removed from status.storedVersions";
        at.check(name, |name| must(defined.contains(name), rule));
    });
}

fn check_approval(definition: &CustomResourceDefinition, old: Option<&CustomResourceDefinition>, at: &Checker) {
    let rule = "a group under k8s.io or kubernetes.io needs a URL, or a reason that starts with \"unapproved\"";
    match Approval::of(definition).filter(|approval| old.and_then(Approval::of) != Some(*approval)) {
        Some(Approval::Missing) => at.missing(rule),
        Some(Approval::Invalid) => at.invalid(definition.metadata.annotations.get(APPROVAL), rule),
        _ => {}
    }
}

fn unknown_formats(spec: &Spec) -> BTreeSet<String> {
    let mut formats = BTreeSet::new();
    for schema in spec.versions.iter().filter_map(schema_of) {
        visit(schema, &mut |props| {
            if props.r#type == "string" && !props.format.is_empty() && !is_known_format(&props.format) {
                formats.insert(props.format.clone());
            }
        });
    }
    formats
}
