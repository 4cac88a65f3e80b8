//! StorageClass.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Time;
use coracle_api::core::TopologySelectorTerm;
use coracle_api::storage::StorageClass;

use super::parameters::{check_parameters, provisioner_name};
use crate::check::{Checker, Omitted};
use crate::rules::names::qualified_name;
use crate::rules::node_selector::warn_of_deprecated_label;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

const DEFAULT_MARKS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

impl Strategy for StorageClass {
    const PROFILE: Profile = Profile {
        delete_returns_object: true,
        columns: &[
            NAME,
            Column::text("Provisioner"),
            Column::text("ReclaimPolicy"),
            Column::text("VolumeBindingMode"),
            Column::text("AllowVolumeExpansion"),
            AGE,
        ],
        ..Profile::USUAL
    };

    fn set_defaults(&mut self) {
        self.reclaim_policy.get_or_insert_with(|| "Delete".into());
        self.volume_binding_mode.get_or_insert_with(|| "Immediate".into());
    }

    fn validate(&self, at: &Checker) {
        at.field("provisioner").required(&self.provisioner, provisioner_name);
        check_parameters(&self.parameters, &at.field("parameters"));
        let policy = self.reclaim_policy.as_deref().filter(|policy| !policy.is_empty());
        at.field("reclaimPolicy").one_of(policy, &["Delete", "Retain"]);
        at.field("volumeBindingMode").one_of(&self.volume_binding_mode, &["Immediate", "WaitForFirstConsumer"]);
        // Upstream counts an empty term as a repeat.
        let mut seen = BTreeSet::from([BTreeMap::new()]);
        at.field("allowedTopologies").each(&self.allowed_topologies, |term, at| {
            let at = at.field("matchLabelExpressions");
            if !seen.insert(check_term(term, &at)) {
                at.duplicate(Omitted);
            }
        });
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        let why = "may not be updated";
        at.field("provisioner").forbid_if(self.provisioner != old.provisioner, why);
        at.field("parameters").forbid_if(self.parameters != old.parameters, why);
        at.field("reclaimPolicy").forbid_if(self.reclaim_policy != old.reclaim_policy, why);
        at.field("volumeBindingMode").immutable(&self.volume_binding_mode, &old.volume_binding_mode);
        self.validate(at);
    }

    fn row(&self, now: Time) -> Row {
        let meta = &self.metadata;
        let is_default = DEFAULT_MARKS.iter().any(|mark| meta.annotations.get(*mark).is_some_and(|it| it == "true"));
        row![
            if is_default { format!("{} (default)", meta.name) } else { meta.name.clone() },
            self.provisioner,
            self.reclaim_policy,
            self.volume_binding_mode,
            self.allow_volume_expansion == Some(true),
            age(meta, now),
        ]
    }
}

/// Gives the term in a form in which order does not count.
fn check_term<'a>(term: &'a TopologySelectorTerm, at: &Checker) -> BTreeMap<&'a String, BTreeSet<&'a String>> {
    let mut allowed = BTreeMap::new();
    at.each(&term.match_label_expressions, |expression, at| {
        let mut values = BTreeSet::new();
        at.field("values").present(&expression.values);
        at.field("values").each(&expression.values, |value, at| {
            at.unique(&mut values, value);
        });
        at.field("key").check(&expression.key, qualified_name);
        warn_of_deprecated_label(&expression.key, &at.field("key"));
        if allowed.insert(&expression.key, values).is_some() {
            at.field("key").duplicate(&expression.key);
        }
    });
    allowed
}
