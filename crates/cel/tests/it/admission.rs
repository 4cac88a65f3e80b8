//! Match conditions and policies.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use coracle_api::admissionregistration::ValidatingAdmissionPolicySpec;
use coracle_api::authorization::{SubjectAccessReviewSpec, SubjectAccessReviewStatus};
use coracle_api::{Described, apps::Deployment, json};
use coracle_cel::Declared;
use coracle_cel::admission::{Input, Policy, Verdict, settle, type_warnings};
use serde_json::{Value, json};

use crate::hostile::on_small_stack;
use crate::parse_yaml;

fn spec(spec: &Value) -> ValidatingAdmissionPolicySpec {
    json::from_value(spec).expect("it is a policy")
}

/// Also returns what the authorizer was asked. It allows only `get`.
fn judge(policy: &Value) -> (Verdict, Vec<SubjectAccessReviewSpec>) {
    let request = json!({"userInfo": {"username": "ann"}, "resource": {"resource": "pods"}, "namespace": "shop"});
    let input = Input { object: &json!({"size": 3}), old_object: &Value::Null, request: &request };
    let (policy, mut asked) = (Policy::compile(&spec(policy)), Vec::new());
    let ask = |question: SubjectAccessReviewSpec| {
        let allowed = question.resource_attributes.as_ref().is_some_and(|it| it.verb == "get");
        asked.push(question);
        std::future::ready(SubjectAccessReviewStatus { allowed, ..Default::default() })
    };
    let judge = |decisions: &_| policy.judge(&input, &Value::Null, &Value::Null, decisions);
    let polled = pin!(settle(judge, ask)).poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(verdict) = polled else { panic!("nothing waits") };
    (verdict, asked)
}

fn messages(policy: &str) -> Vec<String> {
    judge(&parse_yaml(policy)).0.failures.into_iter().map(|failure| failure.message).collect()
}

#[test]
fn a_message_is_computed_or_fixed_or_the_expression() {
    let policy = r#"validations:
    - {expression: "false", message: fixed, messageExpression: "'size ' + string(object.size)"}
    - {expression: "false", message: fixed, messageExpression: "string(object.absent)"}
    - {expression: "false", messageExpression: "'two\\nlines'"}
    - {expression: "oldObject == null && request.userInfo.username == 'ann'"}"#;
    assert_eq!(messages(policy), ["size 3", "fixed", "failed expression: false"]);
}

#[test]
fn a_false_condition_wins_over_an_error_and_an_error_follows_the_failure_policy() {
    let (broken, denial) = ("{expression: object.absent == 1}", "validations: [{expression: 'false'}]");
    assert!(messages(&format!("{{matchConditions: [{broken}, {{expression: 'false'}}], {denial}}}")).is_empty());
    assert!(messages(&format!("{{matchConditions: [{broken}], failurePolicy: Ignore, {denial}}}")).is_empty());
    let expected = ["expression 'object.absent == 1' resulted in error: no such key: absent"];
    assert_eq!(messages(&format!("{{matchConditions: [{broken}], {denial}}}")), expected);
}

#[test]
fn a_variable_is_evaluated_only_when_needed_and_annotations_leave_out_what_is_empty() {
    let policy = parse_yaml(
        r#"
        variables: [{name: broken, expression: object.absent}, {name: twice, expression: object.size * 2}]
        validations: [{expression: variables.twice == 6}]
        auditAnnotations: [{key: a, valueExpression: string(variables.twice)}, {key: b, valueExpression: "null"}]"#,
    );
    let (verdict, _) = judge(&policy);
    assert!(verdict.failures.is_empty() && verdict.annotation_error.is_none());
    assert_eq!(verdict.annotations, [("a".into(), "6".into())]);
}

#[test]
fn a_long_chain_of_variables_fails_without_overflowing_the_stack() {
    on_small_stack(|| {
        for link in ["variables.vN", "[0].map(x, dyn(variables.vN))"] {
            let link =
                |n: usize| json!({"name": format!("v{}", n + 1), "expression": link.replace('N', &n.to_string())});
            let variables: Vec<_> =
                [json!({"name": "v0", "expression": "1"})].into_iter().chain((0..2000).map(link)).collect();
            let policy =
                json!({"variables": variables, "validations": [{"expression": "type(variables.v2000) != bool"}]});
            assert!(judge(&policy).0.failures[0].message.contains("fails to evaluate"));
        }
    });
}

#[test]
fn the_authorizer_is_asked_each_question_once() {
    let policy = parse_yaml(
        r#"validations:
        - expression: authorizer.requestResource.check('get').allowed()
        - expression: authorizer.group('').resource('pods').namespace('shop').check('get').allowed()
        - expression: authorizer.serviceAccount('shop', 'web').path('/metrics').check('get').allowed()"#,
    );
    let (verdict, asked) = judge(&policy);
    assert_eq!(verdict.failures.iter().map(|failure| failure.index).collect::<Vec<_>>(), [2]);
    assert_eq!(asked.iter().map(|it| &it.user).collect::<Vec<_>>(), ["ann", "system:serviceaccount:shop:web"]);
}

#[test]
fn a_type_check_names_the_kind_and_the_field() {
    let policy = parse_yaml("validations: [{expression: object.spec.replicas > 1}, {expression: object.replicas > 1}]");
    let warnings =
        type_warnings(&spec(&policy), &[("Deployment".into(), Declared::of_message(Deployment::TYPE))], None);
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    assert_eq!(warning.field_ref, "spec.validations[1].expression");
    assert!(warning.warning.starts_with("Deployment: ERROR: <input>:1:7: undefined field 'replicas'"), "{warning:?}");
}
