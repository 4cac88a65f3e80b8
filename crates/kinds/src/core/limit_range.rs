//! LimitRange.

use std::collections::BTreeSet;

use coracle_api::Quantity;
use coracle_api::core::{LimitRange, LimitRangeItem};

use crate::check::{Checker, Verdict, must};
use crate::rules::names::qualified_name;
use crate::rules::resources::{ResourceList, can_overcommit, container_resource_name, resource_name, round_to_millis};
use crate::strategy::{Context, Profile, Strategy};

const POD: &str = "Pod";
const CONTAINER: &str = "Container";
const CLAIM: &str = "PersistentVolumeClaim";

/// One of an item's lists, with the name of its field.
type Named<'a> = (&'static str, &'a ResourceList);

impl Strategy for LimitRange {
    const PROFILE: Profile = Profile { put_creates: true, ..Profile::USUAL };

    fn set_defaults(&mut self) {
        for item in &mut self.spec.limits {
            if item.r#type == CONTAINER {
                fill(&mut item.default, &item.max);
                fill(&mut item.default_request, &item.default);
                fill(&mut item.default_request, &item.min);
            }
            let LimitRangeItem { max, min, default, default_request, max_limit_request_ratio, .. } = item;
            [max, min, default, default_request, max_limit_request_ratio].into_iter().for_each(round_to_millis);
        }
    }

    /// The only kind that may be created without a name.
    fn prepare_create(&mut self, _context: Context) {
        if self.metadata.name.is_empty() {
            self.metadata.name.clone_from(&self.metadata.uid);
        }
    }

    fn validate(&self, at: &Checker) {
        let mut types = BTreeSet::new();
        at.field("spec.limits").each(&self.spec.limits, |item, at| {
            at.field("type").check(&item.r#type, limit_type);
            at.field("type").unique(&mut types, &item.r#type);
            check_item(item, at);
        });
    }
}

fn fill(list: &mut ResourceList, from: &ResourceList) {
    for (name, amount) in from {
        list.entry(name.clone()).or_insert(*amount);
    }
}

fn limit_type(name: &str) -> Verdict {
    qualified_name(name)?;
    let holds = name.contains('/') || [POD, CONTAINER, CLAIM].contains(&name);
    must(holds, "must be Pod, Container or PersistentVolumeClaim, or have a domain prefix")
}

fn check_item(item: &LimitRangeItem, at: &Checker) {
    let (min, max) = (("min", &item.min), ("max", &item.max));
    let (default, request) = (("default", &item.default), ("defaultRequest", &item.default_request));
    let names = if [POD, CONTAINER].contains(&item.r#type.as_str()) { container_resource_name } else { resource_name };
    let check_names = |(field, list): Named| {
        for name in list.keys() {
            at.field(field).key(name).check(name, names);
        }
    };
    [min, max, ("maxLimitRequestRatio", &item.max_limit_request_ratio)].into_iter().for_each(check_names);
    check_order(min, max, &at.field("min"));
    check_ratios(item, &at.field("maxLimitRequestRatio"));
    if item.r#type == CLAIM && !item.min.contains_key("storage") && !item.max.contains_key("storage") {
        at.field("limits").missing("a claim's limits need a minimum or a maximum of storage");
    }
    for defaults @ (field, list) in [default, request] {
        if item.r#type == POD {
            at.field(field).absent(list, "may not be specified when `type` is 'Pod'");
        } else {
            check_names(defaults);
            check_order(min, defaults, &at.field(field));
            check_order(defaults, max, &at.field(field));
        }
    }
    if item.r#type != POD {
        check_order(request, default, &at.field("defaultRequest"));
        for (name, amount) in item.default_request.iter().filter(|(name, _)| !can_overcommit(name)) {
            if item.default.get(name).is_some_and(|limit| limit != amount) {
                at.field("defaultRequest")
                    .key(name)
                    .invalid(amount, "must equal `default`: it cannot be overcommitted");
            }
        }
    }
}

fn check_order((low_field, low): Named, (high_field, high): Named, blamed: &Checker) {
    for (name, least) in low {
        if let Some(most) = high.get(name).filter(|most| least > most) {
            blamed.key(name).invalid(least, format_args!("`{low_field}` is greater than `{high_field}`, {most}"));
        }
    }
}

fn check_ratios(item: &LimitRangeItem, at: &Checker) {
    let real = |amount: &Quantity| amount.nanos() as f64;
    for (name, ratio) in &item.max_limit_request_ratio {
        if *ratio < Quantity::from_units(1) {
            at.key(name).invalid(ratio, "must be at least 1");
        }
        if let (Some(min), Some(max)) = (item.min.get(name), item.max.get(name))
            && real(ratio) / 1e9 > real(max) / real(min)
        {
            at.key(name).invalid(ratio, "must not be greater than `max` divided by `min`");
        }
    }
}
