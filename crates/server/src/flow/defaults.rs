//! The schemas and levels that a cluster starts with. Names and numbers are upstream's.

use coracle_api::{
    flowcontrol::{
        ExemptPriorityLevelConfiguration, FlowDistinguisherMethod, FlowSchema, FlowSchemaSpec, GroupSubject,
        LimitResponse, LimitedPriorityLevelConfiguration, NonResourcePolicyRule, PolicyRulesWithSubjects,
        PriorityLevelConfiguration, PriorityLevelConfigurationReference, PriorityLevelConfigurationSpec,
        QueuingConfiguration, ResourcePolicyRule, ServiceAccountSubject, Subject, UserSubject,
    },
    meta::ObjectMeta,
};

use self::{Scope::*, Who::*};

/// On a default object, whether the server keeps its spec as it is here.
pub const AUTO_UPDATE: &str = "apf.kubernetes.io/autoupdate-spec";
/// The schemas and the levels of these names apply even while their objects are missing.
pub const MANDATORY: [&str; 2] = ["exempt", "catch-all"];

/// The number of queues and the size of a hand.
type Queuing = Option<(i32, i32)>;

/// Each limited level's name, shares, lendable percentage and queues.
const LEVELS: [(&str, i32, i32, Queuing); 7] = [
    ("catch-all", 5, 0, None),
    ("global-default", 20, 50, Some((128, 6))),
    ("leader-election", 10, 0, Some((16, 4))),
    ("node-high", 40, 25, Some((64, 6))),
    ("system", 30, 33, Some((64, 6))),
    ("workload-high", 40, 50, Some((128, 6))),
    ("workload-low", 100, 90, Some((128, 6))),
];
const QUEUE_LENGTH: i32 = 50;

#[derive(Clone, Copy)]
enum Who {
    User(&'static str),
    Group(&'static str),
    SystemAccounts,
}

#[derive(Clone, Copy)]
enum Scope {
    Everything,
    Probes,
    Elections,
    Heartbeats,
}

const ANYONE: &[Who] = &[Group("system:unauthenticated"), Group("system:authenticated")];
const NODES: &[Who] = &[Group("system:nodes")];
const MANAGER: Who = User("system:kube-controller-manager");
const SCHEDULER: Who = User("system:kube-scheduler");

/// A schema's precedence, name, level, way to tell flows apart, subjects and requests.
type Row = (i32, &'static str, &'static str, &'static str, &'static [Who], Scope);

const SCHEMAS: [Row; 11] = [
    (1, "exempt", "exempt", "", &[Group("system:masters")], Everything),
    (2, "probes", "exempt", "", ANYONE, Probes),
    (100, "system-leader-election", "leader-election", "ByUser", &[MANAGER, SCHEDULER, SystemAccounts], Elections),
    (400, "system-node-high", "node-high", "ByUser", NODES, Heartbeats),
    (500, "system-nodes", "system", "ByUser", NODES, Everything),
    (800, "kube-controller-manager", "workload-high", "ByNamespace", &[MANAGER], Everything),
    (800, "kube-scheduler", "workload-high", "ByNamespace", &[SCHEDULER], Everything),
    (900, "kube-system-service-accounts", "workload-high", "ByNamespace", &[SystemAccounts], Everything),
    (9000, "service-accounts", "workload-low", "ByUser", &[Group("system:serviceaccounts")], Everything),
    (9900, "global-default", "global-default", "ByUser", ANYONE, Everything),
    (10_000, "catch-all", "catch-all", "ByUser", ANYONE, Everything),
];

pub fn levels() -> impl Iterator<Item = PriorityLevelConfiguration> {
    let exempt = ExemptPriorityLevelConfiguration { nominal_concurrency_shares: Some(0), lendable_percent: Some(0) };
    let exempt = PriorityLevelConfigurationSpec { r#type: "Exempt".into(), limited: None, exempt: Some(exempt.into()) };
    let limited = LEVELS.into_iter().map(|(name, shares, lendable, queuing)| {
        let queuing = queuing.map(|(queues, hand_size)| QueuingConfiguration {
            queues,
            hand_size,
            queue_length_limit: QUEUE_LENGTH,
        });
        let response = if queuing.is_some() { "Queue" } else { "Reject" };
        let limited = LimitedPriorityLevelConfiguration {
            nominal_concurrency_shares: Some(shares),
            limit_response: LimitResponse { r#type: response.into(), queuing: queuing.map(Box::new) },
            lendable_percent: Some(lendable),
            borrowing_limit_percent: None,
        };
        (name, PriorityLevelConfigurationSpec { r#type: "Limited".into(), limited: Some(limited.into()), exempt: None })
    });
    let object = |(name, spec)| PriorityLevelConfiguration { metadata: metadata(name), spec, ..Default::default() };
    limited.chain([("exempt", exempt)]).map(object)
}

pub fn schemas() -> impl Iterator<Item = FlowSchema> {
    SCHEMAS.into_iter().map(|(matching_precedence, name, level, method, subjects, scope)| {
        let spec = FlowSchemaSpec {
            priority_level_configuration: PriorityLevelConfigurationReference { name: level.into() },
            matching_precedence,
            distinguisher_method: (!method.is_empty())
                .then(|| FlowDistinguisherMethod { r#type: method.into() }.into()),
            rules: vec![rule(subjects, scope)],
        };
        FlowSchema { metadata: metadata(name), spec, ..FlowSchema::default() }
    })
}

fn metadata(name: &str) -> ObjectMeta {
    ObjectMeta { name: name.into(), annotations: [(AUTO_UPDATE.into(), "true".into())].into(), ..ObjectMeta::default() }
}

fn rule(subjects: &[Who], scope: Scope) -> PolicyRulesWithSubjects {
    let words = |text: &str| Vec::from_iter(text.split(' ').map(String::from));
    let resources = |verbs, group, resources, cluster_scope| ResourcePolicyRule {
        verbs: words(verbs),
        api_groups: words(group),
        resources: words(resources),
        cluster_scope,
        namespaces: words("*"),
    };
    let leases = |verbs| resources(verbs, "coordination.k8s.io", "leases", false);
    let paths = |verbs, paths| vec![NonResourcePolicyRule { verbs: words(verbs), non_resource_urls: words(paths) }];
    let (resource_rules, non_resource_rules) = match scope {
        Everything => (vec![resources("*", "*", "*", true)], paths("*", "*")),
        Probes => (vec![], paths("get", "/healthz /readyz /livez")),
        Elections => (vec![leases("get create update")], vec![]),
        Heartbeats => (vec![resources("*", "", "nodes nodes/status", true), leases("*")], vec![]),
    };
    PolicyRulesWithSubjects { subjects: subjects.iter().map(subject).collect(), resource_rules, non_resource_rules }
}

fn subject(who: &Who) -> Subject {
    let of_kind = |kind: &str| Subject { kind: kind.into(), ..Subject::default() };
    match *who {
        User(name) => Subject { user: Some(UserSubject { name: name.into() }.into()), ..of_kind("User") },
        Group(name) => Subject { group: Some(GroupSubject { name: name.into() }.into()), ..of_kind("Group") },
        SystemAccounts => {
            let accounts = ServiceAccountSubject { namespace: "kube-system".into(), name: "*".into() };
            Subject { service_account: Some(accounts.into()), ..of_kind("ServiceAccount") }
        }
    }
}
