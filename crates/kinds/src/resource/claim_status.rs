//! What is allocated to a claim, who uses it, and what drivers report of its devices.

use std::collections::BTreeSet;

use coracle_api::resource::{AllocatedDeviceStatus, AllocationResult, DeviceClaim, ResourceClaim, ResourceClaimStatus};

use super::claim_spec::{check_reference, check_references};
use super::devices::{MAX_ITEMS, check_configuration, check_json_object, check_list, check_pool_name, check_set};
use crate::check::{Checker, Omitted};
use crate::core::volume_drivers::check_csi_driver_name;
use crate::rules::conditions::check_conditions;
use crate::rules::names::dns_label;
use crate::rules::net::interface_address;
use crate::rules::node_selector::check_node_selector;

const MAX_CONSUMERS: usize = 256;
const MAX_CONDITIONS: usize = 8;
const MAX_ADDRESSES: usize = 16;

/// The driver, the pool and the device.
type DeviceId<'a> = [&'a str; 3];

fn id_of(device: &AllocatedDeviceStatus) -> DeviceId<'_> {
    [&device.driver, &device.pool, &device.device]
}

fn allocated(allocation: &Option<Box<AllocationResult>>) -> BTreeSet<DeviceId<'_>> {
    let results = allocation.iter().flat_map(|allocation| &allocation.devices.results);
    results.map(|result| [result.driver.as_str(), &result.pool, &result.device]).collect()
}

pub fn drop_disabled_status(status: &mut ResourceClaimStatus) {
    status.devices.iter_mut().for_each(|device| device.share_id = None);
    let Some(allocation) = &mut status.allocation else { return };
    allocation.allocation_timestamp = None;
    for result in &mut allocation.devices.results {
        result.binding_conditions.clear();
        result.binding_failure_conditions.clear();
        result.consumed_capacity.clear();
        result.share_id = None;
    }
}

/// Whoever deallocates a claim need not know what its drivers reported.
pub fn forget_released_devices(status: &mut ResourceClaimStatus, old: &ResourceClaimStatus) {
    let (before, after) = (allocated(&old.allocation), allocated(&status.allocation));
    status.devices.retain(|device| !before.contains(&id_of(device)) || after.contains(&id_of(device)));
}

pub fn check_status(claim: &ResourceClaim, old: &ResourceClaimStatus, at: &Checker) {
    let status = &claim.status;
    check_consumers(claim, old, &at.field("reservedFor"));
    let (allocated, mut reported) = (allocated(&status.allocation), BTreeSet::new());
    at.field("devices").each(&status.devices, |device, at| {
        check_device_status(device, at);
        if !allocated.contains(&id_of(device)) {
            at.invalid(id_of(device).join("/"), "must be a device that is allocated to the claim");
        }
        if !reported.insert(id_of(device)) {
            at.field("deviceID").duplicate(id_of(device).join("/"));
        }
    });
    at.field("allocation").nested(&status.allocation, |allocation, at| match &old.allocation {
        Some(old) if **old != *allocation => at.invalid(Omitted, "field is immutable"),
        Some(_) => {}
        None => check_allocation(allocation, &claim.spec.devices, at),
    });
}

fn check_consumers(claim: &ResourceClaim, old: &ResourceClaimStatus, at: &Checker) {
    let (consumers, mut uids) = (&claim.status.reserved_for, BTreeSet::new());
    check_list(consumers, MAX_CONSUMERS, at, |consumer, at| {
        at.field("resource").present(&consumer.resource);
        at.field("name").present(&consumer.name);
        at.field("uid").present(&consumer.uid);
        at.field("uid").unique(&mut uids, &consumer.uid);
    });
    if claim.status.allocation.is_none() {
        at.absent(consumers, "a claim must be allocated to be reserved");
    } else if claim.metadata.deletion_timestamp.is_some() {
        let grew = consumers.iter().any(|consumer| !old.reserved_for.contains(consumer));
        at.forbid_if(grew, "a claim that is being deleted takes no new consumers");
    }
}

fn check_device_id([driver, pool, device]: DeviceId, at: &Checker) {
    check_csi_driver_name(driver, &at.field("driver"));
    check_pool_name(pool, &at.field("pool"));
    at.field("device").check(device, dns_label);
}

fn check_allocation(allocation: &AllocationResult, claim: &DeviceClaim, at: &Checker) {
    check_list(&allocation.devices.results, MAX_ITEMS, &at.field("devices.results"), |result, at| {
        check_reference(&result.request, claim, &at.field("request"));
        check_device_id([&result.driver, &result.pool, &result.device], at);
    });
    // Those of the class and those of the claim.
    check_list(&allocation.devices.config, 2 * MAX_ITEMS, &at.field("devices.config"), |config, at| {
        at.field("source").required_one_of(&config.source, &["FromClaim", "FromClass"]);
        check_references(&config.requests, claim, &at.field("requests"));
        check_configuration(&config.device_configuration, at);
    });
    at.field("nodeSelector").nested(&allocation.node_selector, check_node_selector);
}

fn check_device_status(device: &AllocatedDeviceStatus, at: &Checker) {
    check_device_id(id_of(device), at);
    at.field("conditions").max_items(device.conditions.len(), MAX_CONDITIONS);
    check_conditions(&device.conditions, &at.field("conditions"));
    if let Some(data) = device.data.as_ref().filter(|data| !data.0.is_empty()) {
        check_json_object(data, &at.field("data"));
    }
    at.field("networkData").nested(&device.network_data, |network, at| {
        at.field("interfaceName").max_bytes(network.interface_name.len(), 256);
        at.field("hardwareAddress").max_bytes(network.hardware_address.len(), 128);
        check_set(&network.ips, MAX_ADDRESSES, &at.field("ips"), |address, at| {
            at.check(address, interface_address);
        });
    });
}
