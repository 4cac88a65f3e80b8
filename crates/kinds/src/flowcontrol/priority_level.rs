//! PriorityLevelConfiguration.

use coracle_api::Time;
use coracle_api::flowcontrol::{
    LimitedPriorityLevelConfiguration, PriorityLevelConfiguration, PriorityLevelConfigurationSpec, QueuingConfiguration,
};
use serde_json::Value;

use super::mandatory::{EXEMPT, allows_level};
use super::{PROFILE, check_condition_types, check_member};
use crate::check::{Checker, Omitted, must};
use crate::rules::metadata::keep_metadata;
use crate::rules::numbers::{between, non_negative, positive};
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, NONE, Row, age, row};

const BETA_ANNOTATION: &str = "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares";
/// A flow's hand of queues is dealt from a hash of this many bits.
const HASH_BITS: f64 = 60.0;

impl Strategy for PriorityLevelConfiguration {
    const PROFILE: Profile = Profile {
        columns: &[
            NAME,
            Column::text("Type"),
            Column::text("NominalConcurrencyShares"),
            Column::text("Queues"),
            Column::text("HandSize"),
            Column::text("QueueLengthLimit"),
            AGE,
        ],
        ..PROFILE
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        if let Some(exempt) = &mut self.spec.exempt {
            exempt.nominal_concurrency_shares.get_or_insert(0);
            exempt.lendable_percent.get_or_insert(0);
        }
        let Some(limited) = &mut self.spec.limited else { return };
        limited.nominal_concurrency_shares.get_or_insert(30);
        limited.lendable_percent.get_or_insert(0);
        let Some(queuing) = limited.limit_response.queuing.as_deref_mut() else { return };
        let QueuingConfiguration { queues, hand_size, queue_length_limit } = queuing;
        for (field, default) in [(queues, 64), (hand_size, 8), (queue_length_limit, 50)] {
            if *field == 0 {
                *field = default;
            }
        }
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _context: Context) {
        if part == Part::Status {
            keep_metadata(&mut self.metadata, &old.metadata);
        }
    }

    fn validate(&self, at: &Checker) {
        at.field("metadata.annotations")
            .absent(self.metadata.annotations.get(BETA_ANNOTATION), format_args!("may not hold {BETA_ANNOTATION}"));
        check_spec(&self.metadata.name, &self.spec, &at.field("spec"));
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        check_condition_types(self.status.conditions.iter().map(|condition| &condition.r#type), at);
    }

    fn row(&self, now: Time) -> Row {
        let cell = |number: Option<i32>| number.map_or_else(|| NONE.into(), Value::from);
        let limited = self.spec.limited.as_deref();
        let queuing = limited.and_then(|limited| limited.limit_response.queuing.as_deref());
        row![
            self.metadata.name,
            self.spec.r#type,
            cell(limited.and_then(|limited| limited.nominal_concurrency_shares)),
            cell(queuing.map(|queuing| queuing.queues)),
            cell(queuing.map(|queuing| queuing.hand_size)),
            cell(queuing.map(|queuing| queuing.queue_length_limit)),
            age(&self.metadata, now),
        ]
    }
}

fn check_spec(name: &str, spec: &PriorityLevelConfigurationSpec, at: &Checker) {
    let is_exempt = spec.r#type == "Exempt";
    if is_exempt != (name == EXEMPT) {
        at.field("type").invalid(&spec.r#type, "must be Exempt for the level named 'exempt', and for no other");
    }
    if !allows_level(name, spec) {
        at.invalid(Omitted, format_args!("is fixed for the level {name:?}"));
    }
    if !at.field("type").one_of(&spec.r#type, &["Exempt", "Limited"]) {
        return;
    }
    check_member(!is_exempt, &spec.limited, &at.field("limited"), check_limited);
    if spec.exempt.is_some() {
        check_member(is_exempt, &spec.exempt, &at.field("exempt"), |exempt, at| {
            check_shares(exempt.nominal_concurrency_shares, exempt.lendable_percent, at);
        });
    }
}

fn check_shares(nominal: Option<i32>, lendable_percent: Option<i32>, at: &Checker) {
    at.field("nominalConcurrencyShares").check(nominal, non_negative);
    at.field("lendablePercent").check(lendable_percent, between(0, 100));
}

fn check_limited(limited: &LimitedPriorityLevelConfiguration, at: &Checker) {
    check_shares(limited.nominal_concurrency_shares, limited.lendable_percent, at);
    at.field("borrowingLimitPercent").check(limited.borrowing_limit_percent, non_negative);
    let (response, at) = (&limited.limit_response, at.field("limitResponse"));
    if at.field("type").one_of(&response.r#type, &["Queue", "Reject"]) {
        check_member(response.r#type == "Queue", &response.queuing, &at.field("queuing"), check_queuing);
    }
}

fn check_queuing(&QueuingConfiguration { queues, hand_size, queue_length_limit }: &QueuingConfiguration, at: &Checker) {
    at.field("queueLengthLimit").check(queue_length_limit, positive);
    at.field("queues").check(queues, between(1, 10_000_000));
    at.field("handSize").check(hand_size, |size| {
        positive(size)?;
        must(hand_size <= queues, "must not be greater than queues")?;
        must(f64::from(queues).log2() * f64::from(hand_size) <= HASH_BITS, "times log2(queues) must not exceed 60")
    });
}
