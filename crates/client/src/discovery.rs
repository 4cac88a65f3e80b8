//! Which resources a server has.

use coracle_api::apidiscovery::APIGroupDiscovery;
use coracle_api::request::ResourceName;
use coracle_api::table::{RESOURCES, Resource};

/// Each resource of a server once, at its preferred version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Discovery {
    pub resources: Vec<Served>,
    /// The group versions whose own server did not answer, so that their resources may be missing above.
    pub stale: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Served {
    pub name: ResourceName,
    pub kind: String,
    pub namespaced: bool,
    pub verbs: Vec<String>,
}

impl Served {
    pub fn allows(&self, verb: &str) -> bool {
        self.verbs.iter().any(|allowed| allowed == verb)
    }
}

impl Discovery {
    /// The resources of the API's table.
    pub fn built_in() -> Self {
        let mut discovery = Self::default();
        RESOURCES.iter().for_each(|resource| discovery.add_resource(resource));
        discovery
    }

    /// Adds a resource unless another version of it is there.
    pub fn add_resource(&mut self, resource: &Resource) {
        let verbs = resource.verbs.iter().map(|&verb| verb.into()).collect();
        self.add(Served { name: resource.into(), kind: resource.kind.into(), namespaced: resource.namespaced, verbs });
    }

    /// Adds a group of an aggregated discovery document, whose versions come in order of preference.
    pub fn add_group(&mut self, group: APIGroupDiscovery) {
        for version in group.versions {
            if version.freshness == "Stale" {
                self.stale.push(format!("{}/{}", group.metadata.name, version.version));
            }
            for resource in version.resources {
                // Without a kind, an entry only holds subresources.
                let Some(kind) = resource.response_kind.map(|it| it.kind).filter(|it| !it.is_empty()) else { continue };
                let name = ResourceName {
                    group: group.metadata.name.clone().into(),
                    version: version.version.clone().into(),
                    plural: resource.resource.into(),
                };
                self.add(Served { name, kind, namespaced: resource.scope == "Namespaced", verbs: resource.verbs });
            }
        }
    }

    fn add(&mut self, served: Served) {
        let is_same = |known: &Served| known.name.group == served.name.group && known.name.plural == served.name.plural;
        if !self.resources.iter().any(is_same) {
            self.resources.push(served);
        }
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::json;

    use super::*;

    #[test]
    fn a_resource_is_listed_once_at_its_preferred_version() {
        let group = br#"{"metadata": {"name": "example.com"}, "versions": [
            {"version": "v2", "resources": [{"resource": "as", "responseKind": {"kind": "A"}}, {"resource": "cs"}]},
            {"version": "v1", "freshness": "Stale", "resources": [
                {"resource": "as", "responseKind": {"kind": "A"}}, {"resource": "bs", "responseKind": {"kind": "B"}}]}
        ]}"#;
        let mut discovery = Discovery::default();
        discovery.add_group(json::from_slice(group).unwrap());
        let found: Vec<_> = discovery.resources.iter().map(|it| (&*it.name.plural, &*it.name.version)).collect();
        assert_eq!(found, [("as", "v2"), ("bs", "v1")]);
        assert_eq!(discovery.stale, ["example.com/v1"]);
    }
}
