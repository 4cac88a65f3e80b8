//! Node.

use std::collections::BTreeSet;

use coracle_api::core::{Node, NodeSpec, Taint};
use coracle_api::{Time, json};
use serde_json::Value;

use crate::check::{Checker, Omitted, Reason};
use crate::rules::labels::Labels;
use crate::rules::names::{label_value, qualified_name};
use crate::rules::net::{lenient_cidr, parse_cidr, warn_of_cidr_spelling};
use crate::rules::numbers::positive;
use crate::rules::resources::{amount_of, round_to_millis};
use crate::strategy::{Profile, Selectable, Strategy};
use crate::table::{AGE, Column, NAME, NONE, Row, age, joined, or_none, row};

const TAINTS: &str = "scheduler.alpha.kubernetes.io/taints";
const AVOID_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";

impl Strategy for Node {
    const PROFILE: Profile = Profile {
        selectable: &[Selectable::at("spec.unschedulable")],
        columns: &[
            NAME,
            Column::text("Status"),
            Column::text("Roles"),
            AGE,
            Column::text("Version"),
            Column::text("Internal-IP").wide(),
            Column::text("External-IP").wide(),
            Column::text("OS-Image").wide(),
            Column::text("Kernel-Version").wide(),
            Column::text("Container-Runtime").wide(),
        ],
        ..Profile::USUAL
    };

    fn set_defaults(&mut self) {
        let (spec, status) = (&mut self.spec, &mut self.status);
        // Where the two disagree, the client knew only the older field.
        if !spec.pod_cidr.is_empty() && spec.pod_cidrs.first() != Some(&spec.pod_cidr) {
            spec.pod_cidrs = vec![spec.pod_cidr.clone()];
        }
        spec.pod_cidr = spec.pod_cidrs.first().cloned().unwrap_or_default();
        if status.allocatable.is_empty() {
            status.allocatable.clone_from(&status.capacity);
        }
        round_to_millis(&mut status.capacity);
        round_to_millis(&mut status.allocatable);
    }

    /// A node registers together with its status.
    fn reset_status(&mut self, old: Option<&Self>) {
        if let Some(old) = old {
            self.status.clone_from(&old.status);
        }
    }

    fn reset_spec(&mut self, old: &Self) {
        self.spec.clone_from(&old.spec);
    }

    /// The fields of dynamic kubelet configuration.
    fn drop_disabled(&mut self) {
        self.spec.config_source = None;
        self.status.config = None;
    }

    fn validate(&self, at: &Checker) {
        check_annotations_and_amounts(self, at);
        // Upstream's causes put these two under `metadata`.
        check_taints(&self.spec.taints, &at.field("metadata.taints"));
        let swap = self.status.node_info.swap.as_ref().and_then(|swap| swap.capacity);
        at.field("metadata.nodeSwapStatus.capacity").check(swap, positive);
        check_pod_ranges(&self.spec.pod_cidrs, &at.field("spec.podCIDRs"));
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        self.validate(at);
        check_addresses(self, at);
        check_change(&self.spec, &old.spec, &at.field("spec"));
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        check_annotations_and_amounts(self, at);
        check_addresses(self, at);
    }

    fn warn(&self, _old: Option<&Self>, at: &Checker) {
        if !self.spec.external_id.is_empty() {
            at.field("spec.externalID").warn("deprecated, and nothing reads it");
        }
        at.field("spec.podCIDRs").each(&self.spec.pod_cidrs, |range, at| warn_of_cidr_spelling(range, at));
    }

    fn row(&self, now: Time) -> Row {
        let info = &self.status.node_info;
        let or_unknown = |text: &str| if text.is_empty() { "<unknown>" } else { text }.to_owned();
        let address = |kind| self.status.addresses.iter().find(|it| it.r#type == kind).map_or(NONE, |it| &it.address);
        row![
            self.metadata.name,
            status_cell(self),
            or_none(&joined(roles(&self.metadata.labels))),
            age(&self.metadata, now),
            info.kubelet_version,
            address("InternalIP"),
            address("ExternalIP"),
            or_unknown(&info.os_image),
            or_unknown(&info.kernel_version),
            or_unknown(&info.container_runtime_version),
        ]
    }
}

fn check_annotations_and_amounts(node: &Node, at: &Checker) {
    let annotation = |key| node.metadata.annotations.get(key).filter(|text| !text.is_empty());
    if let Some(text) = annotation(TAINTS) {
        check_taints_annotation(text, &at.field("metadata.annotations"));
    }
    if let Some(text) = annotation(AVOID_PODS) {
        check_avoided_pods(text, &at.field("metadata.annotations"));
    }
    for (field, list) in [("status.capacity", &node.status.capacity), ("status.allocatable", &node.status.allocatable)]
    {
        for (name, amount) in list {
            at.field(field).field(name).check(amount, amount_of(name));
        }
    }
}

fn check_taints(taints: &[Taint], at: &Checker) {
    let mut seen = BTreeSet::new();
    at.each(taints, |taint, at| {
        at.field("key").check(&taint.key, qualified_name);
        at.field("value").check(&taint.value, label_value);
        at.field("effect").required_one_of(&taint.effect, super::pod_spec::TAINT_EFFECTS);
        if !seen.insert((&taint.key, &taint.effect)) {
            at.report(Reason::Duplicate, &taint.key, &"taints must be unique by key and effect pair");
        }
    });
}

fn check_taints_annotation(text: &str, at: &Checker) {
    let parse = || -> Option<Vec<Taint>> {
        let items: Option<Vec<Value>> = serde_json::from_str(text).ok()?;
        items.iter().flatten().map(|item| json::from_value(item).ok()).collect()
    };
    match parse() {
        Some(taints) => check_taints(&taints, &at.field(TAINTS)),
        None => at.invalid(TAINTS, "must be a JSON list of taints"),
    }
}

fn check_avoided_pods(text: &str, at: &Checker) {
    let Ok(tree @ (Value::Object(_) | Value::Null)) = serde_json::from_str(text) else {
        return at.field("AvoidPods").invalid(AVOID_PODS, "must be a JSON object");
    };
    at.field(AVOID_PODS).each(tree["preferAvoidPods"].as_array().into_iter().flatten(), |entry, at| {
        match &entry["podSignature"]["podController"] {
            Value::Null => at.field("PodSignature").missing(""),
            owner if owner["controller"] == true => {}
            _ => at.field("PodSignature.PodController.Controller").invalid(Omitted, "must point to a controller"),
        }
    });
}

fn check_pod_ranges(ranges: &[String], at: &Checker) {
    at.each(ranges, |range, at| {
        at.check(range, lenient_cidr);
    });
    if ranges.len() > 1 {
        let families: Option<BTreeSet<_>> = ranges.iter().map(|it| Some(parse_cidr(it)?.addr().is_ipv6())).collect();
        if families.is_none() {
            at.report(Reason::Internal, &Omitted, &"the families of invalid ranges cannot be compared");
        }
        if families.is_none_or(|families| families.len() < ranges.len()) {
            at.invalid(ranges, "may specify no more than one CIDR for each IP family");
        }
    }
}

fn check_addresses(node: &Node, at: &Checker) {
    let mut seen = BTreeSet::new();
    at.field("status.addresses").each(&node.status.addresses, |address, at| {
        if !seen.insert((&address.r#type, &address.address)) {
            at.duplicate(&address.address);
        }
    });
}

fn check_change(spec: &NodeSpec, old: &NodeSpec, at: &Checker) {
    let why = "may not change once set";
    at.field("podCIDRs").forbid_if(!old.pod_cidrs.is_empty() && spec.pod_cidrs != old.pod_cidrs, why);
    at.field("providerID").forbid_if(!old.provider_id.is_empty() && spec.provider_id != old.provider_id, why);
    at.field("externalID").forbid_if(spec.external_id != old.external_id, "may not be updated");
}

fn status_cell(node: &Node) -> String {
    let readiness = match node.status.conditions.iter().rfind(|condition| condition.r#type == "Ready") {
        Some(ready) if ready.status == "True" => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    joined([readiness].into_iter().chain(node.spec.unschedulable.then_some("SchedulingDisabled")))
}

fn roles(labels: &Labels) -> BTreeSet<&str> {
    let in_keys = labels.keys().filter_map(|key| key.strip_prefix("node-role.kubernetes.io/"));
    in_keys.chain(labels.get("kubernetes.io/role").map(String::as_str)).filter(|role| !role.is_empty()).collect()
}
