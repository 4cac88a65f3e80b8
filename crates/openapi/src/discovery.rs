//! What a server tells clients about its groups, versions and resources.

use coracle_api::apidiscovery::{
    APIGroupDiscovery, APIGroupDiscoveryList, APIResourceDiscovery, APISubresourceDiscovery, APIVersionDiscovery,
};
use coracle_api::meta::{
    APIGroup, APIGroupList, APIResource, APIResourceList, APIVersions, GroupVersionForDiscovery, GroupVersionKind,
    ObjectMeta, ServerAddressByClientCIDR, Verbs,
};
use coracle_api::table::{Resource, Subresource};

use crate::groups::{self, Group, GroupVersion};

/// What a client asks for, and is answered with, to get [`aggregated`] discovery.
pub const AGGREGATED_MEDIA_TYPE: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// `/api`
    Core,
    /// `/apis`
    Groups,
}

impl Root {
    fn groups(self, resources: &[&'static Resource]) -> impl Iterator<Item = Group> {
        groups::groups(resources).into_iter().filter(move |group| group.name.is_empty() == (self == Self::Core))
    }
}

/// `/api`, of a server at `HOST:PORT`.
pub fn api_versions(server_address: &str) -> APIVersions {
    let anywhere = ServerAddressByClientCIDR { client_cidr: "0.0.0.0/0".into(), server_address: server_address.into() };
    APIVersions { versions: vec!["v1".into()], server_address_by_client_cidrs: vec![anywhere] }
}

/// `/apis`, from the aggregated form. Each of its groups is also a document, at `/apis/GROUP`.
pub fn groups(aggregated: &APIGroupDiscoveryList) -> APIGroupList {
    APIGroupList { groups: aggregated.items.iter().map(api_group).collect() }
}

/// `/apis/GROUP/VERSION`, or `/api/VERSION` for the empty group.
pub fn resource_list(resources: &[&'static Resource], group: &str, version: &str) -> Option<APIResourceList> {
    let mut all = groups::groups(resources).into_iter().flat_map(|group| group.versions);
    let found = all.find(|it| it.group == group && it.version == version)?;
    let resources = found.resources.iter().flat_map(|&resource| {
        let subresources = resource.subresources.iter().map(move |subresource| api_subresource(resource, subresource));
        [api_resource(resource)].into_iter().chain(subresources)
    });
    Some(APIResourceList { group_version: found.api_version(), resources: resources.collect() })
}

/// Everything below one root, in one document.
pub fn aggregated(resources: &[&'static Resource], root: Root) -> APIGroupDiscoveryList {
    let version = |it: &GroupVersion| APIVersionDiscovery {
        version: it.version.into(),
        resources: it.resources.iter().map(|resource| aggregated_resource(resource)).collect(),
        freshness: "Current".into(),
    };
    let group = |it: Group| APIGroupDiscovery {
        metadata: ObjectMeta { name: it.name.into(), ..ObjectMeta::default() },
        versions: it.versions.iter().map(version).collect(),
    };
    APIGroupDiscoveryList { items: root.groups(resources).map(group).collect(), ..APIGroupDiscoveryList::default() }
}

fn api_group(group: &APIGroupDiscovery) -> APIGroup {
    let name = group.metadata.name.clone();
    let version = |APIVersionDiscovery { version, .. }: &APIVersionDiscovery| GroupVersionForDiscovery {
        group_version: format!("{name}/{version}"),
        version: version.clone(),
    };
    let versions: Vec<_> = group.versions.iter().map(version).collect();
    let preferred_version = versions.first().cloned().unwrap_or_default();
    APIGroup { name, versions, preferred_version, ..APIGroup::default() }
}

fn api_resource(resource: &Resource) -> APIResource {
    APIResource {
        name: resource.name.into(),
        singular_name: resource.singular.into(),
        namespaced: resource.namespaced,
        kind: resource.kind.into(),
        verbs: Verbs { items: owned(resource.verbs) },
        short_names: owned(resource.short_names),
        categories: owned(resource.categories),
        storage_version_hash: resource.storage_version_hash.into(),
        ..APIResource::default()
    }
}

fn api_subresource(resource: &Resource, subresource: &Subresource) -> APIResource {
    APIResource {
        name: format!("{}/{}", resource.name, subresource.name),
        namespaced: resource.namespaced,
        group: subresource.group.into(),
        version: subresource.version.into(),
        kind: subresource.kind.into(),
        verbs: Verbs { items: owned(subresource.verbs) },
        ..APIResource::default()
    }
}

/// An empty group and version in a response kind stand for those of the resource.
fn aggregated_resource(resource: &Resource) -> APIResourceDiscovery {
    let response_kind = |group: &str, version: &str, kind: &str| {
        let is_spelled_out = version.is_empty() && resource.message.is_custom();
        let (group, version) = if is_spelled_out { (resource.group, resource.version) } else { (group, version) };
        Some(Box::new(GroupVersionKind { group: group.into(), version: version.into(), kind: kind.into() }))
    };
    let subresource = |it: &Subresource| APISubresourceDiscovery {
        subresource: it.name.into(),
        response_kind: response_kind(it.group, it.version, it.kind),
        verbs: owned(it.verbs),
        ..APISubresourceDiscovery::default()
    };
    APIResourceDiscovery {
        resource: resource.name.into(),
        response_kind: response_kind("", "", resource.kind),
        scope: if resource.namespaced { "Namespaced" } else { "Cluster" }.into(),
        singular_resource: resource.singular.into(),
        verbs: owned(resource.verbs),
        short_names: owned(resource.short_names),
        categories: owned(resource.categories),
        subresources: resource.subresources.iter().map(subresource).collect(),
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.into()).collect()
}
