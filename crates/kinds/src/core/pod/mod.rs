//! Pod.

mod resize;
mod status;
mod table;
mod update;

use coracle_api::Time;
use coracle_api::core::{Pod, PodStatus};

pub(super) use self::status::set_scheduled;
pub(crate) use self::update::copy_node_affinity;
use super::pod_spec::{self, MIRROR, require_own_labels};
use crate::check::{Checker, WHOLE};
use crate::strategy::{Context, Ownable, Part, Profile, Selectable, Strategy, spec_and_status};
use crate::table::Row;

impl Strategy for Pod {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        delete_returns_object: true,
        selectable: &[
            Selectable::at("spec.nodeName"),
            Selectable::named("spec.host", "spec.nodeName"),
            Selectable::at("spec.restartPolicy"),
            Selectable::at("spec.schedulerName"),
            Selectable::at("spec.serviceAccountName"),
            Selectable::at("spec.hostNetwork"),
            Selectable::at("status.phase"),
            Selectable::at("status.podIP"),
            Selectable::at("status.nominatedNodeName"),
        ],
        columns: table::COLUMNS,
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        pod_spec::default_spec(&mut self.metadata, spec);
        pod_spec::default_pod_resources(spec);
        spec.enable_service_links.get_or_insert(true);
        if spec.termination_grace_period_seconds.is_some_and(i64::is_negative) {
            spec.termination_grace_period_seconds = Some(1);
        }
        if spec.host_network {
            let ports = spec.containers.iter_mut().chain(&mut spec.init_containers).flat_map(|it| &mut it.ports);
            ports.filter(|port| port.host_port == 0).for_each(|port| port.host_port = port.container_port);
        }
        status::set_defaults(&mut self.status);
    }

    fn drop_disabled(&mut self) {
        pod_spec::drop_disabled(&mut self.spec);
        status::drop_disabled(&mut self.status);
    }

    fn prepare_create(&mut self, context: Context) {
        let qos_class = pod_spec::qos_class(&self.spec).into();
        self.status = PodStatus { phase: "Pending".into(), qos_class, ..PodStatus::default() };
        if !self.spec.scheduling_gates.is_empty() {
            let message = "Scheduling is blocked due to non-empty scheduling gates";
            set_scheduled(&mut self.status, "False", "SchedulingGated", message, context.now);
        }
        let labels = &self.metadata.labels;
        if let Some(affinity) = &mut self.spec.affinity {
            pod_spec::for_each_affinity_term(affinity, |term| {
                require_own_labels(&mut term.label_selector, "In", &term.match_label_keys, labels);
                require_own_labels(&mut term.label_selector, "NotIn", &term.mismatch_label_keys, labels);
            });
        }
        for constraint in &mut self.spec.topology_spread_constraints {
            require_own_labels(&mut constraint.label_selector, "In", &constraint.match_label_keys, labels);
        }
        pod_spec::adopt_app_armor_annotations(&self.metadata.annotations, &mut self.spec);
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _: Context) {
        match part {
            Part::Status => status::prepare(self, old),
            Part::Resize => resize::prepare(self, old),
            Part::EphemeralContainers => update::prepare_ephemeral(self, old),
            _ => {}
        }
    }

    fn validate(&self, at: &Checker) {
        check_pod(self, at);
        let (spec, at) = (&self.spec, &at.field("spec"));
        at.field("ephemeralContainers").absent(&spec.ephemeral_containers, "cannot be set on create");
        if !spec.scheduling_gates.is_empty() {
            at.field("nodeName").absent(&spec.node_name, "cannot be set until all schedulingGates have been cleared");
        }
        pod_spec::check_annotations_match_fields(&self.metadata.annotations, spec, at);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        check_pod(self, at);
        update::check_fixed_annotations(self, old, at);
        update::check_spec_change(&self.spec, &old.spec, &at.field("spec"));
    }

    fn validate_status(&self, old: &Self, at: &Checker) {
        pod_spec::check_pod_annotations(&self.metadata.annotations, &self.spec, &at.field("metadata.annotations"));
        update::check_fixed_annotations(self, old, at);
        status::check(self, &old.status, &at.field("status"));
    }

    fn validate_part(&self, old: &Self, part: Part, at: &Checker) {
        if old.metadata.annotations.contains_key(MIRROR) {
            return at.field(WHOLE).forbidden("static pods cannot be resized or given ephemeral containers");
        }
        match part {
            Part::Resize => resize::check(self, old, at),
            _ => update::check_ephemeral(self, old, at),
        }
    }

    fn warn(&self, old: Option<&Self>, at: &Checker) {
        // Little of a pod can change, so a warning about an update could not be acted on.
        if old.is_none() {
            pod_spec::warn_of_host_name(&self.metadata, at);
            pod_spec::warn_of_pod(&self.metadata, &self.spec, at);
        }
    }

    fn ownable(part: Part) -> Ownable {
        match part {
            Part::Status => Ownable::AllBut(&["spec", "metadata.deletionTimestamp", "metadata.ownerReferences"]),
            Part::Main => Ownable::AllBut(&["status"]),
            // Upstream records even the changes that these subresources undo.
            _ => Ownable::AllBut(&[]),
        }
    }

    fn grace_period(&self, requested: Option<i64>) -> Option<i64> {
        Some(match requested.or(self.spec.termination_grace_period_seconds).unwrap_or(0) {
            _ if self.spec.node_name.is_empty() || has_ended(self) => 0,
            ..0 => 1,
            seconds => seconds,
        })
    }

    fn row(&self, now: Time) -> Row {
        table::row(self, now)
    }
}

fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.phase.as_str(), "Succeeded" | "Failed")
}

/// What holds for a pod whenever its spec is written.
fn check_pod(Pod { metadata, spec, .. }: &Pod, at: &Checker) {
    pod_spec::check_pod_annotations(&metadata.annotations, spec, &at.field("metadata.annotations"));
    pod_spec::check_spec(spec, Some(metadata), &at.field("spec"));
    if metadata.annotations.contains_key(MIRROR) {
        at.field(WHOLE).absent(&spec.resource_claims, "static pods do not support resource claims");
    }
    if spec.service_account_name.is_empty() {
        at.field("spec.volumes").each(&spec.volumes, |volume, at| {
            let sources = volume.volume_source.projected.iter().flat_map(|projected| &projected.sources);
            at.field("projected.sources").each(sources, |source, at| {
                at.field("serviceAccountToken").absent(&source.service_account_token, "needs a serviceAccountName");
            });
        });
    }
}
