//! Who may do what. Every holder of one of the cluster's certificates may do anything, and nobody else gets in.

use coracle_api::authorization::{
    NonResourceRule, ResourceRule, SubjectAccessReviewSpec, SubjectAccessReviewStatus, SubjectRulesReviewStatus,
};

use crate::caller::{CERTIFICATE_PREFIX, CREDENTIAL_ID};

/// Only certificates carry this group.
const MASTERS: &str = "system:masters";

/// The answer for someone who is described. A name alone does not show a certificate: other servers ask this about
/// the holders of tokens, and would grant them whatever is allowed here.
pub fn of_subject(subject: &SubjectAccessReviewSpec) -> SubjectAccessReviewStatus {
    let mut credentials = subject.extra.get(CREDENTIAL_ID).into_iter().flat_map(|values| &values.items);
    if subject.groups.iter().any(|group| group == MASTERS) || credentials.any(|id| id.starts_with(CERTIFICATE_PREFIX)) {
        return of_caller();
    }
    let reason = "only the holders of the cluster's certificates have access".into();
    SubjectAccessReviewStatus { reason, ..SubjectAccessReviewStatus::default() }
}

/// The answer for someone who has got in.
pub fn of_caller() -> SubjectAccessReviewStatus {
    SubjectAccessReviewStatus { allowed: true, ..SubjectAccessReviewStatus::default() }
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
