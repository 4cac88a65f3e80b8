//! Keeps an autoscaler from flapping, and to the pace and the bounds that it sets.

use coracle_api::Time;
use coracle_api::autoscaling::{HPAScalingRules, HorizontalPodAutoscalerSpec};

use crate::waits::end_of_wait;

const USUAL_DOWN_WINDOW: i32 = 300;

/// What an autoscaler has wanted and done of late. Only what a window or a period still covers is kept.
#[derive(Debug, Default)]
pub struct History {
    recommendations: Vec<(Time, i32)>,
    changes: Vec<Change>,
    has_begun: bool,
}

#[derive(Debug)]
struct Change {
    at: Time,
    from: i32,
    to: i32,
    is_confirmed: bool,
}

/// What has held a number of replicas back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Most,
    Fewest,
    PaceUp,
    PaceDown,
}

impl History {
    /// After a restart nothing is known of the last minutes, so they are taken to have wanted what there is.
    pub fn observe(&mut self, current: i32, now: Time) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.recommendations.push((now, current));
        }
        // A change that has left no trace was refused.
        self.changes.retain(|change| change.is_confirmed || change.from != current);
        self.changes.iter_mut().for_each(|change| change.is_confirmed = true);
    }

    pub fn note_change(&mut self, spec: &HorizontalPodAutoscalerSpec, from: i32, to: i32, now: Time) {
        let policies = [rules(spec, true), rules(spec, false)].into_iter().flatten().flat_map(|rules| &rules.policies);
        let longest = policies.map(|policy| policy.period_seconds).max().unwrap_or(0);
        self.changes.retain(|change| is_within(change.at, longest, now));
        self.changes.push(Change { at: now, from, to, is_confirmed: false });
    }

    /// Follows `wanted` only as far as every recommendation in the window of that direction agrees.
    pub fn stabilize(&mut self, spec: &HorizontalPodAutoscalerSpec, current: i32, wanted: i32, now: Time) -> i32 {
        let window = |is_up, usual| rules(spec, is_up).and_then(|it| it.stabilization_window_seconds).unwrap_or(usual);
        let (up, down) = (window(true, 0), window(false, USUAL_DOWN_WINDOW));
        self.recommendations.retain(|&(at, count)| is_within(at, up.max(down), now) && (at, count) != (now, wanted));
        let within = |seconds| {
            self.recommendations.iter().filter(move |(at, _)| is_within(*at, seconds, now)).map(|(_, count)| *count)
        };
        let (lowest, highest) = (within(up).fold(wanted, i32::min), within(down).fold(wanted, i32::max));
        self.recommendations.push((now, wanted));
        if spec.behavior.is_some() { current.clamp(lowest, highest) } else { highest }
    }

    /// `current` is within the bounds.
    pub fn limit(
        &self,
        spec: &HorizontalPodAutoscalerSpec,
        current: i32,
        wanted: i32,
        now: Time,
    ) -> (i32, Option<Limit>) {
        let is_up = wanted > current;
        let reach = match rules(spec, is_up) {
            Some(rules) => self.reach(rules, is_up, current, now),
            None if is_up => current.saturating_mul(2).max(4),
            None => 0,
        };
        let fewest = spec.min_replicas.unwrap_or(1);
        let (furthest, limit) = match is_up {
            true if reach < spec.max_replicas => (reach.max(current), Limit::PaceUp),
            true => (spec.max_replicas, Limit::Most),
            false if reach > fewest => (reach.min(current), Limit::PaceDown),
            false => (fewest, Limit::Fewest),
        };
        let is_beyond = if is_up { wanted > furthest } else { wanted < furthest };
        if is_beyond { (furthest, Some(limit)) } else { (wanted, None) }
    }

    /// How far the policies of one direction allow to go.
    fn reach(&self, rules: &HPAScalingRules, is_up: bool, current: i32, now: Time) -> i32 {
        let sign = if is_up { 1 } else { -1 };
        let steps = rules.policies.iter().map(|policy| {
            let recent = self.changes.iter().filter(|change| is_within(change.at, policy.period_seconds, now));
            let start = (i64::from(current) - recent.map(|it| i64::from(it.to - it.from)).sum::<i64>()).max(0);
            let value = i64::from(policy.value);
            let step =
                if policy.r#type == "Pods" { value } else { start.saturating_mul(value).saturating_add(99) / 100 };
            step + sign * (start - i64::from(current))
        });
        let step = match rules.select_policy.as_deref() {
            Some("Disabled") => None,
            Some("Min") => steps.min(),
            _ => steps.max(),
        };
        (i64::from(current) + sign * step.unwrap_or(0)).try_into().unwrap_or(if is_up { i32::MAX } else { 0 })
    }
}

fn rules(spec: &HorizontalPodAutoscalerSpec, is_up: bool) -> Option<&HPAScalingRules> {
    let behavior = spec.behavior.as_ref()?;
    if is_up { behavior.scale_up.as_deref() } else { behavior.scale_down.as_deref() }
}

fn is_within(at: Time, seconds: i32, now: Time) -> bool {
    end_of_wait(at, seconds.into(), now) > now
}
