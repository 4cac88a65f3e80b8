//! The fields that a custom resource's `scale` subresource stands for.

use coracle_api::apiextensions::CustomResourceSubresourceScale as Paths;
use coracle_api::autoscaling_v1::{ScaleSpec, ScaleStatus};
use coracle_api::custom::Content;
use coracle_api::json::MAX_DEPTH;
use serde_json::Value;

use super::{Version, lookup};
use crate::check::Checker;
use crate::strategy::Part;

pub fn paths(version: &Version) -> Option<&Paths> {
    version.outline.subresources.as_ref()?.scale.as_deref()
}

fn count(value: &Value) -> Option<i32> {
    i32::try_from(value.as_i64()?).ok().filter(|count| *count >= 0)
}

pub fn read(paths: &Paths, content: &Content) -> (ScaleSpec, ScaleStatus) {
    let replicas = |path| lookup(content, path).and_then(count).unwrap_or(0);
    let selector = paths.label_selector_path.as_ref().and_then(|path| lookup(content, path)?.as_str());
    let status =
        ScaleStatus { replicas: replicas(&paths.status_replicas_path), selector: selector.unwrap_or_default().into() };
    (ScaleSpec { replicas: replicas(&paths.spec_replicas_path) }, status)
}

/// Makes the objects on the way to the dotted `path`.
pub fn write(path: &str, mut members: &mut Content, replicas: i32) {
    let Some((parents, name)) = path.rsplit_once('.') else { return };
    for parent in parents.split('.').take(MAX_DEPTH / 2) {
        let Value::Object(inner) = members.entry(parent).or_insert_with(|| Content::new().into()) else { return };
        members = inner;
    }
    members.insert(name.into(), replicas.into());
}

pub fn check(paths: &Paths, content: &Content, part: Part, at: &Checker) {
    let wanted = (part == Part::Main).then_some(&paths.spec_replicas_path);
    for path in wanted.into_iter().chain([&paths.status_replicas_path]) {
        if let Some(value) = lookup(content, path).filter(|value| count(value).is_none()) {
            at.field(path).invalid(value, "should be a non-negative integer of 32 bits");
        }
    }
    if let Some(path) = &paths.label_selector_path
        && let Some(value) = lookup(content, path).filter(|value| !value.is_string())
    {
        at.field(path).invalid(value, "should be a string");
    }
}
