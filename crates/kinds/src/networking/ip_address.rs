//! IPAddress, whose name is the address that it reserves.

use coracle_api::Time;
use coracle_api::networking::{IPAddress, ParentReference};

use crate::check::Checker;
use crate::rules::metadata::NameRule;
use crate::rules::names::{dns_subdomain, path_segment};
use crate::rules::net::canonical_ip;
use crate::strategy::{Profile, Strategy};
use crate::table::{Column, NAME, NONE, Row, row};

impl Strategy for IPAddress {
    const PROFILE: Profile =
        Profile { names: NameRule::PathSegment, columns: &[NAME, Column::text("ParentRef")], ..Profile::USUAL };

    fn validate(&self, at: &Checker) {
        at.field("metadata.name").optional(&self.metadata.name, canonical_ip);
        at.field("metadata.generateName").optional(&self.metadata.generate_name, canonical_ip);
        let at = at.field("spec.parentRef");
        at.present(&self.spec.parent_ref);
        at.nested(&self.spec.parent_ref, |parent, at| {
            at.field("group").optional(&parent.group, dns_subdomain);
            at.field("resource").required(&parent.resource, path_segment);
            at.field("namespace").optional(&parent.namespace, path_segment);
            at.field("name").required(&parent.name, path_segment);
        });
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        at.field("spec.parentRef").immutable(&self.spec.parent_ref, &old.spec.parent_ref);
        self.validate(at);
    }

    fn row(&self, _now: Time) -> Row {
        row![self.metadata.name, self.spec.parent_ref.as_deref().map_or(NONE.into(), parent_cell)]
    }
}

fn parent_cell(ParentReference { group, resource, namespace, name }: &ParentReference) -> String {
    let resource = if group.is_empty() { resource.clone() } else { format!("{resource}.{group}") }.to_lowercase();
    if namespace.is_empty() { format!("{resource}/{name}") } else { format!("{resource}/{namespace}/{name}") }
}
