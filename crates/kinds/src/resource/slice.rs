//! ResourceSlice.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Time;
use coracle_api::resource::{Device, DeviceAttribute, ResourceSlice, ResourceSliceSpec};

use super::devices::{MAX_ITEMS, check_attribute_name, check_exactly_one, check_list, check_pool_name};
use crate::check::{Checker, Omitted, must};
use crate::core::volume_drivers::check_csi_driver_name;
use crate::rules::names::{dns_label, dns_subdomain};
use crate::rules::node_selector::check_node_selector;
use crate::rules::numbers::{non_negative, positive};
use crate::strategy::{Profile, Selectable, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

const MAX_DEVICES: usize = 128;
const MAX_VALUE: usize = 64;
/// A domain, a slash and an identifier.
const MAX_KEY: usize = 96;

impl Strategy for ResourceSlice {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        delete_returns_object: true,
        selectable: &[Selectable::at("spec.nodeName"), Selectable::at("spec.driver")],
        columns: &[NAME, Column::text("Node"), Column::text("Driver"), Column::text("Pool"), AGE],
        ..Profile::USUAL
    };

    fn same_spec(&self, old: &Self) -> bool {
        self.spec == old.spec
    }

    fn drop_disabled(&mut self) {
        self.spec.shared_counters.clear();
        self.spec.per_device_node_selection = None;
        for device in &mut self.spec.devices {
            let Device { name, attributes, mut capacity, .. } = std::mem::take(device);
            capacity.values_mut().for_each(|capacity| capacity.request_policy = None);
            *device = Device { name, attributes, capacity, ..Device::default() };
        }
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, at.field("spec"));
        check_csi_driver_name(&spec.driver, &at.field("driver"));
        check_pool_name(&spec.pool.name, &at.field("pool.name"));
        at.field("pool.resourceSliceCount").check(spec.pool.resource_slice_count, positive);
        at.field("pool.generation").check(spec.pool.generation, non_negative);
        check_nodes(spec, &at);
        let mut names = BTreeSet::new();
        check_list(&spec.devices, MAX_DEVICES, &at.field("devices"), |device, at| {
            check_device(device, at);
            at.field("name").unique(&mut names, &device.name);
        });
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        self.validate(at);
        at.field("spec.pool.name").immutable(&self.spec.pool.name, &old.spec.pool.name);
        at.field("spec.driver").immutable(&self.spec.driver, &old.spec.driver);
        at.field("spec.nodeName").immutable(&self.spec.node_name, &old.spec.node_name);
    }

    fn row(&self, now: Time) -> Row {
        let spec = &self.spec;
        let node = spec.node_name.as_deref().unwrap_or_default();
        row![self.metadata.name, node, spec.driver, spec.pool.name, age(&self.metadata, now)]
    }
}

/// The nodes that reach the devices are named in exactly one way.
fn check_nodes(spec: &ResourceSliceSpec, at: &Checker) {
    at.field("nodeName").check(&spec.node_name, dns_subdomain);
    at.field("nodeSelector").nested(&spec.node_selector, |selector, at| {
        check_node_selector(selector, at);
        if selector.node_selector_terms.len() != 1 {
            at.field("nodeSelectorTerms").invalid(Omitted, "must have exactly one term");
        }
    });
    if spec.all_nodes == Some(false) {
        at.field("allNodes").invalid(false, "must be true or unset");
    }
    let named = spec.node_name.as_ref().is_some_and(|name| !name.is_empty());
    let ways = [named, spec.node_selector.is_some(), spec.all_nodes == Some(true)];
    check_exactly_one(&ways, "of nodeName, nodeSelector and allNodes", at);
}

fn check_device(device: &Device, at: &Checker) {
    at.field("name").check(&device.name, dns_label);
    let entries = device.attributes.len() + device.capacity.len();
    if entries > MAX_ITEMS {
        at.invalid(entries, format_args!("must have at most {MAX_ITEMS} attributes and capacities together"));
    }
    check_entries(&device.attributes, &at.field("attributes"), check_attribute);
    check_entries(&device.capacity, &at.field("capacity"), |_, _| {});
}

fn check_entries<T>(entries: &BTreeMap<String, T>, at: &Checker, check: impl Fn(&T, &Checker)) {
    for (name, value) in entries {
        let key = abridged(name);
        check_attribute_name(name, &at.key(&key));
        check(value, &at.key(&key));
    }
}

/// A key as a cause's path has it, without the middle of one that is too long.
fn abridged(key: &str) -> String {
    if key.len() <= MAX_KEY {
        return key.into();
    }
    let (head, tail) = (MAX_KEY / 2 - 1, MAX_KEY / 2 - 2);
    format!("{}...{}", &key[..key.floor_char_boundary(head)], &key[key.ceil_char_boundary(key.len() - tail)..])
}

fn check_attribute(attribute: &DeviceAttribute, at: &Checker) {
    let DeviceAttribute { int, bool, string, version } = attribute;
    for (field, text) in [("string", string), ("version", version)] {
        at.field(field).max_bytes(text.as_ref().map_or(0, String::len), MAX_VALUE);
    }
    at.field("version").check(version, |text| must(is_semver(text), "must be a semantic version, as in '1.2.3'"));
    check_exactly_one(&[int.is_some(), bool.is_some(), string.is_some(), version.is_some()], "value", at);
}

fn is_semver(text: &str) -> bool {
    semver::Version::parse(text).is_ok()
}
