//! Roles by name, and bindings by subject.

use std::{collections::HashMap, marker::PhantomData, sync::Arc};

use coracle_api::{
    Kind, Object,
    authentication::UserInfo,
    rbac::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject},
};
use coracle_pki::Identity;

use crate::access::derived::Index;

/// These names have no limit of their own, and a binding's stand in the reason of each of its subjects.
const MAX_QUOTED_NAME: usize = 253;

/// By namespace, which is empty for the cluster's scope, and then by name. Looking up allocates nothing.
struct Scoped<T>(HashMap<String, HashMap<String, T>>);

impl<T> Default for Scoped<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Default> Scoped<T> {
    fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.0.get(namespace)?.get(name)
    }

    fn entry(&mut self, namespace: &str, name: &str) -> &mut T {
        self.0.entry(namespace.into()).or_default().entry(name.into()).or_default()
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        if let Some(names) = self.0.get_mut(namespace) {
            names.remove(name);
            if names.is_empty() {
                self.0.remove(namespace);
            }
        }
    }
}

pub trait AnyRole: Kind {
    fn into_rules(self) -> Vec<PolicyRule>;
}

impl AnyRole for Role {
    fn into_rules(self) -> Vec<PolicyRule> {
        self.rules
    }
}

impl AnyRole for ClusterRole {
    fn into_rules(self) -> Vec<PolicyRule> {
        self.rules
    }
}

#[derive(Default)]
pub struct Roles<K>(Scoped<Box<[PolicyRule]>>, PhantomData<K>);

impl<K> Roles<K> {
    pub fn rules(&self, namespace: &str, name: &str) -> Option<&[PolicyRule]> {
        self.0.get(namespace, name).map(|rules| &**rules)
    }
}

impl<K: AnyRole> Index for Roles<K> {
    fn insert(&mut self, role: &Object) {
        *self.0.entry(role.namespace(), role.name()) = role.decode().map(K::into_rules).unwrap_or_default().into();
    }

    fn remove(&mut self, role: &Object) {
        self.0.remove(role.namespace(), role.name());
    }
}

pub trait AnyBinding: Kind {
    fn into_parts(self) -> (RoleRef, Vec<Subject>);
}

impl AnyBinding for RoleBinding {
    fn into_parts(self) -> (RoleRef, Vec<Subject>) {
        (self.role_ref, self.subjects)
    }
}

impl AnyBinding for ClusterRoleBinding {
    fn into_parts(self) -> (RoleRef, Vec<Subject>) {
        (self.role_ref, self.subjects)
    }
}

/// One binding as it concerns one subject.
pub struct Grant {
    binding: Arc<str>,
    pub role: Arc<RoleRef>,
    /// What a decision that rests on it says.
    pub reason: Arc<str>,
}

#[derive(Default)]
pub struct Bindings<K> {
    users: Scoped<Vec<Grant>>,
    groups: Scoped<Vec<Grant>>,
    kind: PhantomData<K>,
}

impl<K> Bindings<K> {
    pub fn of<'a>(&'a self, user: &'a UserInfo, namespace: &'a str) -> impl Iterator<Item = &'a Grant> {
        let through_groups = user.groups.iter().filter_map(|group| self.groups.get(namespace, group));
        self.users.get(namespace, &user.username).into_iter().chain(through_groups).flatten()
    }

    /// Where a subject's grants are filed, and under which name.
    fn shelf(&mut self, subject: &Subject, namespace: &str) -> Option<(&mut Scoped<Vec<Grant>>, String)> {
        match &*subject.kind {
            "User" => Some((&mut self.users, subject.name.clone())),
            "Group" => Some((&mut self.groups, subject.name.clone())),
            "ServiceAccount" => {
                Some((&mut self.users, Identity::service_account(home(subject, namespace), &subject.name).user))
            }
            _ => None,
        }
    }
}

impl<K: AnyBinding> Index for Bindings<K> {
    fn insert(&mut self, binding: &Object) {
        let (role, subjects) = binding.decode().map(K::into_parts).unwrap_or_default();
        let (kind, namespace) = (K::RESOURCE.kind, binding.namespace());
        let within = |name: &str, namespace: &str| match namespace {
            "" => format!("{name:.MAX_QUOTED_NAME$}"),
            _ => format!("{name:.MAX_QUOTED_NAME$}/{namespace}"),
        };
        let (by, of) = (within(binding.name(), namespace), within(&role.name, ""));
        let (binding, role) = (Arc::<str>::from(binding.name()), Arc::new(role));
        for subject in subjects {
            let Some((shelf, name)) = self.shelf(&subject, namespace) else { continue };
            let home = if subject.kind == "ServiceAccount" { home(&subject, namespace) } else { "" };
            let to = within(&subject.name, home);
            let reason = format!("RBAC: allowed by {kind} {by:?} of {} {of:?} to {} {to:?}", role.kind, subject.kind);
            let grant = Grant { binding: binding.clone(), role: role.clone(), reason: reason.into() };
            let grants = shelf.entry(namespace, &name);
            // A subject that is listed again gains nothing.
            if grants.last().is_none_or(|last| !Arc::ptr_eq(&last.binding, &binding)) {
                grants.push(grant);
            }
        }
    }

    fn remove(&mut self, binding: &Object) {
        let ((_, subjects), namespace) = (binding.decode().map(K::into_parts).unwrap_or_default(), binding.namespace());
        let own = binding.name();
        for subject in subjects {
            let Some((shelf, name)) = self.shelf(&subject, namespace) else { continue };
            let grants = shelf.entry(namespace, &name);
            grants.retain(|grant| &*grant.binding != own);
            if grants.is_empty() {
                shelf.remove(namespace, &name);
            }
        }
    }
}

/// An account that names no namespace is in that of its binding.
fn home<'a>(account: &'a Subject, binding_namespace: &'a str) -> &'a str {
    if account.namespace.is_empty() { binding_namespace } else { &account.namespace }
}
