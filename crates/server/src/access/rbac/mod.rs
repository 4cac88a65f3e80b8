//! Role-based access control.

mod escalation;
mod index;
pub mod rules;

use std::ops::ControlFlow;

use coracle_api::{
    Kind,
    authentication::UserInfo,
    rbac::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef},
    table::Resource,
};

use self::index::{Bindings, Grant, Roles};
use super::{Attributes, Decision, derived::Derived};
use crate::catalog::Catalog;

pub struct Rbac {
    cluster_bindings: Derived<Bindings<ClusterRoleBinding>>,
    bindings: Derived<Bindings<RoleBinding>>,
    cluster_roles: Derived<Roles<ClusterRole>>,
    roles: Derived<Roles<Role>>,
}

/// All that a user may do in one namespace.
#[derive(Default)]
pub struct Holdings {
    pub rules: Vec<PolicyRule>,
    /// A complaint for each role that is bound but does not exist.
    pub missing: Vec<String>,
}

impl Rbac {
    pub fn new(catalog: &Catalog) -> Self {
        let collection = |resource| catalog.of(resource).collection.clone();
        Self {
            cluster_bindings: Derived::new(collection(ClusterRoleBinding::RESOURCE)),
            bindings: Derived::new(collection(RoleBinding::RESOURCE)),
            cluster_roles: Derived::new(collection(ClusterRole::RESOURCE)),
            roles: Derived::new(collection(Role::RESOURCE)),
        }
    }

    pub fn decide(&self, user: &UserInfo, wanted: &Attributes) -> Decision {
        let mut missing = Vec::new();
        let allowed = self.visit(user, wanted.namespace, &mut |grant, rules| {
            match rules {
                Some(rules) if rules.iter().any(|rule| rules::allows(rule, wanted)) => {
                    return ControlFlow::Break(Decision::allow(grant.reason.clone()));
                }
                Some(_) => {}
                None => missing.push(not_found(&grant.role)),
            }
            ControlFlow::Continue(())
        });
        match allowed {
            ControlFlow::Break(decision) => decision,
            ControlFlow::Continue(()) if missing.is_empty() => Decision::default(),
            ControlFlow::Continue(()) => Decision::pass(format!("RBAC: {}", missing.join(", "))),
        }
    }

    pub fn holdings(&self, user: &UserInfo, namespace: &str) -> Holdings {
        let mut held = Holdings::default();
        _ = self.visit(user, namespace, &mut |grant, rules| {
            match rules {
                Some(rules) => held.rules.extend_from_slice(rules),
                None => held.missing.push(not_found(&grant.role)),
            }
            ControlFlow::Continue(())
        });
        held
    }

    /// Shows each of the user's grants with its role's rules. Bindings are always locked before roles.
    fn visit(&self, user: &UserInfo, namespace: &str, see: &mut Visitor) -> ControlFlow<Decision> {
        let mut resolve = |grant: &Grant| {
            if is_local(&grant.role) {
                see(grant, self.roles.read().rules(namespace, &grant.role.name))
            } else {
                see(grant, self.cluster_roles.read().rules("", &grant.role.name))
            }
        };
        self.cluster_bindings.read().of(user, "").try_for_each(&mut resolve)?;
        self.bindings.read().of(user, namespace).try_for_each(resolve)
    }
}

type Visitor<'a> = dyn FnMut(&Grant, Option<&[PolicyRule]>) -> ControlFlow<Decision> + 'a;

fn is_local(role: &RoleRef) -> bool {
    role.kind == Role::RESOURCE.kind
}

fn resource_of(role: &RoleRef) -> &'static Resource {
    if is_local(role) { Role::RESOURCE } else { ClusterRole::RESOURCE }
}

fn not_found(role: &RoleRef) -> String {
    format!("{}.{} {:?} not found", role.kind.to_lowercase(), resource_of(role).group, role.name)
}
