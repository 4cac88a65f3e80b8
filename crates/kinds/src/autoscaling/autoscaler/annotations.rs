//! The annotations in which version 1 carries what it has no fields for, so that its clients lose nothing.
//!
//! They hold JSON in older, flatter forms, which tables map to the stored form.

use std::collections::BTreeMap;

use coracle_api::autoscaling::{
    HPAScalingRules, HorizontalPodAutoscaler, HorizontalPodAutoscalerBehavior as Behavior, MetricSpec,
};
use coracle_api::{Described, Message, json};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::metrics::{AVERAGE_VALUE, UTILIZATION, VALUE};
use crate::rules::labels::Labels;
use crate::table::joined;

const METRICS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";
const CURRENT_METRICS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";
/// These are reserved, but carry nothing.
const TOLERANCES: [&str; 2] =
    ["autoscaling.alpha.kubernetes.io/scale-down-tolerance", "autoscaling.alpha.kubernetes.io/scale-up-tolerance"];

/// Each source of a metric, with its fields in the order in which they are written.
type Form = [(&'static str, &'static [Field]); 5];

struct Field {
    key: &'static str,
    /// Where the stored source has it.
    path: &'static str,
    /// It is a quantity that the annotation cannot leave out, and that is zero instead.
    is_always_set: bool,
}

const fn field(key: &'static str, path: &'static str) -> Field {
    Field { key, path, is_always_set: false }
}

const fn or_zero(key: &'static str, path: &'static str) -> Field {
    Field { key, path, is_always_set: true }
}

const NAME: Field = field("name", "name");
const CONTAINER: Field = field("container", "container");
const OBJECT: Field = field("target", "describedObject");
const METRIC: Field = field("metricName", "metric.name");
const SELECTOR: Field = field("selector", "metric.selector");
const METRIC_SELECTOR: Field = field("metricSelector", "metric.selector");

const SPEC_FORM: Form = {
    const PERCENT: Field = field("targetAverageUtilization", "target.averageUtilization");
    const AVERAGE: Field = field("targetAverageValue", "target.averageValue");
    const WHOLE: Field = field("targetValue", "target.value");
    [
        ("object", &[OBJECT, METRIC, or_zero(WHOLE.key, WHOLE.path), SELECTOR, field("averageValue", AVERAGE.path)]),
        ("pods", &[METRIC, or_zero(AVERAGE.key, AVERAGE.path), SELECTOR]),
        ("resource", &[NAME, PERCENT, AVERAGE]),
        ("containerResource", &[NAME, PERCENT, AVERAGE, CONTAINER]),
        ("external", &[METRIC, METRIC_SELECTOR, WHOLE, AVERAGE]),
    ]
};

const STATUS_FORM: Form = {
    const PERCENT: Field = field("currentAverageUtilization", "current.averageUtilization");
    const AVERAGE: Field = or_zero("currentAverageValue", "current.averageValue");
    const WHOLE: Field = or_zero("currentValue", "current.value");
    [
        ("object", &[OBJECT, METRIC, WHOLE, SELECTOR, field("averageValue", AVERAGE.path)]),
        ("pods", &[METRIC, AVERAGE, SELECTOR]),
        ("resource", &[NAME, PERCENT, AVERAGE]),
        ("containerResource", &[NAME, PERCENT, AVERAGE, CONTAINER]),
        ("external", &[METRIC, METRIC_SELECTOR, WHOLE, field(AVERAGE.key, AVERAGE.path)]),
    ]
};

pub fn remove(annotations: &mut Labels) {
    for key in [METRICS, BEHAVIOR, CURRENT_METRICS, CONDITIONS].into_iter().chain(TOLERANCES) {
        annotations.remove(key);
    }
}

/// Copies the metrics, the behavior and the conditions into annotations.
pub fn write(HorizontalPodAutoscaler { metadata, spec, status }: &mut HorizontalPodAutoscaler) {
    let texts = [
        (METRICS, list(&spec.metrics, |metric| write_metric(metric, &SPEC_FORM))),
        (BEHAVIOR, spec.behavior.as_deref().map(write_behavior)),
        (CURRENT_METRICS, list(&status.current_metrics, |metric| write_metric(metric, &STATUS_FORM))),
        (CONDITIONS, list(&status.conditions, |condition| text_of(condition))),
    ];
    metadata.annotations.extend(texts.into_iter().filter_map(|(key, text)| Some((key.to_owned(), text?))));
}

/// Moves the annotations into their fields. As upstream, it drops those that it cannot read.
pub fn read(HorizontalPodAutoscaler { metadata, spec, status }: &mut HorizontalPodAutoscaler) {
    let tree = |key| json::parse(metadata.annotations.get(key)?.as_bytes()).ok().map(uncapitalized);
    spec.metrics = read_list(tree(METRICS), |metric| read_metric(metric, &SPEC_FORM)).unwrap_or_default();
    spec.metrics.iter_mut().for_each(infer_target_types);
    let behavior = tree(BEHAVIOR).and_then(|tree| json::from_value(&tree).ok());
    spec.behavior = behavior.filter(|behavior| *behavior != Behavior::default()).map(Box::new);
    if let Some(metrics) = read_list(tree(CURRENT_METRICS), |metric| read_metric(metric, &STATUS_FORM)) {
        status.current_metrics = metrics;
    }
    status.conditions = read_list(tree(CONDITIONS), |condition| Some(condition.clone())).unwrap_or_default();
    remove(&mut metadata.annotations);
}

fn text_of(message: &dyn Message) -> String {
    String::from_utf8_lossy(&json::to_vec(message)).into_owned()
}

fn list<T>(items: &[T], write_item: impl Fn(&T) -> String) -> Option<String> {
    (!items.is_empty()).then(|| format!("[{}]", joined(items.iter().map(write_item))))
}

/// An object of the members that have a value. Unlike a tree, text keeps their order.
fn object<'a>(members: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let members = members.into_iter().filter_map(|(key, value)| Some(format!("\"{key}\":{}", value?)));
    format!("{{{}}}", joined(members))
}

fn text_at<'a>(text: &'a str, path: &str) -> Option<&'a str> {
    let member = |text, key| Some(serde_json::from_str::<BTreeMap<&str, &RawValue>>(text).ok()?.get(key)?.get());
    path.split('.').try_fold(text, member)
}

fn write_metric(metric: &dyn Message, form: &Form) -> String {
    let metric = text_of(metric);
    let write_source = |source: &str, fields: &[Field]| {
        let value = |field: &Field| text_at(source, field.path).or(field.is_always_set.then_some("\"0\""));
        object(fields.iter().map(|field| (field.key, value(field).map(str::to_owned))))
    };
    let sources = form.map(|(key, fields)| (key, text_at(&metric, key).map(|source| write_source(source, fields))));
    object([("type", text_at(&metric, "type").map(str::to_owned))].into_iter().chain(sources))
}

/// Its keys are capitalized, and what is not set is null.
fn write_behavior(behavior: &Behavior) -> String {
    let or_null = |text: Option<String>| text.unwrap_or_else(|| "null".into());
    let write_rules = |rules: &HPAScalingRules| {
        let policies = list(&rules.policies, |it| {
            format!(r#"{{"Type":{},"Value":{},"PeriodSeconds":{}}}"#, json!(it.r#type), it.value, it.period_seconds)
        });
        format!(
            r#"{{"StabilizationWindowSeconds":{},"SelectPolicy":{},"Policies":{},"Tolerance":{}}}"#,
            json!(rules.stabilization_window_seconds),
            json!(rules.select_policy),
            or_null(policies),
            json!(rules.tolerance.map(|tolerance| tolerance.to_string())),
        )
    };
    let [up, down] = [&behavior.scale_up, &behavior.scale_down].map(|rules| or_null(rules.as_deref().map(write_rules)));
    format!(r#"{{"ScaleUp":{up},"ScaleDown":{down}}}"#)
}

/// Fields may start with a letter of either case. Labels keep theirs.
fn uncapitalized(tree: Value) -> Value {
    let member = |(mut key, value): (String, Value)| {
        key.get_mut(..1).into_iter().for_each(str::make_ascii_lowercase);
        let value = if key == "matchLabels" { value } else { uncapitalized(value) };
        (key, value)
    };
    match tree {
        Value::Object(members) => members.into_iter().map(member).collect(),
        Value::Array(items) => items.into_iter().map(uncapitalized).collect(),
        scalar => scalar,
    }
}

fn read_list<T: Described>(list: Option<Value>, stored_form: impl Fn(&Value) -> Option<Value>) -> Option<Vec<T>> {
    list?.as_array()?.iter().map(|item| json::from_value(&stored_form(item)?).ok()).collect()
}

fn read_metric(metric: &Value, form: &Form) -> Option<Value> {
    let mut stored = json!({"type": metric.as_object()?.get("type")});
    for (key, fields) in form.iter().filter(|(key, _)| !metric[key].is_null()) {
        let source = metric[key].as_object()?;
        for field in *fields {
            let value = source.get(field.key).filter(|value| !value.is_null()).cloned();
            let value = value.or_else(|| field.is_always_set.then(|| "0".into()));
            *field.path.split('.').fold(&mut stored[key], |parent, step| &mut parent[step]) = value.into();
        }
    }
    Some(stored)
}

/// In the annotation, a target has no type: it shows in which of its values is set.
fn infer_target_types(metric: &mut MetricSpec) {
    let resource = metric.resource.as_mut().map(|source| &mut source.target);
    for target in resource.into_iter().chain(metric.container_resource.as_mut().map(|source| &mut source.target)) {
        target.r#type = target.average_utilization.map_or(AVERAGE_VALUE, |_| UTILIZATION).into();
    }
    if let Some(source) = &mut metric.object {
        source.target.r#type = source.target.average_value.map_or(VALUE, |_| AVERAGE_VALUE).into();
    }
    if let Some(source) = &mut metric.external {
        source.target.r#type = source.target.value.map_or(AVERAGE_VALUE, |_| VALUE).into();
    }
    if let Some(source) = &mut metric.pods {
        source.target.r#type = AVERAGE_VALUE.into();
    }
}
