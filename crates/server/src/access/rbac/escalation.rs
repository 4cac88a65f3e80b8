//! Nobody grants what they do not hold, unless they have been given the verb `escalate` or `bind` for the role.

use coracle_api::{
    AnyKind, ApiError, Kind,
    rbac::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef},
};

use super::{Holdings, is_local, resource_of, rules::Permission};
use crate::{
    access::{Attributes, defaults},
    pipeline::Call,
};

/// A few short lists in one rule multiply to any number of permissions, and each must be looked for.
const MAX_COMPARED: usize = 100_000;
/// Each is looked for among the entries of all rules that the user holds, who may have written those too.
const MAX_COMPARISONS: usize = 200_000_000;
const MAX_LISTED: usize = 20;

impl Call<'_> {
    /// Checks a new or changed role or binding, and lets any other object pass.
    pub async fn prevent_escalation(&self, new: &dyn AnyKind, old: Option<&dyn AnyKind>) -> Result<(), ApiError> {
        if self.resource().group != Role::RESOURCE.group || old.is_some_and(|old| is_only_collected(new, old)) {
            return Ok(());
        }
        let bound = (new.downcast_ref::<RoleBinding>().map(|binding| &binding.role_ref))
            .or_else(|| Some(&new.downcast_ref::<ClusterRoleBinding>()?.role_ref));
        let waiver = match bound {
            Some(role) => Attributes::on("bind", resource_of(role), self.namespace, &role.name),
            None => Attributes::on("escalate", self.resource(), self.namespace, self.name),
        };
        if Box::pin(self.pipeline.decide(&self.caller.user, &waiver)).await.allows() {
            return Ok(());
        }
        let refuse = |cause| ApiError::forbidden(self.resource(), &new.metadata().name, cause);
        if let Some(role) = bound {
            return self.check_held(&self.rules_of(role)?).map_err(refuse);
        }
        let rules = (new.downcast_ref::<Role>().map(|role| &role.rules))
            .or_else(|| Some(&new.downcast_ref::<ClusterRole>()?.rules));
        self.check_held(rules.map_or(&[], Vec::as_slice)).map_err(refuse)?;
        // Such a role can come to hold the rules of any other.
        if (is_aggregated(new) || old.is_some_and(is_aggregated))
            && self.check_held(defaults::rules_of("cluster-admin")).is_err()
        {
            return Err(refuse("must have cluster-admin privileges to use the aggregationRule".into()));
        }
        Ok(())
    }

    fn rules_of(&self, role: &RoleRef) -> Result<Vec<PolicyRule>, ApiError> {
        let catalog = &self.pipeline.catalog;
        let rules = if is_local(role) {
            catalog.get::<Role>(self.namespace, &role.name)?.map(|role| role.rules)
        } else {
            catalog.get::<ClusterRole>("", &role.name)?.map(|role| role.rules)
        };
        rules.ok_or_else(|| ApiError::not_found(resource_of(role), &role.name))
    }

    fn check_held(&self, granted: &[PolicyRule]) -> Result<(), String> {
        let permissions = || granted.iter().flat_map(Permission::all_of);
        let count = permissions().take(MAX_COMPARED + 1).count();
        if count > MAX_COMPARED {
            return Err(format!("granting more than {MAX_COMPARED} permissions at once takes escalate or bind"));
        }
        let user = &self.caller.user;
        let Holdings { rules, missing } = self.pipeline.access.rbac.holdings(user, self.namespace);
        if count * rules.iter().map(entries).sum::<usize>() > MAX_COMPARISONS {
            return Err(format!("granting {count} permissions while holding so many takes escalate or bind"));
        }
        let lacking = permissions().filter(|permission| !rules.iter().any(|rule| permission.is_granted_by(rule)));
        let mut lines = Vec::from_iter(lacking.take(MAX_LISTED).map(|permission| permission.to_string()));
        if lines.is_empty() {
            return Ok(());
        }
        lines.extend(missing);
        let groups = Vec::from_iter(user.groups.iter().map(|group| format!("{group:?}"))).join(" ");
        let (name, lines) = (&user.username, lines.join("\n"));
        Err(format!(
            "user {name:?} (groups=[{groups}]) is attempting to grant RBAC permissions not currently held:\n{lines}"
        ))
    }
}

fn entries(PolicyRule { verbs, api_groups, resources, resource_names, non_resource_urls }: &PolicyRule) -> usize {
    [verbs, api_groups, resources, resource_names, non_resource_urls].iter().map(|list| list.len()).sum()
}

fn is_aggregated(role: &dyn AnyKind) -> bool {
    let rule = role.downcast_ref::<ClusterRole>().and_then(|role| role.aggregation_rule.as_ref());
    rule.is_some_and(|rule| !rule.cluster_role_selectors.is_empty())
}

/// Whether only what the garbage collector writes has changed. It holds few of the rights that such objects grant.
fn is_only_collected(new: &dyn AnyKind, old: &dyn AnyKind) -> bool {
    let (mut undone, before) = (new.boxed_clone(), old.metadata());
    let meta = undone.metadata_mut();
    meta.owner_references.clone_from(&before.owner_references);
    meta.finalizers.clone_from(&before.finalizers);
    meta.managed_fields.clone_from(&before.managed_fields);
    meta.resource_version.clone_from(&before.resource_version);
    undone.encode() == old.encode()
}
