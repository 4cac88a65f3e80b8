use coracle_api::Time;
use coracle_api::certificates::{
    CertificateSigningRequest as Request, CertificateSigningRequestCondition as Condition,
};
use coracle_pki::{Authority, SigningRequest, Terms};
use coracle_rules::membership::NODE_USER_PREFIX;

use super::signers::Signer;
use crate::plan::{Action, Plan};

const APPROVED: &str = "Approved";
const DENIED: &str = "Denied";
const FAILED: &str = "Failed";
const NAME_IN_USE: &str = "Another machine is the node of that name. If it is gone, delete its Node first.";

/// Times are in seconds.
const HOUR: i64 = 3600;
const LONGEST_LIFE: i64 = 365 * 24 * HOUR;
const SHORTEST_LIFE: i64 = 600;
/// For peers whose clocks are behind. It is taken from a long life, and added to a short one.
const BACKDATING: i64 = 300;
const LONG_LIFE: i64 = 8 * HOUR;
const KEPT_WHEN_PENDING: i64 = 24 * HOUR;
const KEPT_WHEN_SETTLED: i64 = HOUR;
const LONGEST_PAUSE: i64 = 600;

/// A well-formed request for a node's certificate, which may be settled with no person's say.
pub enum Petition {
    Renewal,
    /// From someone else, for the node of this name.
    Joining(String),
    Serving(Box<SigningRequest>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Approved(&'static str),
    NameInUse,
}

pub fn petition(request: &Request) -> Option<Petition> {
    let spec = &request.spec;
    let signer = Signer::named(&spec.signer_name).filter(|_| is_open(request) && !has(request, APPROVED))?;
    let asked = SigningRequest::parse(&spec.request).ok().filter(|asked| signer.check(asked, &spec.usages).is_ok())?;
    match (signer, asked.common_name == spec.username) {
        (Signer::NodeClient, true) => Some(Petition::Renewal),
        (Signer::NodeClient, false) => {
            Some(Petition::Joining(asked.common_name.strip_prefix(NODE_USER_PREFIX)?.into()))
        }
        (Signer::NodeServer, true) => Some(Petition::Serving(asked.into())),
        _ => None,
    }
}

/// `verdict` is that on the request's [`petition`].
pub fn plan(request: Request, verdict: Option<Verdict>, authority: &Authority, now: Time) -> Plan {
    let expiry = expiry(&request);
    if expiry.is_some_and(|expiry| expiry <= now) {
        return Plan::default().then([Action::delete(&request)]);
    }
    match (verdict, Signer::named(&request.spec.signer_name)) {
        (Some(verdict), _) => {
            let settled = match verdict {
                Verdict::Approved(why) => with_condition(request, APPROVED, "AutoApproved", why.into()),
                Verdict::NameInUse => with_condition(request, DENIED, "NodeExists", NAME_IN_USE.into()),
            };
            Plan::default().then([Action::update_subresource("approval", settled)])
        }
        (None, Some(signer)) if is_open(&request) && has(&request, APPROVED) => {
            Plan::default().then([Action::update_status(answer(request, signer, authority, now))])
        }
        // Nothing tells when an authorizer's answer changes, so it is asked again, ever more rarely.
        _ if petition(&request).is_some() => {
            let age = request.metadata.creation_timestamp.map_or(0, |created| now.seconds() - created.seconds());
            Plan::default().wake_at(Some(now.plus_seconds(age.clamp(1, LONGEST_PAUSE))))
        }
        _ => Plan::default().wake_at(expiry),
    }
}

fn has(request: &Request, condition: &str) -> bool {
    request.status.conditions.iter().any(|it| it.r#type == condition)
}

/// Whether it may still get a certificate.
fn is_open(request: &Request) -> bool {
    request.status.certificate.is_empty() && !has(request, DENIED) && !has(request, FAILED)
}

/// When the request is deleted. One that is approved stays for as long as its signer takes.
fn expiry(Request { metadata, status, .. }: &Request) -> Option<Time> {
    if status.conditions.is_empty() {
        return metadata.creation_timestamp.map(|created| created.plus_seconds(KEPT_WHEN_PENDING));
    }
    let is_issued = !status.certificate.is_empty();
    let settles = |it: &&Condition| [DENIED, FAILED].contains(&&*it.r#type) || (is_issued && it.r#type == APPROVED);
    let settled = status.conditions.iter().filter(settles).filter_map(|it| it.last_update_time).min()?;
    let kept = settled.plus_seconds(KEPT_WHEN_SETTLED);
    Some(coracle_pki::expiry(&status.certificate).map_or(kept, |end| kept.min(Time::from_seconds(end))))
}

fn answer(mut request: Request, signer: Signer, authority: &Authority, now: Time) -> Request {
    let spec = &request.spec;
    let life = spec.expiration_seconds.map_or(LONGEST_LIFE, i64::from).clamp(SHORTEST_LIFE, LONGEST_LIFE);
    let start = now.seconds() - BACKDATING;
    let validity = start..=life + if life < LONG_LIFE { now.seconds() } else { start };
    let issued = SigningRequest::parse(&spec.request).map_err(|cause| cause.to_string()).and_then(|asked| {
        let usages = signer.check(&asked, &spec.usages)?;
        authority.sign(&asked, &Terms { usages, validity }).map_err(|cause| cause.to_string())
    });
    match issued {
        Ok(certificate) => {
            request.status.certificate = certificate.into();
            request
        }
        Err(cause) => with_condition(request, FAILED, "SignerValidationFailure", cause),
    }
}

/// The server fills in the times.
fn with_condition(mut request: Request, r#type: &str, reason: &str, message: String) -> Request {
    let (r#type, status, reason) = (r#type.into(), "True".into(), reason.into());
    request.status.conditions.push(Condition { r#type, status, reason, message, ..Condition::default() });
    request
}
