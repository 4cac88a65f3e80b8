//! The kinds of the `admissionregistration` group.

mod expressions;
mod matching;
mod policy;
mod policy_binding;
mod webhooks;

use coracle_api::admissionregistration as api;

use crate::{AnyStrategy, Profile};

pub(crate) static KINDS: &[AnyStrategy] = &[
    AnyStrategy::of::<api::MutatingWebhookConfiguration>(),
    AnyStrategy::of::<api::ValidatingAdmissionPolicy>(),
    AnyStrategy::of::<api::ValidatingAdmissionPolicyBinding>(),
    AnyStrategy::of::<api::ValidatingWebhookConfiguration>(),
];

const PROFILE: Profile =
    Profile { prefixed_finalizers: false, counts_generations: true, unconditional_update: false, ..Profile::USUAL };

const FAILURE_POLICIES: &[&str] = &["Fail", "Ignore"];

/// The cell for a part that is left out.
const UNSET: &str = "<unset>";
