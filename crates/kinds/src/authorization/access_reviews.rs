//! SubjectAccessReview, and its forms for one namespace and for the caller.

use coracle_api::authorization::{
    LocalSubjectAccessReview, NonResourceAttributes, ResourceAttributes, SelfSubjectAccessReview, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use coracle_api::meta::ObjectMeta;

use crate::check::{Checker, Omitted};
use crate::rules::labels::{check_label_values, check_operator};
use crate::rules::names::qualified_name;
use crate::strategy::{Profile, Strategy};

impl Strategy for SubjectAccessReview {
    const PROFILE: Profile = Profile::QUESTION;

    fn validate(&self, at: &Checker) {
        check_no_metadata(&self.metadata, "", at);
        check_spec(&self.spec, &at.field("spec"));
    }
}

impl Strategy for LocalSubjectAccessReview {
    const PROFILE: Profile = Profile::QUESTION;

    fn validate(&self, at: &Checker) {
        let namespace = &self.metadata.namespace;
        check_no_metadata(&self.metadata, namespace, at);
        let (spec, at) = (&self.spec, at.field("spec"));
        check_spec(spec, &at);
        if let Some(resource) = spec.resource_attributes.as_ref().filter(|it| it.namespace != *namespace) {
            at.field("resourceAttributes.namespace").invalid(&resource.namespace, "must match metadata.namespace");
        }
        if spec.non_resource_attributes.is_some() {
            at.field("nonResourceAttributes").invalid(Omitted, "a URL is in no namespace");
        }
    }
}

impl Strategy for SelfSubjectAccessReview {
    const PROFILE: Profile = Profile::QUESTION;

    fn validate(&self, at: &Checker) {
        check_no_metadata(&self.metadata, "", at);
        check_request(&self.spec.resource_attributes, &self.spec.non_resource_attributes, &at.field("spec"));
    }
}

/// The server itself fills in the namespace and the managed fields.
fn check_no_metadata(meta: &ObjectMeta, namespace: &str, root: &Checker) {
    let empty =
        ObjectMeta { namespace: namespace.into(), managed_fields: meta.managed_fields.clone(), ..Default::default() };
    if *meta != empty {
        root.field("metadata").invalid(Omitted, "must be empty");
    }
}

fn check_spec(spec: &SubjectAccessReviewSpec, at: &Checker) {
    check_request(&spec.resource_attributes, &spec.non_resource_attributes, at);
    if spec.user.is_empty() && spec.groups.is_empty() {
        at.field("user").invalid(&spec.user, "a review needs a user or a group");
    }
}

fn check_request(resource: &Option<Box<ResourceAttributes>>, url: &Option<Box<NonResourceAttributes>>, at: &Checker) {
    if resource.is_some() == url.is_some() {
        at.field(if url.is_some() { "nonResourceAttributes" } else { "resourceAttributes" })
            .invalid(Omitted, "a review needs exactly one of resourceAttributes and nonResourceAttributes");
    }
    at.field("resourceAttributes").nested(resource, check_selectors);
}

fn check_selectors(resource: &ResourceAttributes, at: &Checker) {
    at.field("fieldSelector").nested(&resource.field_selector, |selector, at| {
        check_selector(&selector.raw_selector, &selector.requirements, at, |requirement, at| {
            at.field("key").present(&requirement.key);
            check_known_operator(&requirement.operator, &requirement.values, at);
        });
    });
    at.field("labelSelector").nested(&resource.label_selector, |selector, at| {
        check_selector(&selector.raw_selector, &selector.requirements, at, |requirement, at| {
            at.field("key").check(&requirement.key, qualified_name);
            check_known_operator(&requirement.operator, &requirement.values, at);
            check_label_values(&requirement.values, at);
        });
    });
}

fn check_selector<T>(raw: &str, requirements: &[T], at: &Checker, check: impl FnMut(&T, &Checker)) {
    match (raw.is_empty(), requirements.is_empty()) {
        (true, true) => at.field("requirements").missing("a selector needs requirements or a rawSelector"),
        (false, false) => at.field("rawSelector").invalid(raw, "may not be set beside requirements"),
        _ => {}
    }
    at.field("requirements").each(requirements, check);
}

/// A newer client may know more operators. Passing over their requirements only widens the question.
fn check_known_operator(operator: &str, values: &[String], requirement: &Checker) {
    if matches!(operator, "In" | "NotIn" | "Exists" | "DoesNotExist") {
        check_operator(operator, values, requirement);
    }
}
