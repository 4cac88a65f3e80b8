//! The AdmissionReview that a webhook is sent, and the one that it answers with.

use coracle_api::{
    ApiError,
    admission::{AdmissionResponse, AdmissionReview},
    json,
    meta::Status,
};
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

use super::Hook;
use crate::{admission::View, audit, pipeline::Call};

const KIND: &str = "AdmissionReview";
const V1: &str = "admission.k8s.io/v1";
const V1_BETA: &str = "admission.k8s.io/v1beta1";
pub const JSON_PATCH: &str = "JSONPatch";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Mutating,
    Validating,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    kind: &'a str,
    api_version: &'a str,
    request: Question<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Question<'a> {
    uid: &'a str,
    #[serde(flatten)]
    rest: &'a Value,
    object: &'a Value,
    old_object: &'a Value,
}

impl Hook {
    /// Fails if the webhook cannot be reached or breaks the protocol. A denial is an answer.
    pub async fn ask(&self, phase: Phase, view: &View) -> Result<AdmissionResponse, String> {
        let uid = Uuid::new_v4().to_string();
        let request = Question { uid: &uid, rest: &view.request, object: &view.object, old_object: &view.old_object };
        let review = Review { kind: KIND, api_version: if self.wants_beta { V1_BETA } else { V1 }, request };
        let body = serde_json::to_vec(&review).map_err(|cause| cause.to_string())?;
        let answer = self.remote.post(body.into(), self.timeout).await;
        let answer = answer.map_err(|cause| format!("failed to call webhook: {cause}"))?;
        read(&answer, phase, (!self.wants_beta).then_some(&uid))
            .map_err(|cause| format!("received invalid webhook response: {cause}"))
    }

    /// Passes on the warnings and the audit annotations, and gives the patch unless the request is denied.
    pub fn heed(&self, call: &Call, response: AdmissionResponse) -> Result<Vec<u8>, ApiError> {
        for (key, value) in &response.audit_annotations {
            audit::annotate(&format!("{}/{key}", self.name), value);
        }
        call.warnings.extend(response.warnings.into_iter().filter(|warning| !warning.is_empty()));
        if response.allowed {
            Ok(response.patch)
        } else {
            Err(denial(&self.name, *response.status.unwrap_or_default()))
        }
    }
}

/// Without `uid` it follows v1beta1, which asks for nothing but a response.
fn read(answer: &[u8], phase: Phase, uid: Option<&str>) -> Result<AdmissionResponse, String> {
    let mut review = AdmissionReview::default();
    let stated = json::read_into(&mut review, answer).map_err(|cause| cause.to_string())?;
    let response = *review.response.ok_or("webhook response was absent")?;
    let Some(uid) = uid else { return Ok(response) };
    if response.uid != uid {
        return Err(format!("expected response.uid={uid:?}, got {:?}", response.uid));
    }
    if stated.api_version != V1 || stated.kind != KIND {
        let got = format!("{}, Kind={}", stated.api_version, stated.kind);
        return Err(format!("expected webhook response of {V1}, Kind={KIND}, got {got}"));
    }
    Err(match (phase, !response.patch.is_empty(), response.patch_type.as_deref()) {
        (_, false, None) | (Phase::Mutating, true, Some(JSON_PATCH)) => return Ok(response),
        (Phase::Validating, true, _) => "validating webhook may not return response.patch".into(),
        (Phase::Validating, ..) => "validating webhook may not return response.patchType".into(),
        (_, true, None) => "webhook returned response.patch but not response.patchType".into(),
        (_, false, _) => "webhook returned response.patchType but not response.patch".into(),
        (_, true, Some(other)) => format!("unsupported patch type {other:?}"),
    })
}

fn denial(webhook: &str, mut status: Status) -> ApiError {
    let denied = format!("admission webhook {webhook:?} denied the request");
    status.message = match (&*status.message, &*status.reason) {
        ("", "") => format!("{denied} without explanation"),
        ("", explanation) | (explanation, _) => format!("{denied}: {explanation}"),
    };
    (status.code, status.status) = (status.code.max(400), "Failure".into());
    status.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Phase::*, *};

    #[test]
    fn an_answer_must_follow_the_protocol() {
        let cases = [
            (Mutating, json!({"uid": "u"}), ""),
            (Mutating, json!({"uid": "u", "patch": "W10=", "patchType": "JSONPatch"}), ""),
            (Mutating, json!(null), "was absent"),
            (Mutating, json!({"uid": "v"}), "expected response.uid"),
            (Mutating, json!({"uid": "u", "patch": "W10="}), "but not response.patchType"),
            (Mutating, json!({"uid": "u", "patchType": "JSONPatch"}), "but not response.patch"),
            (Mutating, json!({"uid": "u", "patch": "W10=", "patchType": "Merge"}), "unsupported patch type"),
            (Validating, json!({"uid": "u", "patch": "W10=", "patchType": "JSONPatch"}), "may not return"),
        ];
        for (phase, response, expected) in cases {
            let answer = json!({"apiVersion": V1, "kind": KIND, "response": response}).to_string();
            let cause = read(answer.as_bytes(), phase, Some("u")).err().unwrap_or_default();
            assert!(cause.contains(expected) && cause.is_empty() == expected.is_empty(), "{answer}: {cause}");
        }
    }

    #[test]
    fn only_the_older_protocol_does_without_a_kind_and_a_uid() {
        let answer = br#"{"response": {"uid": "u", "allowed": true}}"#;
        assert!(read(answer, Mutating, None).unwrap().allowed);
        assert!(read(answer, Mutating, Some("u")).unwrap_err().contains("expected webhook response of"));
    }

    #[test]
    fn a_denial_is_a_failure_whatever_its_status_says() {
        let error = denial("a.b.c", Status { code: 200, status: "Success".into(), ..Status::default() });
        assert_eq!((error.code(), &*error.0.status), (400, "Failure"));
        assert_eq!(error.to_string(), r#"admission webhook "a.b.c" denied the request without explanation"#);
    }
}
