//! A new claim or Ingress that names no class gets the default one.

use std::cmp::Reverse;

use coracle_api::{
    AnyKind, ApiError, Kind,
    core::PersistentVolumeClaim,
    networking::{Ingress, IngressClass},
    storage::StorageClass,
    table::Resource,
};
use coracle_rules::storage::{annotation, has_class};
use coracle_store::Range;

use super::{Change, Plugin};
use crate::pipeline::Call;

pub struct DefaultStorageClass;

impl Plugin for DefaultStorageClass {
    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        const MARKS: [&str; 2] = [annotation::DEFAULT_CLASS, annotation::BETA_DEFAULT_CLASS];
        if let Some(claim) = object.downcast_mut::<PersistentVolumeClaim>()
            && change.is_create()
            && !has_class(claim)
        {
            claim.spec.storage_class_name = newest_marked(call, StorageClass::RESOURCE, &MARKS);
        }
        Ok(())
    }
}

pub struct DefaultIngressClass;

impl Plugin for DefaultIngressClass {
    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        const MARKS: [&str; 1] = ["ingressclass.kubernetes.io/is-default-class"];
        if let Some(ingress) = object.downcast_mut::<Ingress>()
            && change.is_create()
            && ingress.spec.ingress_class_name.is_none()
            && !ingress.metadata.annotations.contains_key("kubernetes.io/ingress.class")
        {
            ingress.spec.ingress_class_name = newest_marked(call, IngressClass::RESOURCE, &MARKS);
        }
        Ok(())
    }
}

/// Of classes that are equally new, the first by name.
fn newest_marked(call: &Call, classes: &Resource, marks: &[&str]) -> Option<String> {
    let classes = call.pipeline.catalog.of(classes).collection.snapshot();
    let all = classes.iter(&Range::all()).map(|class| class.meta());
    let marked = all.filter(|class| marks.iter().any(|mark| class.annotation(mark) == Some("true")));
    marked.min_by_key(|class| Reverse(class.creation_timestamp())).map(|class| class.name().into())
}
