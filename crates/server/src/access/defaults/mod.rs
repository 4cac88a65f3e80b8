//! The roles and bindings that every cluster has.
//!
//! A start adds whatever they lack and takes nothing away, so what an administrator has added stays. One that is
//! annotated `rbac.authorization.kubernetes.io/autoupdate: "false"` is left as it is.

mod table;

use std::sync::LazyLock;

use coracle_api::{
    AnyKind, ApiError, Kind,
    meta::{DeleteOptions, LabelSelector, ObjectMeta},
    rbac::{AggregationRule, ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject},
    request::{Action, Body, Target},
};
use futures_util::future::{BoxFuture, join_all};

#[cfg(test)]
pub use self::table::parse_rule;
use self::table::{Entry, GROUP};
use super::rbac::rules::covers;
use crate::pipeline::{Pipeline, own_options};

const UPSTREAM: &str = include_str!("upstream.roles");
const OWN: &str = include_str!("own.roles");
const AUTOUPDATE: &str = "rbac.authorization.kubernetes.io/autoupdate";

/// The rules with which `system:node` or `cluster-admin` start, whatever has become of the stored roles.
pub fn rules_of(name: &str) -> &'static [PolicyRule] {
    static FIXED: LazyLock<Vec<Entry>> = LazyLock::new(|| {
        table::parse(UPSTREAM).into_iter().filter(|it| ["system:node", "cluster-admin"].contains(&&*it.name)).collect()
    });
    FIXED.iter().find(|entry| entry.name == name).map_or(&[], |entry| &entry.rules)
}

/// All writes are under way together, so that they share a few commits. A failure does not keep the others from being
/// made.
pub async fn reconcile(pipeline: &Pipeline) -> Result<(), ApiError> {
    let own = if pipeline.config.runs_alone() { "" } else { OWN };
    let entries = [UPSTREAM, own].into_iter().flat_map(table::parse);
    join_all(entries.flat_map(|entry| writes(pipeline, entry))).await.into_iter().collect()
}

fn writes(pipeline: &Pipeline, entry: Entry) -> impl Iterator<Item = BoxFuture<'_, Result<(), ApiError>>> {
    let Entry { namespace, name, rules, binding, joins, is_aggregated } = entry;
    let binding = binding.map(|(binding, subjects)| {
        let kind = if namespace.is_empty() { ClusterRole::RESOURCE.kind } else { Role::RESOURCE.kind };
        let role_ref = RoleRef { api_group: GROUP.into(), kind: kind.into(), name: name.clone() };
        match (namespace, metadata(namespace, binding)) {
            ("", metadata) => ensure(pipeline, ClusterRoleBinding { metadata, subjects, role_ref }),
            (_, metadata) => ensure(pipeline, RoleBinding { metadata, subjects, role_ref }),
        }
    });
    let mark = |role: &str| (format!("{GROUP}/aggregate-to-{role}"), "true".to_owned());
    let aggregation_rule = is_aggregated.then(|| {
        let selector = LabelSelector { match_labels: [mark(&name)].into(), ..LabelSelector::default() };
        AggregationRule { cluster_role_selectors: vec![selector] }.into()
    });
    let mut metadata = metadata(namespace, name);
    metadata.labels.extend(joins.map(mark));
    let role = match namespace {
        "" => ensure(pipeline, ClusterRole { metadata, rules, aggregation_rule }),
        _ => ensure(pipeline, Role { metadata, rules }),
    };
    [role].into_iter().chain(binding)
}

fn metadata(namespace: &str, name: String) -> ObjectMeta {
    ObjectMeta {
        namespace: namespace.into(),
        name,
        labels: [("kubernetes.io/bootstrapping".into(), "rbac-defaults".into())].into(),
        annotations: [(AUTOUPDATE.into(), "true".into())].into(),
        ..ObjectMeta::default()
    }
}

trait Standard: Kind {
    /// Adds what `wanted` has. Returns false if that cannot be done by an update.
    fn absorb(&mut self, wanted: &Self) -> bool;
}

fn ensure<K: Standard>(pipeline: &Pipeline, wanted: K) -> BoxFuture<'_, Result<(), ApiError>> {
    Box::pin(async move {
        let ObjectMeta { namespace, name, labels, annotations, .. } = wanted.metadata();
        let (named, all) = (Target::new(K::RESOURCE, namespace, name), Target::new(K::RESOURCE, namespace, ""));
        if let Some(stored) = pipeline.catalog.get::<K>(namespace, name)? {
            if stored.metadata().annotations.get(AUTOUPDATE).is_some_and(|value| value == "false") {
                return Ok(());
            }
            let mut mended = stored.clone();
            let meta = mended.metadata_mut();
            for (held, needed) in [(&mut meta.labels, labels), (&mut meta.annotations, annotations)] {
                *held = needed.clone().into_iter().chain(std::mem::take(held)).collect();
            }
            match mended.absorb(&wanted) {
                true if mended == stored => return Ok(()),
                true => return pipeline.act(named, Action::Update(typed(mended), own_options())).await.map(drop),
                false => drop(pipeline.act(named, Action::Delete(DeleteOptions::default())).await?),
            }
        }
        pipeline.act(all, Action::Create(typed(wanted), own_options())).await.map(drop)
    })
}

fn typed(object: impl AnyKind) -> Body {
    Body::Typed(Box::new(object))
}

fn add_rules(held: &mut Vec<PolicyRule>, wanted: &[PolicyRule]) -> bool {
    let lacking = Vec::from_iter(wanted.iter().filter(|rule| !covers(held, rule)).cloned());
    held.extend(lacking);
    true
}

fn add_missing<T: Clone + PartialEq>(held: &mut Vec<T>, wanted: &[T]) {
    let lacking = Vec::from_iter(wanted.iter().filter(|item| !held.contains(item)).cloned());
    held.extend(lacking);
}

/// A binding's role cannot be changed.
fn add_subjects(held: (&RoleRef, &mut Vec<Subject>), wanted: (&RoleRef, &[Subject])) -> bool {
    add_missing(held.1, wanted.1);
    held.0 == wanted.0
}

impl Standard for Role {
    fn absorb(&mut self, wanted: &Self) -> bool {
        add_rules(&mut self.rules, &wanted.rules)
    }
}

impl Standard for ClusterRole {
    fn absorb(&mut self, wanted: &Self) -> bool {
        match &wanted.aggregation_rule {
            Some(rule) => {
                let selectors = &mut self.aggregation_rule.get_or_insert_default().cluster_role_selectors;
                add_missing(selectors, &rule.cluster_role_selectors);
            }
            // The controller would replace the rules again.
            None => self.aggregation_rule = None,
        }
        add_rules(&mut self.rules, &wanted.rules)
    }
}

impl Standard for RoleBinding {
    fn absorb(&mut self, wanted: &Self) -> bool {
        add_subjects((&self.role_ref, &mut self.subjects), (&wanted.role_ref, &wanted.subjects))
    }
}

impl Standard for ClusterRoleBinding {
    fn absorb(&mut self, wanted: &Self) -> bool {
        add_subjects((&self.role_ref, &mut self.subjects), (&wanted.role_ref, &wanted.subjects))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Scratch;

    #[tokio::test]
    async fn a_restart_writes_nothing() {
        let scratch = Scratch::new();
        let server = scratch.open().await;
        let revision = server.pipeline.store.revision();
        reconcile(&server.pipeline).await.unwrap();
        assert_eq!(server.pipeline.store.revision(), revision);
        assert_eq!(server.pipeline.catalog.list::<ClusterRole>("").unwrap().len(), 68);
    }

    #[tokio::test]
    async fn a_start_restores_what_was_taken_and_keeps_what_was_added_or_protected() {
        let scratch = Scratch::new();
        let server = scratch.open().await;
        let client = Scratch::client(&server);
        let (roles, bindings) = (client.api::<ClusterRole>(""), client.api::<ClusterRoleBinding>(""));
        let (discovery, extra) = (roles.get("system:discovery").await.unwrap().rules, parse_rule("get: /extra"));
        roles.modify("system:discovery", |role| role.rules = vec![extra.clone()]).await.unwrap();
        roles.delete("view", DeleteOptions::default()).await.unwrap();
        let protect = |binding: &mut ClusterRoleBinding| {
            binding.subjects.clear();
            binding.metadata.annotations.insert(AUTOUPDATE.into(), "false".into());
        };
        bindings.modify("system:public-info-viewer", protect).await.unwrap();
        bindings.modify("system:discovery", |binding| binding.subjects[0].name = "team".into()).await.unwrap();
        let mut diverted = bindings.get("system:basic-user").await.unwrap();
        bindings.delete("system:basic-user", DeleteOptions::default()).await.unwrap();
        (diverted.role_ref.name, diverted.metadata.resource_version) = ("view".into(), String::new());
        bindings.create(&diverted).await.unwrap();

        reconcile(&server.pipeline).await.unwrap();
        assert_eq!(roles.get("system:discovery").await.unwrap().rules, [vec![extra], discovery].concat());
        assert!(roles.get("view").await.unwrap().aggregation_rule.is_some());
        let subjects =
            async |name| Vec::from_iter(bindings.get(name).await.unwrap().subjects.into_iter().map(|it| it.name));
        assert_eq!(subjects("system:public-info-viewer").await, [""; 0]);
        assert_eq!(subjects("system:discovery").await, ["team", "system:authenticated"]);
        assert_eq!(bindings.get("system:basic-user").await.unwrap().role_ref.name, "system:basic-user");
    }
}
