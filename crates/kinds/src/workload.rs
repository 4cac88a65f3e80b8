//! What the kinds that make pods from a template have in common.

use coracle_api::Time;
use coracle_api::autoscaling_v1::{ScaleSpec, ScaleStatus};
use coracle_api::core::PodTemplateSpec;
use coracle_api::meta::{LabelSelector, ObjectMeta};
use coracle_api::selector::Selector;

use crate::check::{Checker, Omitted, must};
use crate::core::pod_spec::{check_template, warn_of_host_name, warn_of_pod};
use crate::rules::labels::check_selector;
use crate::rules::numbers::non_negative;
use crate::table::{Column, Row, age, joined, row};

pub const CONTAINERS: Column = Column::text("Containers").wide();
pub const IMAGES: Column = Column::text("Images").wide();
pub const SELECTOR: Column = Column::text("Selector").wide();
pub const REPLICA_COLUMNS: &[Column] =
    columns![Column::integer("Desired"), Column::integer("Current"), Column::integer("Ready")];

/// A kind's own columns, between those that all have.
macro_rules! columns {
    ($($own:expr),* $(,)?) => {{
        use $crate::{table::{AGE, NAME}, workload::{CONTAINERS, IMAGES, SELECTOR}};
        &[NAME, $($own,)* AGE, CONTAINERS, IMAGES, SELECTOR]
    }};
}
pub(crate) use columns;

/// The cells under [`columns`], around a kind's `own`.
pub fn cells(meta: &ObjectMeta, own: Row, template: &PodTemplateSpec, selector: String, now: Time) -> Row {
    [row![meta.name], own, row![age(meta, now), container_names(template), images(template), selector]].concat()
}

/// Declares, in an `impl Strategy`, the scale of a kind with a label selector.
macro_rules! scales_by_replicas {
    () => {
        fn scale(&self) -> Option<(coracle_api::autoscaling_v1::ScaleSpec, coracle_api::autoscaling_v1::ScaleStatus)> {
            let selector = $crate::table::selector_text(self.spec.selector.as_deref());
            $crate::workload::scale(self.spec.replicas, self.status.replicas, selector)
        }

        fn set_replicas(&mut self, replicas: i32) {
            self.spec.replicas = Some(replicas);
        }
    };
}
pub(crate) use scales_by_replicas;

pub fn container_names(template: &PodTemplateSpec) -> String {
    joined(template.spec.containers.iter().map(|container| &container.name))
}

pub fn images(template: &PodTemplateSpec) -> String {
    joined(template.spec.containers.iter().map(|container| &container.image))
}

pub fn scale(wanted: Option<i32>, replicas: i32, selector: String) -> Option<(ScaleSpec, ScaleStatus)> {
    Some((ScaleSpec { replicas: wanted.unwrap_or_default() }, ScaleStatus { replicas, selector }))
}

/// Checks `selector` and `template` of a set of replicas. The template is judged only once the selector can be read.
pub fn check_selector_and_template(selector: Option<&LabelSelector>, template: &PodTemplateSpec, spec: &Checker) {
    spec.field("selector").present(selector);
    if check_selects(selector, template, spec) {
        check_not_empty(selector, spec);
        check_lasting_template(template, &spec.field("template"));
    } else {
        spec.field("selector").invalid(Omitted, "invalid label selector");
    }
}

/// Checks that `selector` is well formed, which it returns, and that it matches the labels of `template`.
pub fn check_selects(selector: Option<&LabelSelector>, template: &PodTemplateSpec, spec: &Checker) -> bool {
    selector.inspect(|selector| check_selector(selector, &spec.field("selector")));
    let Ok(selector) = selector.map(Selector::try_from).transpose() else { return false };
    check_selected(template, selector.as_ref(), &spec.field("template"));
    true
}

/// No selector matches nothing.
pub fn check_selected(template: &PodTemplateSpec, selector: Option<&Selector>, at: &Checker) {
    let labels = &template.metadata.labels;
    if !selector.is_some_and(|selector| selector.matches(labels)) {
        at.field("metadata.labels").invalid(labels, "`selector` does not match template `labels`");
    }
}

pub fn check_not_empty(selector: Option<&LabelSelector>, spec: &Checker) {
    if selector == Some(&LabelSelector::default()) {
        spec.field("selector").invalid(Omitted, "an empty selector would match every pod");
    }
}

/// A template of pods that run until they are deleted.
pub fn check_lasting_template(template: &PodTemplateSpec, at: &Checker) {
    check_template(template, at);
    check_lasting(template, at);
}

pub fn check_lasting(PodTemplateSpec { spec, .. }: &PodTemplateSpec, at: &Checker) {
    at.field("spec.restartPolicy").one_of(&spec.restart_policy, &["Always"]);
    at.field("spec.activeDeadlineSeconds")
        .absent(spec.active_deadline_seconds, "only pods of Jobs can have a deadline");
}

/// Warns of `spec.template` and, for a new object, of a name that its pods cannot use as their host name.
pub fn warn(meta: &ObjectMeta, template: &PodTemplateSpec, is_new: bool, at: &Checker) {
    if is_new {
        warn_of_host_name(meta, at);
    }
    warn_of_template(template, at);
}

pub fn warn_of_template(template: &PodTemplateSpec, at: &Checker) {
    warn_of_pod(&template.metadata, &template.spec, &at.field("spec.template"));
}

/// The numbers of pods in a status.
pub struct Counts {
    pub all: i32,
    pub ready: i32,
    pub available: i32,
}

impl Counts {
    /// `others` are further fields that count some of the replicas.
    pub fn check(&self, others: &[(&str, i32)], at: &Checker) {
        at.field("replicas").check(self.all, non_negative);
        for (field, count) in
            [("readyReplicas", self.ready), ("availableReplicas", self.available)].iter().chain(others)
        {
            at.field(field).check(*count, non_negative);
            at.field(field).check(*count, |_| must(*count <= self.all, "cannot be greater than status.replicas"));
        }
        at.field("availableReplicas")
            .check(self.available, |_| must(self.available <= self.ready, "cannot be greater than readyReplicas"));
    }
}

pub fn check_collision_count(count: Option<i32>, old: Option<i32>, status: &Checker) {
    status.field("collisionCount").check(count, non_negative);
    if count < old {
        status.field("collisionCount").invalid(count, "cannot be decremented");
    }
}
