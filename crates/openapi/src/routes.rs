//! The paths that a server has for its resources, and the operations at each.

use coracle_api::Described;
use coracle_api::core::PodLogOptions;
use coracle_api::meta::{APIGroup, APIGroupList, APIResourceList, APIVersions, Status, WatchEvent};
use coracle_api::table::{MessageType, Resource, Subresource};

use crate::groups::{GroupVersion, body_version, groups};
use crate::operation::{Action, GroupVersionKind, Operation, machinery};
use crate::parameters::{self, NAME, NAMESPACE, PRETTY, Parameter, SUBPATH};

/// The kinds whose deletion is answered with the object, not with a `Status`.
const DELETE_RETURNS_OBJECT: [&str; 16] = [
    "CSIDriver",
    "CSINode",
    "DeviceClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodTemplate",
    "ResourceClaim",
    "ResourceClaimTemplate",
    "ResourceQuota",
    "ResourceSlice",
    "Service",
    "ServiceAccount",
    "StorageClass",
    "VolumeAttachment",
    "VolumeAttributesClass",
];

/// What OpenAPI v3 gives a document of its own: one group version, or one page of discovery.
pub struct Section {
    /// Such as `apis/apps/v1`.
    pub path: String,
    pub tag: String,
    index: (String, &'static MessageType),
    /// Such as `AppsV1`, which every operation's id has after its verb.
    id_infix: String,
    resources: Vec<&'static Resource>,
}

pub struct Route {
    pub path: String,
    pub parameters: Vec<Parameter>,
    pub operations: Vec<Operation>,
}

pub fn sections(resources: &[&'static Resource]) -> Vec<Section> {
    let mut sections = vec![
        Section::page("api".into(), "core".into(), "CoreAPIVersions".into(), APIVersions::TYPE),
        Section::page("apis".into(), "apis".into(), "APIVersions".into(), APIGroupList::TYPE),
        Section::page("version".into(), "version".into(), "CodeVersion".into(), machinery("version.Info")),
    ];
    for group in groups(resources) {
        let tag = tag(group.name);
        sections.extend(group.versions.into_iter().map(|version| Section::of(version, &tag)));
        if !group.name.is_empty() {
            let id = format!("{}APIGroup", capitalized(&tag));
            sections.push(Section::page(format!("apis/{}", group.name), tag, id, APIGroup::TYPE));
        }
    }
    sections
}

/// `rbac.authorization.k8s.io` becomes `rbacAuthorization`.
fn tag(group: &str) -> String {
    let mut words = if group.is_empty() { "core" } else { group.trim_end_matches(".k8s.io") }.split(['.', '-']);
    words.next().map(str::to_owned).into_iter().chain(words.map(capitalized)).collect()
}

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

impl Section {
    fn page(path: String, tag: String, id: String, result: &'static MessageType) -> Self {
        Self { path, tag, index: (id, result), id_infix: String::new(), resources: Vec::new() }
    }

    fn of(version: GroupVersion, group_tag: &str) -> Self {
        let id_infix = capitalized(group_tag) + &capitalized(version.version);
        Self {
            path: version.path(),
            tag: format!("{group_tag}_{}", version.version),
            index: (format!("{id_infix}APIResources"), APIResourceList::TYPE),
            id_infix,
            resources: version.resources,
        }
    }

    pub fn routes(&self) -> impl Iterator<Item = Route> {
        let (id, result) = &self.index;
        let get = Operation::get(format!("get{id}"), "Describes what the server has at this path.", result);
        let index = Route { path: format!("/{}/", self.path), parameters: Vec::new(), operations: vec![get] };
        let resources = self.resources.iter().flat_map(|resource| Routes { section: self, resource }.all());
        [index].into_iter().chain(resources.filter(|route| !route.operations.is_empty()))
    }
}

/// How much of a path's namespace and name is given.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    AllNamespaces,
    Collection,
    Object,
}

/// The routes of one resource.
struct Routes<'a> {
    section: &'a Section,
    resource: &'static Resource,
}

impl Routes<'_> {
    fn all(&self) -> Vec<Route> {
        use Action::*;
        let mut routes = vec![
            self.resource_route(Scope::Collection, &[List, Create, DeleteCollection]),
            self.resource_route(Scope::Object, &[Get, Update, Delete, Patch]),
            self.resource_route(Scope::Collection, &[WatchList]),
            self.resource_route(Scope::Object, &[Watch]),
        ];
        if self.resource.namespaced {
            routes.extend([List, WatchList].map(|action| self.resource_route(Scope::AllNamespaces, &[action])));
        }
        for subresource in self.resource.subresources {
            if subresource.kind.ends_with("Options") {
                routes.extend(self.connect_routes(subresource));
            } else {
                routes.push(self.subresource_route(subresource));
            }
        }
        routes
    }

    fn resource_route(&self, scope: Scope, actions: &[Action]) -> Route {
        let watch = if matches!(actions, [Action::Watch | Action::WatchList]) { "/watch" } else { "" };
        // The deprecated paths of watches are published only for the kinds that always had them.
        let is_published = watch.is_empty() || !self.resource.message.is_custom();
        let allowed = actions.iter().filter(|action| is_published && self.resource.allows(action.names().verb));
        let mut route = self.route(watch, scope, allowed.map(|&action| self.operation(action, scope)).collect());
        route.parameters.push(PRETTY);
        route
    }

    fn subresource_route(&self, subresource: &Subresource) -> Route {
        let actions = [Action::Get, Action::Update, Action::Create, Action::Patch].into_iter();
        let allowed = actions.filter(|action| subresource.verbs.contains(&action.names().verb));
        let mut operations: Vec<_> = allowed.map(|action| self.subresource_operation(action, subresource)).collect();
        for read in operations.iter_mut().filter(|_| subresource.name == "log") {
            (read.parameters, read.result, read.produces) =
                (parameters::query(PodLogOptions::TYPE), None, &["text/plain"]);
        }
        let mut route = self.route("", Scope::Object, operations);
        route.path += &format!("/{}", subresource.name);
        route.parameters.push(PRETTY);
        route
    }

    /// A proxy passes on every method, and also has a route with a path of the target's after its own.
    fn connect_routes(&self, subresource: &Subresource) -> Vec<Route> {
        let route = |methods: &[&'static str], id_suffix: &str| {
            let operation = |&method: &&'static str| {
                let noun = capitalized(subresource.name) + id_suffix;
                let id = self.id(Action::Connect, &capitalized(method), Scope::Object, &noun);
                let parameters = parameters::query(subresource.message);
                Operation {
                    method,
                    id,
                    parameters,
                    result: None,
                    ..self.subresource_operation(Action::Connect, subresource)
                }
            };
            let mut route = self.route("", Scope::Object, methods.iter().map(operation).collect());
            route.path += &format!("/{}", subresource.name);
            route
        };
        if subresource.name != "proxy" {
            return vec![route(&["get", "post"], "")];
        }
        let methods = ["get", "put", "post", "delete", "options", "head", "patch"];
        let mut with_path = route(&methods, "WithPath");
        with_path.path += "/{path}";
        with_path.parameters.push(SUBPATH);
        vec![route(&methods, ""), with_path]
    }

    fn route(&self, prefix: &str, scope: Scope, operations: Vec<Operation>) -> Route {
        let (in_namespace, named) = (self.in_namespace(scope), scope == Scope::Object);
        let namespace = if in_namespace { "/namespaces/{namespace}" } else { "" };
        let name = if named { "/{name}" } else { "" };
        let path = format!("/{}{prefix}{namespace}/{}{name}", self.section.path, self.resource.name);
        let parameters = named.then_some(NAME).into_iter().chain(in_namespace.then_some(NAMESPACE)).collect();
        Route { path, parameters, operations }
    }

    fn in_namespace(&self, scope: Scope) -> bool {
        self.resource.namespaced && scope != Scope::AllNamespaces
    }

    fn operation(&self, action: Action, scope: Scope) -> Operation {
        let Resource { group, version, kind, message, list, .. } = *self.resource;
        let before = if action == Action::DeleteCollection { "Collection" } else { "" };
        let after = if action == Action::WatchList { "List" } else { "" };
        let result = match action {
            Action::List => list,
            Action::Watch | Action::WatchList => Some(WatchEvent::TYPE),
            Action::Delete if DELETE_RETURNS_OBJECT.contains(&kind) && !message.is_custom() => Some(message),
            Action::Delete | Action::DeleteCollection => Some(Status::TYPE),
            _ => Some(message),
        };
        Operation {
            method: action.names().method,
            id: self.id(action, before, scope, after),
            description: action.describe(kind),
            action: Some((action, GroupVersionKind { group, version, kind })),
            parameters: action.parameters(),
            body: action.body(message, message),
            codes: action.codes(),
            result,
            produces: action.produces(message),
        }
    }

    fn subresource_operation(&self, action: Action, subresource: &Subresource) -> Operation {
        let (group, version) = body_version(self.resource, subresource);
        Operation {
            id: self.id(action, "", Scope::Object, &capitalized(subresource.name)),
            description: action.describe(&format!("{}'s {}", self.resource.kind, subresource.name)),
            action: Some((action, GroupVersionKind { group, version, kind: subresource.kind })),
            body: action.body(self.resource.message, subresource.message),
            result: Some(subresource.message),
            ..self.operation(action, Scope::Object)
        }
    }

    /// Generated clients name their methods after these, such as `readAppsV1NamespacedDeploymentScale`.
    fn id(&self, action: Action, before: &str, scope: Scope, after: &str) -> String {
        let namespaced = if self.in_namespace(scope) { "Namespaced" } else { "" };
        let everywhere = if scope == Scope::AllNamespaces { "ForAllNamespaces" } else { "" };
        [action.names().id, &self.section.id_infix, before, namespaced, self.resource.kind, after, everywhere].concat()
    }
}
