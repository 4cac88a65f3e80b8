//! What the tasks of one pod share.

use std::sync::Arc;

use coracle_api::core::{ObjectReference, Pod};
use coracle_api::{Kind, Object};
use coracle_client::reference;

use crate::Error;
use crate::context::Context;
use crate::platform::PodStorage;

pub struct PodContext {
    pub node: Arc<Context>,
    pub storage: Arc<dyn PodStorage>,
    reference: ObjectReference,
}

impl PodContext {
    pub fn new(node: Arc<Context>, pod: &Object) -> Result<Self, Error> {
        Ok(Self { storage: node.storage.of(pod.meta().uid())?, reference: reference(Pod::RESOURCE, pod), node })
    }

    pub fn namespace(&self) -> &str {
        &self.reference.namespace
    }

    pub fn name(&self) -> &str {
        &self.reference.name
    }

    pub fn uid(&self) -> &str {
        &self.reference.uid
    }

    pub fn events(&self) -> Events {
        Events { node: self.node.clone(), subject: self.reference.clone() }
    }

    pub fn container_events(&self, pod: &Pod, name: &str) -> Events {
        let list = if pod.spec.containers.iter().any(|container| container.name == name) {
            "containers"
        } else if pod.spec.init_containers.iter().any(|container| container.name == name) {
            "initContainers"
        } else {
            "ephemeralContainers"
        };
        let mut events = self.events();
        events.subject.field_path = format!("spec.{list}{{{name}}}");
        events
    }
}

/// Records events about a pod, or about one of its containers.
pub struct Events {
    node: Arc<Context>,
    subject: ObjectReference,
}

impl Events {
    pub fn normal(&self, reason: &str, message: impl Into<String>) {
        if self.node.machine.affords_event() {
            self.node.recorder.normal(self.subject.clone(), reason, message);
        }
    }

    pub fn warning(&self, reason: &str, message: impl Into<String>) {
        self.node.recorder.warning(self.subject.clone(), reason, message);
    }
}
