//! Resources, sorted into their groups and versions.

use coracle_api::table::{Resource, Subresource};

pub struct Group {
    /// Empty for the core group.
    pub name: &'static str,
    /// The preferred one first.
    pub versions: Vec<GroupVersion>,
}

pub struct GroupVersion {
    pub group: &'static str,
    pub version: &'static str,
    /// Sorted by name.
    pub resources: Vec<&'static Resource>,
}

/// Groups and versions keep the order in which `resources` first has them.
pub fn groups(resources: &[&'static Resource]) -> Vec<Group> {
    let mut groups = Vec::new();
    for &resource in resources {
        let Resource { group, version, .. } = *resource;
        let new_group = Group { name: group, versions: Vec::new() };
        let versions = &mut find_or_push(&mut groups, new_group, |it| it.name).versions;
        let new_version = GroupVersion { group, version, resources: Vec::new() };
        let siblings = &mut find_or_push(versions, new_version, |it| it.version).resources;
        siblings.insert(siblings.partition_point(|it| it.name < resource.name), resource);
    }
    groups
}

fn find_or_push<T>(all: &mut Vec<T>, new: T, key: fn(&T) -> &str) -> &mut T {
    match all.iter().position(|it| key(it) == key(&new)) {
        Some(position) => &mut all[position],
        None => all.push_mut(new),
    }
}

impl GroupVersion {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.into() } else { format!("{}/{}", self.group, self.version) }
    }

    /// `api/v1` or `apis/apps/v1`.
    pub fn path(&self) -> String {
        format!("{}/{}", if self.group.is_empty() { "api" } else { "apis" }, self.api_version())
    }
}

/// The group and version of a subresource's body.
pub fn body_version(resource: &Resource, subresource: &Subresource) -> (&'static str, &'static str) {
    if subresource.version.is_empty() {
        (resource.group, resource.version)
    } else {
        (subresource.group, subresource.version)
    }
}
