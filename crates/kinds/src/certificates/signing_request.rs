//! CertificateSigningRequest. Its spec never changes, approvers write the `approval` and signers the `status`.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Time;
use coracle_api::certificates::{
    CertificateSigningRequest, CertificateSigningRequestCondition as Condition,
    CertificateSigningRequestStatus as Status, ExtraValue,
};

use super::pem::{certificate_chain, signed_request};
use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::conditions::CONDITION_STATUSES;
use crate::rules::metadata::NameRule;
use crate::rules::names::{MAX_LABEL, MAX_SUBDOMAIN, dns_label, dns_subdomain};
use crate::strategy::{Context, Ownable, Part, Profile, Selectable, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, NONE, Row, age, joined, row, span};

const APPROVED: &str = "Approved";
const DENIED: &str = "Denied";
const FAILED: &str = "Failed";
/// The conditions that only an approver may write.
const DECISIONS: [&str; 2] = [APPROVED, DENIED];
/// The conditions that are always true and never go.
const LASTING: [&str; 3] = [APPROVED, DENIED, FAILED];

/// A domain, a slash, and a path that can hold a namespace, a dot and a name.
const MAX_SIGNER_NAME: usize = MAX_SUBDOMAIN + 1 + MAX_LABEL + 1 + MAX_SUBDOMAIN;

const USAGES: &[&str] = &[
    "any",
    "cert sign",
    "client auth",
    "code signing",
    "content commitment",
    "crl sign",
    "data encipherment",
    "decipher only",
    "digital signature",
    "email protection",
    "encipher only",
    "ipsec end system",
    "ipsec tunnel",
    "ipsec user",
    "key agreement",
    "key encipherment",
    "microsoft sgc",
    "netscape sgc",
    "ocsp signing",
    "s/mime",
    "server auth",
    "signing",
    "timestamping",
];

impl Strategy for CertificateSigningRequest {
    const PROFILE: Profile = Profile {
        names: NameRule::PathSegment,
        selectable: &[Selectable::at("spec.signerName")],
        columns: &[
            NAME,
            AGE,
            Column::text("SignerName"),
            Column::text("Requestor"),
            Column::text("RequestedDuration"),
            Column::text("Condition"),
        ],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn prepare_create(&mut self, Context { user, .. }: Context) {
        let spec = &mut self.spec;
        (spec.username, spec.uid, spec.groups) = (user.username.clone(), user.uid.clone(), user.groups.clone());
        spec.extra = user.extra.iter().map(|(key, it)| (key.clone(), ExtraValue { items: it.items.clone() })).collect();
    }

    fn prepare_update(&mut self, old: &Self, part: Part, context: Context) {
        self.reset_spec(old);
        if part == Part::Approval {
            self.status.certificate.clone_from(&old.status.certificate);
        }
        let earlier: BTreeMap<_, _> = old.status.conditions.iter().map(|it| (&it.r#type, it)).collect();
        for condition in &mut self.status.conditions {
            match earlier.get(&condition.r#type).copied() {
                Some(decision) if part == Part::Status && DECISIONS.contains(&decision.r#type.as_str()) => {
                    condition.clone_from(decision);
                }
                before => fill_times(condition, before, context.now),
            }
        }
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, at.field("spec"));
        if let Err(rule) = signed_request(&spec.request) {
            at.field("request").invalid(Omitted, rule);
        }
        let mut usages = BTreeSet::new();
        at.field("usages").present(&spec.usages);
        at.field("usages").each(&spec.usages, |usage, at| {
            at.one_of(usage, USAGES);
            at.unique(&mut usages, usage);
        });
        check_signer(&spec.signer_name, &at.field("signerName"));
        at.field("expirationSeconds")
            .check(spec.expiration_seconds, |seconds| must(seconds >= 600, "must be at least 600 seconds"));
    }

    /// Nothing but the metadata can have changed.
    fn validate_update(&self, _old: &Self, _at: &Checker) {}

    fn validate_status(&self, old: &Self, at: &Checker) {
        let (status, old, at) = (&self.status, &old.status, at.field("status"));
        check_conditions(status, old, &at.field("conditions"));
        for decision in DECISIONS.into_iter().filter(|decision| count(status, decision) > count(old, decision)) {
            at.field("conditions").forbidden(format_args!("only the approval subresource can add {decision}"));
        }
        if status.certificate != old.certificate {
            let at = at.field("certificate");
            at.absent(&old.certificate, "updates may not modify existing certificate content");
            if let (false, Err(rule)) = (status.certificate.is_empty(), certificate_chain(&status.certificate)) {
                at.invalid(Omitted, rule);
            }
        }
    }

    fn validate_part(&self, old: &Self, _approval: Part, at: &Checker) {
        check_conditions(&self.status, &old.status, &at.field("status.conditions"));
    }

    fn ownable(part: Part) -> Ownable {
        Ownable::AllBut(match part {
            Part::Status => &["spec", "status.conditions"],
            Part::Approval => &["spec", "status.certificate"],
            _ => &["spec", "status"],
        })
    }

    fn row(&self, now: Time) -> Row {
        let Self { metadata, spec, status } = self;
        let has = |r#type: &&str| count(status, r#type) > 0;
        let states = [
            DECISIONS.into_iter().find(has).or(Some("Pending")),
            Some(FAILED).filter(has),
            (!status.certificate.is_empty()).then_some("Issued"),
        ];
        let duration = spec.expiration_seconds.map_or_else(|| NONE.into(), |seconds| span(seconds.into()));
        let states = joined(states.into_iter().flatten());
        row![metadata.name, age(metadata, now), spec.signer_name, spec.username, duration, states]
    }
}

fn count(status: &Status, r#type: &str) -> usize {
    status.conditions.iter().filter(|condition| condition.r#type == r#type).count()
}

fn fill_times(condition: &mut Condition, before: Option<&Condition>, now: Time) {
    let unchanged_since = before.filter(|it| it.status == condition.status).and_then(|it| it.last_transition_time);
    condition.last_update_time.get_or_insert(now);
    condition.last_transition_time.get_or_insert(unchanged_since.unwrap_or(now));
}

fn check_signer(name: &str, at: &Checker) {
    at.required(name, signer_name);
    if let [domain, _] = name.splitn(3, '/').collect::<Vec<_>>()[..] {
        at.max_bytes(domain.len(), MAX_SUBDOMAIN);
        at.max_bytes(name.len(), MAX_SIGNER_NAME);
    }
}

fn signer_name(name: &str) -> Verdict {
    must(name != "kubernetes.io/legacy-unknown", "the legacy signerName is not allowed via this API version")?;
    let parts = name.split_once('/').filter(|(domain, _)| domain.contains('.'));
    let (domain, path) = parts.ok_or("must be a domain and a path, as in 'example.com/signer-name'")?;
    domain.split('.').try_for_each(dns_label)?;
    path.split('.').try_for_each(dns_subdomain)
}

fn check_conditions(status: &Status, old: &Status, at: &Checker) {
    let mut types = BTreeSet::new();
    at.each(&status.conditions, |condition, at| {
        let r#type = condition.r#type.as_str();
        at.field("type").present(r#type);
        at.field("type").unique(&mut types, r#type);
        let statuses = if LASTING.contains(&r#type) { &["True"] } else { CONDITION_STATUSES };
        at.field("status").required_one_of(&condition.status, statuses);
    });
    if DECISIONS.iter().all(|decision| types.contains(decision)) {
        at.invalid(Omitted, "Approved and Denied conditions are mutually exclusive");
    }
    for lost in LASTING.into_iter().filter(|lasting| count(status, lasting) < count(old, lasting)) {
        at.forbidden(format_args!("updates may not remove a condition of type {lost:?}"));
    }
}
