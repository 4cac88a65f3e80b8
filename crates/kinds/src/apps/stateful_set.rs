//! StatefulSet.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::apps::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use coracle_api::core::{PersistentVolumeClaimVolumeSource, PodTemplateSpec, Volume, VolumeSource};

use crate::check::{Checker, Omitted, must};
use crate::core::claim_spec::{check_claim_spec, default_claim_spec, warn_of_claim_spec};
use crate::core::pod_spec::{default_template, drop_disabled, fill};
use crate::rules::metadata::NameRule;
use crate::rules::names::dns_label;
use crate::rules::numbers::non_negative;
use crate::strategy::{Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, row};
use crate::workload::{self, CONTAINERS, Counts, IMAGES, container_names, images, scales_by_replicas};

const FIXED: &str = "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', \
    'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden";

impl Strategy for StatefulSet {
    const PROFILE: Profile = Profile {
        names: NameRule::Label,
        counts_generations: true,
        columns: &[NAME, Column::text("Ready"), AGE, CONTAINERS, IMAGES],
        ..Profile::USUAL
    };

    spec_and_status!();
    scales_by_replicas!();

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        spec.replicas.get_or_insert(1);
        spec.revision_history_limit.get_or_insert(10);
        fill(&mut spec.pod_management_policy, "OrderedReady");
        let strategy = &mut spec.update_strategy;
        if strategy.r#type.is_empty() {
            strategy.r#type = "RollingUpdate".into();
            strategy.rolling_update.get_or_insert_default();
        }
        if let Some(rolling) = &mut strategy.rolling_update {
            rolling.partition.get_or_insert(0);
        }
        let retention = spec.persistent_volume_claim_retention_policy.get_or_insert_default();
        fill(&mut retention.when_deleted, "Retain");
        fill(&mut retention.when_scaled, "Retain");
        for claim in &mut spec.volume_claim_templates {
            default_claim_spec(&mut claim.spec);
            fill(&mut claim.status.phase, "Pending");
        }
        default_template(&mut spec.template);
    }

    fn drop_disabled(&mut self) {
        drop_disabled(&mut self.spec.template.spec);
        self.spec.update_strategy.rolling_update.iter_mut().for_each(|rolling| rolling.max_unavailable = None);
    }

    fn validate(&self, at: &Checker) {
        let at = &at.field("spec");
        check_spec(&self.spec, at);
        at.field("serviceName").optional(&self.spec.service_name, dns_label);
        at.field("volumeClaimTemplates")
            .each(&self.spec.volume_claim_templates, |claim, at| check_claim_spec(&claim.spec, &at.field("spec")));
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        let (spec, old, at) = (&self.spec, &old.spec, &at.field("spec"));
        check_spec(spec, at);
        let same = spec.selector == old.selector
            && spec.service_name == old.service_name
            && spec.pod_management_policy == old.pod_management_policy
            && spec.volume_claim_templates == old.volume_claim_templates;
        at.forbid_if(!same, FIXED);
    }

    fn validate_status(&self, old: &Self, at: &Checker) {
        let (status, at) = (&self.status, &at.field("status"));
        Counts { all: status.replicas, ready: status.ready_replicas, available: status.available_replicas }
            .check(&[("currentReplicas", status.current_replicas), ("updatedReplicas", status.updated_replicas)], at);
        at.field("observedGeneration").check(status.observed_generation, non_negative);
        workload::check_collision_count(status.collision_count, old.status.collision_count, at);
    }

    fn warn(&self, _: Option<&Self>, at: &Checker) {
        workload::warn_of_template(&self.spec.template, at);
        at.field("spec.volumeClaimTemplates")
            .each(&self.spec.volume_claim_templates, |claim, at| warn_of_claim_spec(&claim.spec, &at.field("spec")));
        if self.spec.revision_history_limit.is_some_and(i32::is_negative) {
            at.field("spec.revisionHistoryLimit").warn("a negative value keeps every revision");
        }
    }

    fn row(&self, now: Time) -> Row {
        let Self { metadata, spec, status } = self;
        let ready = format!("{}/{}", status.ready_replicas, spec.replicas.unwrap_or_default());
        row![metadata.name, ready, age(metadata, now), container_names(&spec.template), images(&spec.template)]
    }
}

fn check_spec(spec: &StatefulSetSpec, at: &Checker) {
    at.field("replicas").check(spec.replicas, non_negative);
    at.field("minReadySeconds").check(spec.min_ready_seconds, non_negative);
    at.field("ordinals.start").check(spec.ordinals.as_ref().map(|ordinals| ordinals.start), non_negative);
    at.field("podManagementPolicy").check(&spec.pod_management_policy, |policy| {
        must(matches!(policy, "OrderedReady" | "Parallel"), "must be OrderedReady or Parallel")
    });
    check_strategy(&spec.update_strategy, &at.field("updateStrategy"));
    at.field("persistentVolumeClaimRetentionPolicy").nested(
        &spec.persistent_volume_claim_retention_policy,
        |policy, at| {
            at.field("whenDeleted").one_of(&policy.when_deleted, &["Retain", "Delete"]);
            at.field("whenScaled").one_of(&policy.when_scaled, &["Retain", "Delete"]);
        },
    );
    workload::check_selector_and_template(spec.selector.as_deref(), &as_used(spec), at);
    workload::check_lasting(&spec.template, &at.field("template"));
}

fn check_strategy(strategy: &StatefulSetUpdateStrategy, at: &Checker) {
    match (strategy.r#type.as_str(), &strategy.rolling_update) {
        ("OnDelete" | "RollingUpdate", None) => {}
        ("OnDelete", Some(_)) => at.field("rollingUpdate").invalid(Omitted, "only allowed for the type RollingUpdate"),
        ("RollingUpdate", Some(rolling)) => {
            _ = at.field("rollingUpdate.partition").check(rolling.partition, non_negative)
        }
        (other, _) => at.invalid(other, "must be RollingUpdate or OnDelete"),
    }
}

/// The template as the controller uses it: it sets the host name itself, and puts a volume for each claim first.
fn as_used(spec: &StatefulSetSpec) -> PodTemplateSpec {
    let claims: BTreeSet<_> = spec.volume_claim_templates.iter().map(|claim| &claim.metadata.name).collect();
    let volume = |name: &&String| {
        let claim = PersistentVolumeClaimVolumeSource { claim_name: name.to_string(), read_only: false };
        let volume_source = VolumeSource { persistent_volume_claim: Some(claim.into()), ..VolumeSource::default() };
        Volume { name: name.to_string(), volume_source }
    };
    let mut template = spec.template.clone();
    template.spec.hostname.clear();
    template.spec.subdomain.clear();
    template.spec.volumes.retain(|volume| !claims.contains(&volume.name));
    template.spec.volumes.splice(..0, claims.iter().map(volume));
    template
}
