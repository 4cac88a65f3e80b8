//! The two schemas and the two levels whose specs are fixed, so that every request has a level and an administrator
//! can always get through.

use coracle_api::flowcontrol::{
    FlowDistinguisherMethod, FlowSchemaSpec, GroupSubject, LimitResponse, LimitedPriorityLevelConfiguration,
    NonResourcePolicyRule, PolicyRulesWithSubjects, PriorityLevelConfigurationReference,
    PriorityLevelConfigurationSpec, ResourcePolicyRule, Subject,
};

use crate::rules::wildcards::ALL;

pub const EXEMPT: &str = "exempt";
pub const CATCH_ALL: &str = "catch-all";
pub const LAST_PRECEDENCE: i32 = 10_000;

pub fn schema(name: &str) -> Option<FlowSchemaSpec> {
    let (matching_precedence, distinguisher, groups): (_, _, &[&str]) = match name {
        EXEMPT => (1, None, &["system:masters"]),
        CATCH_ALL => (LAST_PRECEDENCE, Some("ByUser"), &["system:unauthenticated", "system:authenticated"]),
        _ => return None,
    };
    Some(FlowSchemaSpec {
        priority_level_configuration: PriorityLevelConfigurationReference { name: name.into() },
        matching_precedence,
        distinguisher_method: distinguisher.map(|method| Box::new(FlowDistinguisherMethod { r#type: method.into() })),
        rules: vec![every_request_of(groups)],
    })
}

fn every_request_of(groups: &[&str]) -> PolicyRulesWithSubjects {
    let all = || vec![ALL.to_owned()];
    let subject = |name: &&str| Subject {
        kind: "Group".into(),
        group: Some(Box::new(GroupSubject { name: (*name).into() })),
        ..Subject::default()
    };
    PolicyRulesWithSubjects {
        subjects: groups.iter().map(subject).collect(),
        resource_rules: vec![ResourcePolicyRule {
            verbs: all(),
            api_groups: all(),
            resources: all(),
            cluster_scope: true,
            namespaces: all(),
        }],
        non_resource_rules: vec![NonResourcePolicyRule { verbs: all(), non_resource_urls: all() }],
    }
}

/// Whether a level of this name may have this spec. The shares of the exempt level are free.
pub fn allows_level(name: &str, spec: &PriorityLevelConfigurationSpec) -> bool {
    let catch_all = LimitedPriorityLevelConfiguration {
        nominal_concurrency_shares: Some(5),
        limit_response: LimitResponse { r#type: "Reject".into(), queuing: None },
        lendable_percent: Some(0),
        borrowing_limit_percent: None,
    };
    match name {
        EXEMPT => spec.r#type == "Exempt" && spec.limited.is_none(),
        CATCH_ALL => spec.r#type == "Limited" && spec.exempt.is_none() && spec.limited.as_deref() == Some(&catch_all),
        _ => true,
    }
}
