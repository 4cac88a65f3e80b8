//! Prefers the node that has the most bytes of the pod's images.

use coracle_api::core::PodSpec;

use super::{Case, Host};

/// Less than this is pulled too quickly to matter.
const LEAST_BYTES: f64 = (23 << 20) as f64;
const MOST_BYTES_PER_IMAGE: f64 = (1000 << 20) as f64;

/// The images of a pod's containers, each with a tag.
pub fn names(spec: &PodSpec) -> Vec<String> {
    let images = spec.init_containers.iter().chain(&spec.containers).map(|container| &container.image);
    images.map(|name| if name.rfind(':') > name.rfind('/') { name.clone() } else { format!("{name}:latest") }).collect()
}

pub fn rate(&Case { pod, cluster, .. }: &Case, hosts: &[&Host]) -> Vec<f64> {
    // An image counts by the share of nodes that have it, or the first node to pull it would draw every such pod.
    let share = |image: &String| cluster.copies_of(image) as f64 / cluster.hosts().len() as f64;
    let present: Vec<_> =
        pod.images.iter().map(|image| (image, share(image))).filter(|(_, share)| *share > 0.0).collect();
    if present.is_empty() {
        return Vec::new();
    }
    let most = MOST_BYTES_PER_IMAGE * pod.images.len() as f64;
    let rate = |host: &&Host| {
        let sizes = present.iter().filter_map(|(image, share)| Some(*host.offer.images.get(*image)? as f64 * share));
        (sizes.sum::<f64>().clamp(LEAST_BYTES, most) - LEAST_BYTES) / (most - LEAST_BYTES)
    };
    hosts.iter().map(rate).collect()
}
