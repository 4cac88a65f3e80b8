//! The kinds of the `storage` group.

mod csi_driver;
mod csi_node;
mod csi_storage_capacity;
mod parameters;
mod storage_class;
mod volume_attachment;
mod volume_attributes_class;

use coracle_api::storage as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[
    AnyStrategy::of::<api::CSIDriver>(),
    AnyStrategy::of::<api::CSINode>(),
    AnyStrategy::of::<api::CSIStorageCapacity>(),
    AnyStrategy::of::<api::StorageClass>(),
    AnyStrategy::of::<api::VolumeAttachment>(),
    AnyStrategy::of::<api::VolumeAttributesClass>(),
];
