//! RoleBinding and ClusterRoleBinding.

use coracle_api::Time;
use coracle_api::meta::ObjectMeta;
use coracle_api::rbac::{ClusterRoleBinding, RoleBinding, RoleRef, Subject};

use super::{PROFILE, Scope};
use crate::check::{Checker, Omitted};
use crate::core::pod_spec::fill;
use crate::rules::names::{dns_subdomain, path_segment};
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

const GROUP: &str = "rbac.authorization.k8s.io";
const COLUMNS: &[Column] = &[
    NAME,
    Column::text("Role"),
    AGE,
    Column::text("Users").wide(),
    Column::text("Groups").wide(),
    Column::text("ServiceAccounts").wide(),
];

macro_rules! binding {
    ($kind:ty, $scope:expr) => {
        impl Strategy for $kind {
            const PROFILE: Profile = Profile { columns: COLUMNS, ..PROFILE };

            fn set_defaults(&mut self) {
                default_groups(&mut self.role_ref, &mut self.subjects);
            }

            fn validate(&self, at: &Checker) {
                check_role(&self.role_ref, $scope, &at.field("roleRef"));
                at.field("subjects").each(&self.subjects, |subject, at| check_subject(subject, $scope, at));
            }

            fn validate_update(&self, old: &Self, at: &Checker) {
                self.validate(at);
                if self.role_ref != old.role_ref {
                    at.field("roleRef").invalid(Omitted, "cannot change roleRef");
                }
            }

            fn row(&self, now: Time) -> Row {
                binding_row(&self.metadata, &self.role_ref, &self.subjects, now)
            }
        }
    };
}

binding!(RoleBinding, Scope::Namespace);
binding!(ClusterRoleBinding, Scope::Cluster);

fn default_groups(role: &mut RoleRef, subjects: &mut [Subject]) {
    fill(&mut role.api_group, GROUP);
    for subject in subjects.iter_mut().filter(|subject| matches!(&*subject.kind, "User" | "Group")) {
        fill(&mut subject.api_group, GROUP);
    }
}

fn check_role(role: &RoleRef, scope: Scope, at: &Checker) {
    let kinds: &[&str] = if scope == Scope::Cluster { &["ClusterRole"] } else { &["Role", "ClusterRole"] };
    at.field("apiGroup").one_of(&role.api_group, &[GROUP]);
    at.field("kind").one_of(&role.kind, kinds);
    at.field("name").required(&role.name, path_segment);
}

fn check_subject(subject: &Subject, scope: Scope, at: &Checker) {
    at.field("name").present(&subject.name);
    if subject.kind == "ServiceAccount" {
        at.field("name").optional(&subject.name, dns_subdomain);
        at.field("apiGroup").one_of(&subject.api_group, &[""]);
        if scope == Scope::Cluster {
            at.field("namespace").present(&subject.namespace);
        }
    } else if at.field("kind").one_of(&subject.kind, &["ServiceAccount", "User", "Group"]) {
        at.field("apiGroup").one_of(&subject.api_group, &[GROUP]);
    }
}

fn binding_row(meta: &ObjectMeta, role: &RoleRef, subjects: &[Subject], now: Time) -> Row {
    let list = |kind: &str, spell: fn(&Subject) -> String| {
        subjects.iter().filter(|subject| subject.kind == kind).map(spell).collect::<Vec<_>>().join(", ")
    };
    row![
        meta.name,
        format!("{}/{}", role.kind, role.name),
        age(meta, now),
        list("User", |user| user.name.clone()),
        list("Group", |group| group.name.clone()),
        list("ServiceAccount", |account| format!("{}/{}", account.namespace, account.name)),
    ]
}
