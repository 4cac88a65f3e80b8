//! Who may do what. Every holder of one of the cluster's certificates may do anything, and others may see its health.

mod attributes;
mod decision;

use coracle_api::{
    ApiError,
    authentication::{ExtraValue, UserInfo},
    authorization::{
        NonResourceRule, ResourceRule, SubjectAccessReviewSpec, SubjectAccessReviewStatus, SubjectRulesReviewStatus,
    },
};

pub use self::{
    attributes::Attributes,
    decision::{Decision, Verdict},
};
use crate::{
    caller::{CERTIFICATE_PREFIX, CREDENTIAL_ID, MASTERS},
    pipeline::Pipeline,
};

impl Pipeline {
    pub async fn decide(&self, user: &UserInfo, wanted: &Attributes<'_>) -> Decision {
        let mut credentials = user.extra.get(CREDENTIAL_ID).into_iter().flat_map(|values| &values.items);
        let is_public = ["/healthz", "/livez", "/readyz", "/version"].map(Some).contains(&wanted.path);
        let allows = user.groups.iter().any(|group| group == MASTERS)
            || credentials.any(|id| id.starts_with(CERTIFICATE_PREFIX))
            || is_public;
        if allows { Decision::allow("") } else { Decision::pass("") }
    }

    pub async fn authorize(&self, user: &UserInfo, wanted: &Attributes<'_>) -> Result<(), ApiError> {
        self.decide(user, wanted).await.enforce(user, wanted)
    }

    /// The answer for someone who is only described, as in a SubjectAccessReview.
    pub async fn review_access(&self, review: &SubjectAccessReviewSpec) -> SubjectAccessReviewStatus {
        let extra = review.extra.iter().map(|(key, values)| (key.clone(), ExtraValue { items: values.items.clone() }));
        let user = UserInfo {
            username: review.user.clone(),
            uid: review.uid.clone(),
            groups: review.groups.clone(),
            extra: extra.collect(),
        };
        self.decide(&user, &Attributes::of_review(review)).await.into()
    }
}

pub fn rules_of_caller() -> SubjectRulesReviewStatus {
    let all = || vec!["*".to_owned()];
    SubjectRulesReviewStatus {
        resource_rules: vec![ResourceRule {
            verbs: all(),
            api_groups: all(),
            resources: all(),
            resource_names: vec![],
        }],
        non_resource_rules: vec![NonResourceRule { verbs: all(), non_resource_urls: all() }],
        ..SubjectRulesReviewStatus::default()
    }
}
