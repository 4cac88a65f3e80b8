//! An APIService for each group and version that the server itself serves, and what other API servers need.

use coracle_api::{
    apiregistration::{APIService, APIServiceSpec},
    core::ConfigMap,
};
use coracle_pki::Keys;

use super::fixtures::{Fixtures, metadata};
use crate::aggregation::authentication_settings;

/// Upstream's priorities of each group and version. Extensions place their own groups by these numbers.
const PRIORITIES: [(&str, &str, i32, i32); 21] = [
    ("", "v1", 18000, 1),
    ("apps", "v1", 17800, 15),
    ("events.k8s.io", "v1", 17750, 15),
    ("authentication.k8s.io", "v1", 17700, 15),
    ("authorization.k8s.io", "v1", 17600, 15),
    ("autoscaling", "v1", 17500, 15),
    ("autoscaling", "v2", 17500, 30),
    ("batch", "v1", 17400, 15),
    ("certificates.k8s.io", "v1", 17300, 15),
    ("networking.k8s.io", "v1", 17200, 15),
    ("policy", "v1", 17100, 15),
    ("rbac.authorization.k8s.io", "v1", 17000, 15),
    ("storage.k8s.io", "v1", 16800, 15),
    ("admissionregistration.k8s.io", "v1", 16700, 15),
    ("apiextensions.k8s.io", "v1", 16700, 15),
    ("scheduling.k8s.io", "v1", 16600, 15),
    ("coordination.k8s.io", "v1", 16500, 15),
    ("node.k8s.io", "v1", 16300, 15),
    ("discovery.k8s.io", "v1", 16200, 15),
    ("resource.k8s.io", "v1", 16200, 21),
    ("flowcontrol.apiserver.k8s.io", "v1", 16100, 21),
];

pub fn local() -> Fixtures {
    let service = |(group, version, group_priority_minimum, version_priority): (&str, &str, _, _)| APIService {
        metadata: metadata(
            "",
            &format!("{version}.{group}"),
            &[("kube-aggregator.kubernetes.io/automanaged", "onstart")],
        ),
        spec: APIServiceSpec {
            group: group.into(),
            version: version.into(),
            group_priority_minimum,
            version_priority,
            ..APIServiceSpec::default()
        },
        ..APIService::default()
    };
    Fixtures::new("api-services", PRIORITIES.map(service))
}

pub fn authentication(keys: &Keys) -> Fixtures {
    let metadata = metadata("kube-system", "extension-apiserver-authentication", &[]);
    let wanted = ConfigMap { metadata, data: authentication_settings(keys), ..ConfigMap::default() };
    Fixtures::mended("extension-authentication", wanted, |stored, wanted| stored.data.clone_from(&wanted.data))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use coracle_api::table::RESOURCES;

    use super::*;

    #[test]
    fn every_served_group_but_that_of_api_services_is_listed() {
        let served = RESOURCES.iter().filter(|it| it.kind != "APIService").map(|it| (it.group, it.version));
        assert_eq!(BTreeSet::from_iter(served), PRIORITIES.map(|(group, version, ..)| (group, version)).into());
    }
}
