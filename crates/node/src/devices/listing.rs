//! What the PodResources socket says.

use coracle_api::core::{Container, Pod};
use coracle_plugins::pod_resources as listed;
use coracle_rules::{has_ended, is_sidecar};

use super::{Devices, claims};
use crate::api::Pods;
use crate::pod_cache::PodCache;

pub fn of(pods: &PodCache, devices: &Devices) -> Vec<listed::Pod> {
    let describe = |pod: &Pod| {
        let lasting = pod.spec.init_containers.iter().filter(|init| is_sidecar(init)).chain(&pod.spec.containers);
        let containers = lasting.map(|spec| container(devices, pod, spec)).collect();
        listed::Pod { name: pod.metadata.name.clone(), namespace: pod.metadata.namespace.clone(), containers }
    };
    pods.list().iter().filter(|pod| !has_ended(pod)).map(describe).collect()
}

fn container(devices: &Devices, pod: &Pod, spec: &Container) -> listed::Container {
    let claims = claims::of_container(&devices.claims, pod, spec).map(|(name, devices)| listed::Claim {
        name: name.into(),
        namespace: pod.metadata.namespace.clone(),
        devices: devices.into_iter().map(Into::into).collect(),
    });
    let held = devices.plugins.held_by(&pod.metadata.uid, &spec.name);
    listed::Container {
        name: spec.name.clone(),
        devices: held.into_iter().map(Into::into).collect(),
        claims: claims.collect(),
    }
}
