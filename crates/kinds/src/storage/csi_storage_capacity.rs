//! CSIStorageCapacity.

use coracle_api::storage::CSIStorageCapacity;

use crate::check::Checker;
use crate::rules::labels::check_selector;
use crate::rules::names::dns_subdomain;
use crate::rules::node_selector::warn_of_deprecated_label;
use crate::rules::resources::non_negative_amount;
use crate::strategy::{Profile, Strategy};

impl Strategy for CSIStorageCapacity {
    const PROFILE: Profile = Profile { unconditional_update: false, ..Profile::USUAL };

    fn validate(&self, at: &Checker) {
        at.field("nodeTopology").nested(&self.node_topology, check_selector);
        at.field("storageClassName").check(&self.storage_class_name, dns_subdomain);
        at.field("capacity").check(&self.capacity, non_negative_amount);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        at.field("nodeTopology").immutable(&self.node_topology, &old.node_topology);
        at.field("storageClassName").immutable(&self.storage_class_name, &old.storage_class_name);
        self.validate(at);
    }

    fn warn(&self, _old: Option<&Self>, at: &Checker) {
        at.field("nodeTopology").nested(&self.node_topology, |selector, at| {
            at.field("matchExpressions")
                .each(&selector.match_expressions, |each, at| warn_of_deprecated_label(&each.key, &at.field("key")));
            selector.match_labels.keys().for_each(|key| warn_of_deprecated_label(key, &at.field("matchLabels")));
        });
    }
}
