//! Job.

pub(super) mod indexes;
pub(super) mod spec;
mod status;

use coracle_api::batch::{Job, JobSpec};
use coracle_api::core::PodTemplateSpec;
use coracle_api::meta::ManagedFieldsEntry;
use coracle_api::selector::Selector;
use coracle_api::{Time, json};
use serde_json::{Value, json};

use self::spec::is_indexed;
use crate::check::{Checker, Omitted};
use crate::core::pod::copy_node_affinity;
use crate::core::pod_spec::{drop_disabled, warn_of_host_name};
use crate::rules::labels::Labels;
use crate::rules::names::dns_label;
use crate::strategy::{Context, Profile, Selectable, Strategy, spec_and_status};
use crate::table::{Column, Row, row, selector_cell, since};
use crate::workload::{self, columns};

const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

impl Strategy for Job {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        orphans_by_default: true,
        orphan_warning: Some(
            "the job's pods are kept by default; set propagationPolicy to Background to delete them, \
             or to Orphan to keep them without this warning",
        ),
        selectable: &[Selectable::named("status.successful", "status.succeeded")],
        columns: columns![Column::text("Status"), Column::text("Completions"), Column::text("Duration")],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        if spec.parallelism.is_none() {
            spec.parallelism = Some(1);
            spec.completions.get_or_insert(1);
        }
        spec.backoff_limit.get_or_insert(if spec.backoff_limit_per_index.is_some() { i32::MAX } else { 6 });
        spec.completion_mode.get_or_insert_with(|| "NonIndexed".into());
        spec.suspend.get_or_insert(false);
        spec.manual_selector.get_or_insert(false);
        let replaces = if spec.pod_failure_policy.is_some() { "Failed" } else { "TerminatingOrFailed" };
        spec.pod_replacement_policy.get_or_insert_with(|| replaces.into());
        spec::default_nested(spec);
        // A job without labels takes those of its template, once the generated ones are among them.
        let labels = &spec.template.metadata.labels;
        if self.metadata.labels.is_empty() && (spec.manual_selector == Some(true) || labels.contains_key(UID_LABEL)) {
            self.metadata.labels.clone_from(labels);
        }
    }

    fn drop_disabled(&mut self) {
        drop_disabled(&mut self.spec.template.spec);
    }

    fn prepare_create(&mut self, _: Context) {
        if self.spec.manual_selector == Some(true) {
            return;
        }
        let inherits = self.metadata.labels.is_empty() && !self.spec.template.metadata.labels.is_empty();
        if inherits {
            credit_creator(&mut self.metadata.managed_fields, &self.spec.template.metadata.labels);
        }
        for (key, value) in generated_labels(self) {
            self.spec.template.metadata.labels.entry(key).or_insert(value);
        }
        if inherits {
            self.metadata.labels.clone_from(&self.spec.template.metadata.labels);
        }
        let selected = &mut self.spec.selector.get_or_insert_default().match_labels;
        selected.entry(UID_LABEL.into()).or_insert_with(|| self.metadata.uid.clone());
    }

    fn validate(&self, at: &Checker) {
        let (spec, at_spec) = (&self.spec, &at.field("spec"));
        spec::check(spec, at_spec);
        at_spec.field("selector").present(&spec.selector);
        workload::check_selects(spec.selector.as_deref(), &spec.template, at_spec);
        if spec.manual_selector != Some(true) {
            check_generated_selector(self, at_spec);
        }
        if let Some(completions) = spec.completions.filter(|count| is_indexed(spec) && *count > 0) {
            let host = format!("{}-{}", self.metadata.name, completions - 1);
            at.field("metadata.name").check(&self.metadata.name, |_| {
                dns_label(&host).map_err(|rule| format!("the host name of its last pod, {host:?}, {rule}").into())
            });
        }
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        self.validate(at);
        let is_held = old.spec.suspend == Some(true) && old.status.start_time.is_none();
        let (spec, old, at) = (&self.spec, &old.spec, at.field("spec"));
        if !is_indexed(spec) {
            at.field("completions").immutable(&spec.completions, &old.completions);
        } else if spec.completions.is_some() && ![old.completions, spec.parallelism].contains(&spec.completions) {
            at.field("completions").invalid(spec.completions, "can only be modified in tandem with spec.parallelism");
        }
        if is_held {
            at.field("template").immutable(&spec.template, &placed_like(old.template.clone(), &spec.template));
        } else {
            at.field("template").immutable(&spec.template, &old.template);
        }
        at.field("selector").immutable(&spec.selector, &old.selector);
        at.field("completionMode").immutable(&spec.completion_mode, &old.completion_mode);
        at.field("podFailurePolicy").immutable(&spec.pod_failure_policy, &old.pod_failure_policy);
        at.field("successPolicy").immutable(&spec.success_policy, &old.success_policy);
        at.field("backoffLimitPerIndex").immutable(&spec.backoff_limit_per_index, &old.backoff_limit_per_index);
        at.field("managedBy").immutable(&spec.managed_by, &old.managed_by);
    }

    fn validate_status(&self, old: &Self, at: &Checker) {
        status::check(&self.spec, &self.status, &old.status, &at.field("status"));
    }

    fn warn(&self, old: Option<&Self>, at: &Checker) {
        if old.is_none() {
            warn_of_host_name(&self.metadata, at);
        }
        spec::warn(&self.spec, &at.field("spec"));
    }

    fn row(&self, now: Time) -> Row {
        let Self { metadata, spec, status } = self;
        let duration = status.start_time.map(|start| since(Some(start), status.completion_time.unwrap_or(now)));
        let own = row![summary(self), format!("{}/{}", status.succeeded, goal(spec)), duration.unwrap_or_default()];
        workload::cells(metadata, own, &spec.template, selector_cell(spec.selector.as_deref()), now)
    }
}

/// The labels by which a job without a manual selector knows its pods, in their present and their older spelling.
fn generated_labels(job: &Job) -> Labels {
    let (name, uid) = (&job.metadata.name, &job.metadata.uid);
    let labels =
        [(UID_LABEL, uid), ("controller-uid", uid), ("batch.kubernetes.io/job-name", name), ("job-name", name)];
    labels.into_iter().map(|(key, value)| (key.into(), value.clone())).collect()
}

/// A client that creates an object without applying it owns the defaults, and these labels come too late to be seen as one.
fn credit_creator(managers: &mut [ManagedFieldsEntry], labels: &Labels) {
    let [ManagedFieldsEntry { operation, fields_v1: Some(fields), .. }] = managers else { return };
    let Ok(Value::Object(mut owned)) = json::parse(&fields.0) else { return };
    if let (Value::Object(metadata), "Update") = (owned.entry("f:metadata").or_insert(json!({})), operation.as_str()) {
        let keys = labels.keys().map(|key| format!("f:{key}")).chain([".".into()]);
        metadata.insert("f:labels".into(), keys.map(|key| (key, json!({}))).collect());
        *fields = (&Value::Object(owned)).into();
    }
}

fn check_generated_selector(job: &Job, spec: &Checker) {
    let Some(selector) = job.spec.selector.as_deref() else { return };
    let (generated, at) = (generated_labels(job), spec.field("template.metadata.labels"));
    for (key, value) in &generated {
        match job.spec.template.metadata.labels.get(key) {
            None => at.key(key).missing(format_args!("must be {value:?}")),
            Some(other) if other != value => at.key(key).invalid(other, format_args!("must be {value:?}")),
            Some(_) => {}
        }
    }
    if Selector::try_from(selector).is_ok_and(|selector| !selector.matches(&generated)) {
        spec.field("selector").invalid(Omitted, "`selector` not auto-generated; set manualSelector to choose one");
    }
}

/// `template` with the placement of `other`, which a queue may change before a suspended job first starts.
fn placed_like(mut template: PodTemplateSpec, other: &PodTemplateSpec) -> PodTemplateSpec {
    template.metadata.labels.clone_from(&other.metadata.labels);
    template.metadata.annotations.clone_from(&other.metadata.annotations);
    template.spec.node_selector.clone_from(&other.spec.node_selector);
    template.spec.tolerations.clone_from(&other.spec.tolerations);
    template.spec.scheduling_gates.clone_from(&other.spec.scheduling_gates);
    copy_node_affinity(&mut template.spec, &other.spec);
    if [&template, other].iter().all(|it| it.spec.affinity.as_deref().is_none_or(|it| *it == Default::default())) {
        template.spec.affinity.clone_from(&other.spec.affinity);
    }
    template
}

fn summary(job: &Job) -> &'static str {
    let first = |types: &[&'static str]| types.iter().copied().find(|r#type| status::holds(&job.status, r#type));
    first(&["Complete", "Failed"])
        .or(job.metadata.deletion_timestamp.map(|_| "Terminating"))
        .or_else(|| first(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running")
}

fn goal(spec: &JobSpec) -> String {
    match (spec.completions, spec.parallelism) {
        (Some(completions), _) => completions.to_string(),
        (None, Some(parallelism @ 2..)) => format!("1 of {parallelism}"),
        (None, _) => "1".into(),
    }
}
