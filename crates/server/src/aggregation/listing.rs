//! What aggregated servers offer, and its place in this server's discovery and OpenAPI.

use std::{cmp::Reverse, sync::Arc};

use bytes::Bytes;
use coracle_api::{
    apidiscovery::{APIGroupDiscovery, APIResourceDiscovery, APISubresourceDiscovery, APIVersionDiscovery},
    json,
    meta::{APIResource, APIResourceList, GroupVersionKind, ObjectMeta},
};
use coracle_client::Discovery;
use coracle_kinds::custom::preference;
use coracle_openapi::Foreign;

use crate::{pipeline::Pipeline, usage};

/// Of the group of APIServices, which has none of its own.
const HIGHEST_PRIORITY: i32 = 18000;
/// That of metrics-server, for the API that stands in for it.
const USAGE_PRIORITY: i32 = 100;

/// What a server has last said of one group version.
#[derive(Clone, Default, PartialEq)]
pub struct Offer {
    pub is_current: bool,
    resources: Vec<APIResourceDiscovery>,
    /// Empty if it has none.
    openapi_v2: Bytes,
    has_openapi_v3: bool,
}

/// Every APIService and the built-in metrics, or nothing while the catalog has all that is served.
#[derive(Clone, Default, PartialEq)]
pub struct Listing(Vec<Listed>);

#[derive(Clone, PartialEq)]
struct Listed {
    group: String,
    version: String,
    group_priority: i32,
    version_priority: i32,
    /// Missing for a local one.
    offer: Option<Arc<Offer>>,
}

impl Offer {
    pub fn new(list: APIResourceList, openapi_v2: Bytes, has_openapi_v3: bool) -> Self {
        let mut resources: Vec<APIResourceDiscovery> = Vec::new();
        let (whole, parts): (Vec<_>, Vec<_>) = list.resources.into_iter().partition(|it| !it.name.contains('/'));
        for resource in whole {
            resources.push(APIResourceDiscovery {
                response_kind: response_kind(&resource),
                scope: scope(&resource),
                resource: resource.name,
                singular_resource: resource.singular_name,
                verbs: resource.verbs.items,
                short_names: resource.short_names,
                categories: resource.categories,
                subresources: Vec::new(),
            });
        }
        parts.into_iter().for_each(|part| add_subresource(&mut resources, part));
        Self { is_current: true, resources, openapi_v2, has_openapi_v3 }
    }
}

/// A subresource need not have a parent that is served, as with custom metrics.
fn add_subresource(resources: &mut Vec<APIResourceDiscovery>, part: APIResource) {
    let Some((parent, subresource)) = part.name.split_once('/') else { return };
    let at = resources.iter().position(|it| it.resource == parent).unwrap_or_else(|| {
        let response_kind = Some(Box::default());
        resources.push(APIResourceDiscovery {
            resource: parent.into(),
            scope: scope(&part),
            response_kind,
            ..Default::default()
        });
        resources.len() - 1
    });
    resources[at].subresources.push(APISubresourceDiscovery {
        subresource: subresource.into(),
        response_kind: response_kind(&part),
        verbs: part.verbs.items,
        accepted_types: Vec::new(),
    });
}

fn response_kind(APIResource { group, version, kind, .. }: &APIResource) -> Option<Box<GroupVersionKind>> {
    Some(Box::new(GroupVersionKind { group: group.clone(), version: version.clone(), kind: kind.clone() }))
}

fn scope(resource: &APIResource) -> String {
    if resource.namespaced { "Namespaced" } else { "Cluster" }.into()
}

impl Pipeline {
    pub fn listing(&self) -> Listing {
        let registrations = self.registrations();
        let own_usage = self.serves_usage().then(|| Listed {
            group: usage::GROUP.into(),
            version: usage::VERSION.into(),
            group_priority: USAGE_PRIORITY,
            version_priority: USAGE_PRIORITY,
            offer: Some(Offer::new(usage::resource_list(), Bytes::new(), false).into()),
        });
        if own_usage.is_none() && registrations.iter().all(|it| it.backend.is_none()) {
            return Listing::default();
        }
        let offers = self.aggregator.offers.lock();
        let listed = registrations.iter().map(|it| Listed {
            group: it.group.clone(),
            version: it.version.clone(),
            group_priority: it.group_priority,
            version_priority: it.version_priority,
            offer: it.backend.as_ref().map(|_| offers.get(&it.name).cloned().unwrap_or_default()),
        });
        Listing(listed.chain(own_usage).collect())
    }
}

impl Listing {
    /// Adds the aggregated versions to the server's own groups, and orders all by their priorities.
    pub fn merge(&self, groups: &mut Vec<APIGroupDiscovery>) {
        if self.0.is_empty() {
            return;
        }
        for (listed, offer) in self.offers() {
            let at = groups.iter().position(|it| it.metadata.name == listed.group).unwrap_or_else(|| {
                let metadata = ObjectMeta { name: listed.group.clone(), ..ObjectMeta::default() };
                groups.push(APIGroupDiscovery { metadata, versions: Vec::new() });
                groups.len() - 1
            });
            groups[at].versions.retain(|it| it.version != listed.version);
            groups[at].versions.push(APIVersionDiscovery {
                version: listed.version.clone(),
                resources: offer.resources.clone(),
                freshness: if offer.is_current { "Current" } else { "Stale" }.into(),
            });
        }
        for APIGroupDiscovery { metadata, versions } in groups.iter_mut() {
            let priority =
                |version: &str| self.of(&metadata.name).find(|it| it.version == version).map(|it| it.version_priority);
            versions.sort_by(|a, b| {
                let by_name = || preference(&a.version).cmp(&preference(&b.version));
                priority(&b.version).cmp(&priority(&a.version)).then_with(by_name)
            });
        }
        groups.sort_by_cached_key(|APIGroupDiscovery { metadata: ObjectMeta { name, .. }, .. }| {
            let own = (name == "apiregistration.k8s.io").then_some(HIGHEST_PRIORITY);
            (Reverse(self.of(name).map(|it| it.group_priority).max().or(own)), name.clone())
        });
    }

    /// For clients inside the process. They are not sent to the resources of a server that does not answer.
    pub fn add_to(&self, discovery: &mut Discovery) {
        let mut groups = Vec::new();
        self.merge(&mut groups);
        for mut group in groups {
            group.versions.iter_mut().filter(|it| it.freshness == "Stale").for_each(|it| it.resources.clear());
            discovery.add_group(group);
        }
    }

    /// Where the documents of OpenAPI v3 are, below its root.
    pub fn openapi_v3_paths(&self) -> Vec<String> {
        self.offers().filter(|(_, offer)| offer.is_current && offer.has_openapi_v3).map(|(it, _)| it.path()).collect()
    }

    pub fn openapi_v2(&self) -> Foreign {
        let mut foreign = Foreign::default();
        for (listed, offer) in self.offers() {
            foreign.add(&listed.path(), json::parse(&offer.openapi_v2).unwrap_or_default());
        }
        foreign
    }

    fn of(&self, group: &str) -> impl Iterator<Item = &Listed> {
        self.0.iter().filter(move |it| it.group == group)
    }

    fn offers(&self) -> impl Iterator<Item = (&Listed, &Offer)> {
        self.0.iter().filter_map(|it| Some((it, it.offer.as_deref()?)))
    }
}

impl Listed {
    fn path(&self) -> String {
        format!("apis/{}/{}", self.group, self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_and_versions_are_ordered_by_priority_and_then_by_name() {
        let listed = |(group, version, group_priority, version_priority): (&str, &str, _, _)| Listed {
            group: group.into(),
            version: version.into(),
            group_priority,
            version_priority,
            offer: Some(Arc::default()),
        };
        let all = [("a", "v1", 5, 1), ("b", "v1beta1", 1, 1), ("b", "v1", 9, 1), ("b", "v1alpha1", 1, 2)];
        let mut groups = Vec::new();
        Listing(all.map(listed).into()).merge(&mut groups);
        let order = groups
            .iter()
            .flat_map(|group| group.versions.iter().map(|it| format!("{}/{}", group.metadata.name, it.version)));
        assert_eq!(Vec::from_iter(order), ["b/v1alpha1", "b/v1", "b/v1beta1", "a/v1"]);
    }

    #[test]
    fn a_subresource_is_listed_under_its_parent_even_if_that_is_not_served() {
        let list = br#"{"resources": [{"name": "as/scale"}, {"name": "as", "kind": "A"}, {"name": "pods/load"}]}"#;
        let offer = Offer::new(json::from_slice(list).unwrap(), Bytes::new(), false);
        let found = offer.resources.iter().map(|it| (&*it.resource, &*it.subresources[0].subresource));
        assert_eq!(Vec::from_iter(found), [("as", "scale"), ("pods", "load")]);
    }
}
