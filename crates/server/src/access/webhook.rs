//! The authorizer that asks another server.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use coracle_api::{authentication::UserInfo, authorization::SubjectAccessReviewStatus, json};
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Attributes, Decision, Verdict,
    expression::Expression,
    memo::{Kept, Memo},
    require,
    reviewer::Reviewer,
};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
const ALLOWED_LIFETIME: Duration = Duration::from_mins(5);
const REFUSED_LIFETIME: Duration = Duration::from_secs(30);

/// The `webhook` of an entry in an AuthorizationConfiguration.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    timeout: String,
    #[serde(rename = "authorizedTTL")]
    authorized_ttl: Option<String>,
    #[serde(rename = "unauthorizedTTL")]
    unauthorized_ttl: Option<String>,
    cache_authorized_requests: Option<bool>,
    cache_unauthorized_requests: Option<bool>,
    subject_access_review_version: Version,
    match_condition_subject_access_review_version: Option<Version>,
    failure_policy: FailurePolicy,
    connection_info: Connection,
    #[serde(default)]
    match_conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Version {
    V1,
    V1beta1,
}

#[derive(Clone, Copy, Deserialize)]
enum FailurePolicy {
    NoOpinion,
    Deny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, tag = "type", rename_all_fields = "camelCase")]
enum Connection {
    KubeConfigFile { kube_config_file: PathBuf },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    expression: String,
}

pub struct Webhook {
    reviewer: Reviewer,
    version: Version,
    conditions: Vec<Expression>,
    on_failure: FailurePolicy,
    allowed_lifetime: Duration,
    refused_lifetime: Duration,
    decisions: Memo<Decision, String>,
}

impl Webhook {
    /// One that is asked about everything, and has no opinion when it fails.
    pub fn at(kubeconfig: &Path) -> Result<Self, String> {
        Ok(Self {
            reviewer: Reviewer::new(kubeconfig, LONGEST_TIMEOUT)?,
            version: Version::V1,
            conditions: Vec::new(),
            on_failure: FailurePolicy::NoOpinion,
            allowed_lifetime: ALLOWED_LIFETIME,
            refused_lifetime: REFUSED_LIFETIME,
            decisions: Memo::default(),
        })
    }

    pub fn new(settings: Settings) -> Result<Self, String> {
        let (timeout, Connection::KubeConfigFile { kube_config_file }) =
            (duration(&settings.timeout)?, settings.connection_info);
        require(!timeout.is_zero() && timeout <= LONGEST_TIMEOUT, "timeout must be more than 0s and at most 30s")?;
        let sees_v1 = settings.match_condition_subject_access_review_version != Some(Version::V1beta1);
        require(sees_v1, "matchConditionSubjectAccessReviewVersion must be v1")?;
        let lifetime = |is_cached: Option<bool>, given: Option<String>, usual| {
            let given = given.as_deref().map(duration).transpose()?.filter(|given| !given.is_zero());
            Ok::<_, String>(if is_cached == Some(false) { Duration::ZERO } else { given.unwrap_or(usual) })
        };
        let conditions = settings.match_conditions.iter().map(|it| Expression::condition("request", &it.expression));
        Ok(Self {
            reviewer: Reviewer::new(&kube_config_file, timeout)?,
            version: settings.subject_access_review_version,
            conditions: conditions.collect::<Result<_, _>>()?,
            on_failure: settings.failure_policy,
            allowed_lifetime: lifetime(settings.cache_authorized_requests, settings.authorized_ttl, ALLOWED_LIFETIME)?,
            refused_lifetime: lifetime(
                settings.cache_unauthorized_requests,
                settings.unauthorized_ttl,
                REFUSED_LIFETIME,
            )?,
            decisions: Memo::default(),
        })
    }

    pub async fn decide(&self, user: &UserInfo, wanted: &Attributes<'_>) -> Decision {
        self.consult(user, wanted).await.unwrap_or_else(|error| {
            let verdict = match self.on_failure {
                FailurePolicy::NoOpinion => Verdict::NoOpinion,
                FailurePolicy::Deny => Verdict::Deny,
            };
            Decision { verdict, error: Some(error.into()), ..Decision::default() }
        })
    }

    async fn consult(&self, user: &UserInfo, wanted: &Attributes<'_>) -> Result<Decision, String> {
        let spec = json::to_value(&wanted.to_review(user)).map_err(|cause| cause.to_string())?;
        if !self.concerns(&spec)? {
            return Ok(Decision::default());
        }
        self.decisions.recall(&[spec.to_string().as_bytes()], self.ask(spec)).await.map_err(|error| error.to_string())
    }

    /// A condition that is false wins over one that fails.
    fn concerns(&self, spec: &Value) -> Result<bool, String> {
        if self.conditions.is_empty() {
            return Ok(true);
        }
        let request = with_zero_values(spec.clone());
        let results = Vec::from_iter(self.conditions.iter().map(|condition| condition.holds(&request)));
        if results.contains(&Ok(false)) { Ok(false) } else { results.into_iter().try_fold(true, |_, result| result) }
    }

    async fn ask(&self, mut spec: Value) -> Result<Kept<Decision>, String> {
        let mut version = "authorization.k8s.io/v1";
        if self.version == Version::V1beta1 {
            version = "authorization.k8s.io/v1beta1";
            spec["group"] = spec.as_object_mut().and_then(|fields| fields.remove("groups")).unwrap_or_default();
        }
        let review = json!({"apiVersion": version, "kind": "SubjectAccessReview", "spec": spec});
        let status: SubjectAccessReviewStatus = self.reviewer.ask(&review).await?;
        let (verdict, lifetime) = match (status.allowed, status.denied) {
            (_, true) => (Verdict::Deny, self.refused_lifetime),
            (true, _) => (Verdict::Allow, self.allowed_lifetime),
            _ => (Verdict::NoOpinion, self.refused_lifetime),
        };
        Ok(Kept {
            bytes: status.reason.len(),
            value: Decision { verdict, reason: status.reason.into(), error: None },
            lifetime,
        })
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
    parsed.ok_or_else(|| format!("{text:?} is not a duration such as 3s"))
}

/// A condition may read a field that is empty without testing for it first.
fn with_zero_values(mut spec: Value) -> Value {
    let fill = |object: &mut Value, keys: &[&str], zero: Value| {
        for key in keys {
            object.as_object_mut().map(|fields| fields.entry(*key).or_insert(zero.clone()));
        }
    };
    fill(&mut spec, &["user", "uid"], json!(""));
    fill(&mut spec, &["groups"], json!([]));
    fill(&mut spec, &["extra"], json!({}));
    if let Some(resource) = spec.get_mut("resourceAttributes") {
        fill(resource, &["namespace", "verb", "group", "version", "resource", "subresource", "name"], json!(""));
    }
    spec
}
