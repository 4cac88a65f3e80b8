//! The kinds of the `resource` group, with which devices are published and claimed.

mod claim;
mod claim_spec;
mod claim_status;
mod claim_template;
mod device_class;
mod devices;
mod slice;

use coracle_api::resource as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[
    AnyStrategy::of::<api::DeviceClass>(),
    AnyStrategy::of::<api::ResourceClaim>(),
    AnyStrategy::of::<api::ResourceClaimTemplate>(),
    AnyStrategy::of::<api::ResourceSlice>(),
];
