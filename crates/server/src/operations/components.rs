//! The health of the control plane, under the names that upstream's parts have.

use coracle_api::{
    Object,
    core::{ComponentCondition, ComponentStatus},
    meta::ObjectMeta,
};

use crate::pipeline::Pipeline;

/// A part that fails ends the process, so one that was started is healthy.
pub fn statuses(pipeline: &Pipeline) -> Vec<Object> {
    const LEFT_OUT: &str = "it does not run in this process";
    let status = |(name, is_healthy, otherwise): (&str, bool, &str)| {
        let (status, message) = if is_healthy { ("True", "ok") } else { ("False", otherwise) };
        let (r#type, status, message) = ("Healthy".into(), status.into(), message.into());
        Object::new(&ComponentStatus {
            metadata: ObjectMeta { name: name.into(), ..ObjectMeta::default() },
            conditions: vec![ComponentCondition { r#type, status, message, error: String::new() }],
        })
    };
    let parts = [
        ("controller-manager", pipeline.config.runs_controllers, LEFT_OUT),
        ("etcd-0", pipeline.store.is_open(), "the store is closed"),
        ("scheduler", pipeline.config.runs_scheduler, LEFT_OUT),
    ];
    parts.map(status).into()
}
