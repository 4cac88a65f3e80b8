//! The names, selectors and configuration of devices, which classes, slices and claims share.

use std::collections::BTreeSet;

use coracle_api::RawJson;
use coracle_api::resource::{DeviceConfiguration, DeviceSelector};
use coracle_cel::device::Selector;
use serde_json::Value;

use crate::check::{Checker, Omitted};
use crate::core::volume_drivers::check_csi_driver_name as check_driver_name;
use crate::rules::names::{MAX_SUBDOMAIN, c_identifier, dns_subdomain};

/// The bound on most lists: requests, results, selectors, constraints and configurations.
pub const MAX_ITEMS: usize = 32;
const MAX_IDENTIFIER: usize = 32;
const MAX_TEXT: usize = 10 * 1024;

/// Checks each item of a list that may have `most` of them.
pub fn check_list<'i, T>(items: &'i [T], most: usize, at: &Checker, check: impl FnMut(&'i T, &Checker)) {
    at.each(items, check);
    at.max_items(items.len(), most);
}

/// As [`check_list`], for a list of distinct texts.
pub fn check_set(items: &[String], most: usize, at: &Checker, check: impl Fn(&str, &Checker)) {
    let mut seen = BTreeSet::new();
    check_list(items, most, at, |item, at| {
        check(item, at);
        at.unique(&mut seen, item);
    });
}

/// `set` tells for each alternative whether it is there.
pub fn check_exactly_one(set: &[bool], what: &str, at: &Checker) {
    match set.iter().filter(|set| **set).count() {
        0 => at.missing(format_args!("must specify exactly one {what}")),
        1 => {}
        _ => at.invalid(Omitted, format_args!("must specify exactly one {what}")),
    }
}

pub fn check_pool_name(name: &str, at: &Checker) {
    if at.present(name) {
        at.max_bytes(name.len(), MAX_SUBDOMAIN);
        at.check(name, |name| name.split('/').try_for_each(dns_subdomain));
    }
}

/// The name of an attribute or a capacity: an identifier, which a driver's domain may precede.
pub fn check_attribute_name(name: &str, at: &Checker) {
    let identifier = match name.split_once('/') {
        None => name,
        // Upstream has no rule for a name of three parts.
        Some((_, rest)) if rest.contains('/') => return,
        Some((domain, identifier)) => {
            if at.present(domain) {
                check_driver_name(domain, at);
            }
            identifier
        }
    };
    at.max_bytes(identifier.len(), MAX_IDENTIFIER);
    at.required(identifier, c_identifier);
}

pub fn check_selectors(selectors: &[DeviceSelector], at: &Checker) {
    check_list(selectors, MAX_ITEMS, at, |selector, at| {
        at.field("cel").present(&selector.cel);
        at.field("cel.expression").nested(&selector.cel, |cel, at| {
            if at.max_bytes(cel.expression.len(), MAX_TEXT) {
                match Selector::compile(&cel.expression) {
                    Ok(selector) => at.forbid_if(!selector.is_affordable(), "too complex, exceeds cost limit"),
                    Err(cause) => at.invalid(&cel.expression, cause),
                }
            }
        });
    });
}

pub fn check_configuration(configuration: &DeviceConfiguration, at: &Checker) {
    at.field("opaque").present(&configuration.opaque);
    at.field("opaque").nested(&configuration.opaque, |opaque, at| {
        check_driver_name(&opaque.driver, &at.field("driver"));
        check_json_object(&opaque.parameters, &at.field("parameters"));
    });
}

pub fn check_json_object(json: &RawJson, at: &Checker) {
    if at.present(&json.0) && at.max_bytes(json.0.len(), MAX_TEXT) {
        match serde_json::from_slice(&json.0) {
            Ok(Value::Object(_)) => {}
            Ok(Value::Null) => at.missing(""),
            _ => at.invalid(Omitted, "must be a JSON object"),
        }
    }
}
