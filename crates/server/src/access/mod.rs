//! Who may do what.
//!
//! The pipeline asks about every request, from inside the process too. The authorizers are asked in turn until one
//! allows or denies. Node and RBAC read the store as it is at that moment, and only a webhook's answers are cached.

mod attributes;
mod chain;
mod decision;
pub mod defaults;
pub mod derived;
pub mod expression;
pub mod files;
mod ingress_secrets;
pub mod memo;
pub mod node;
mod rbac;
pub mod reviewer;
mod webhook;

use coracle_api::{
    ApiError, Kind,
    authentication::{ExtraValue, UserInfo},
    authorization::{
        NonResourceRule, ResourceRule, SubjectAccessReviewSpec, SubjectAccessReviewStatus, SubjectRulesReviewStatus,
    },
    core::Pod,
    networking::Ingress,
    rbac::PolicyRule,
};

pub use self::{
    attributes::Attributes,
    decision::{Decision, Verdict},
    ingress_secrets::is_network,
};
use self::{
    chain::Authorizer,
    derived::Derived,
    files::{AccessFiles, FileError},
    ingress_secrets::IngressSecrets,
    rbac::{Holdings, Rbac},
};
use crate::{apart::apart, authentication::Authenticator, caller::MASTERS, catalog::Catalog, pipeline::Pipeline};

/// What the configuration files say.
pub struct Policy {
    authenticator: Authenticator,
    chain: Vec<Authorizer>,
}

impl Policy {
    pub fn load(files: &AccessFiles) -> Result<Self, FileError> {
        Ok(Self { authenticator: Authenticator::load(files)?, chain: chain::load(files)? })
    }
}

pub struct Access {
    pub authenticator: Authenticator,
    chain: Vec<Authorizer>,
    rbac: Rbac,
    ingress_secrets: Derived<IngressSecrets>,
}

impl Access {
    pub fn new(Policy { authenticator, chain }: Policy, catalog: &Catalog) -> Self {
        catalog.of(Pod::RESOURCE).collection.index_by(node::PODS_BY_NODE);
        let ingress_secrets = Derived::new(catalog.of(Ingress::RESOURCE).collection.clone());
        Self { authenticator, chain, rbac: Rbac::new(catalog), ingress_secrets }
    }

    /// The rules that RBAC gives a user in a namespace. The other authorizers cannot list theirs.
    pub fn rules(&self, user: &UserInfo, namespace: &str) -> SubjectRulesReviewStatus {
        let Holdings { rules, missing: mut complaints } = self.rbac.holdings(user, namespace);
        let mut status = SubjectRulesReviewStatus::default();
        for PolicyRule { verbs, api_groups, resources, resource_names, non_resource_urls } in rules {
            if non_resource_urls.is_empty() {
                status.resource_rules.push(ResourceRule { verbs, api_groups, resources, resource_names });
            } else {
                status.non_resource_rules.push(NonResourceRule { verbs, non_resource_urls });
            }
        }
        for authorizer in &self.chain {
            let name = match authorizer {
                Authorizer::Node if node::node_of(user).is_some() => "node",
                Authorizer::Webhook(_) => "webhook",
                _ => continue,
            };
            status.incomplete = true;
            complaints.push(format!("{name} authorizer does not support user rule resolution"));
        }
        SubjectRulesReviewStatus { evaluation_error: complaints.join(", "), ..status }
    }
}

impl Pipeline {
    pub async fn decide(&self, user: &UserInfo, wanted: &Attributes<'_>) -> Decision {
        let mut undecided = Decision::default();
        if user.groups.iter().any(|group| group == MASTERS) {
            return Decision { verdict: Verdict::Allow, ..undecided };
        }
        for authorizer in &self.access.chain {
            let decision = match authorizer {
                Authorizer::Node if ingress_secrets::allow(&self.access.ingress_secrets, user, wanted) => {
                    Decision::allow("an Ingress names this Secret")
                }
                Authorizer::Node => node::decide(&self.catalog, user, wanted),
                Authorizer::Rbac => self.access.rbac.decide(user, wanted),
                Authorizer::Webhook(webhook) => apart(webhook.decide(user, wanted)).await,
            };
            if decision.verdict != Verdict::NoOpinion {
                return decision;
            }
            undecided.add(decision);
        }
        undecided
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
        self.review_access_of(&user, review).await
    }

    /// The same for this user, whomever the review names.
    pub async fn review_access_of(
        &self,
        user: &UserInfo,
        review: &SubjectAccessReviewSpec,
    ) -> SubjectAccessReviewStatus {
        let mut status = SubjectAccessReviewStatus::from(self.decide(user, &Attributes::of_review(review)).await);
        let ignored = review.resource_attributes.iter().flat_map(|asked| attributes::unusable_selectors(asked));
        let ignored = ignored.map(|field| format!("spec.resourceAttributes.{field} ignored due to parse error"));
        let errors = Some(status.evaluation_error).filter(|error| !error.is_empty()).into_iter().chain(ignored);
        status.evaluation_error = Vec::from_iter(errors).join("; ");
        status
    }
}

pub fn require(holds: bool, complaint: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.into()) }
}
