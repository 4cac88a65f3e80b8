//! What is wanted of a volume, what has been done to it, and the step that follows from the two. No I/O.
//!
//! The fields that are serialized outlast a restart.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::Quantity;
use coracle_client::Cache;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::spec::Spec;
use super::{Failure, RETRY};
use crate::{Place, Tokens};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VolumeId {
    pub driver: String,
    pub handle: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Volume {
    pub id: VolumeId,
    /// It is listed in the node's `volumesInUse` for as long as it is known.
    pub needs_attachment: bool,
    /// Empty while it is not staged.
    pub staging: PathBuf,
    pub staged: Progress,
    /// By the path at which each is published.
    pub uses: BTreeMap<PathBuf, Use>,
    #[serde(skip)]
    pub unstaging: Timer,
    #[serde(skip)]
    pub growth: Growth,
}

/// A volume in one pod.
#[derive(Default, Serialize, Deserialize)]
pub struct Use {
    pub pod_uid: String,
    pub published: Progress,
    /// The pod's `fsGroup` has been applied.
    pub has_group: bool,
    /// `down` has unmounted it behind the driver's back.
    pub is_cut_off: bool,
    #[serde(skip)]
    pub wish: Wish,
    /// Unknown after a restart, until the pod asks again.
    #[serde(skip)]
    pub spec: Option<Arc<Spec>>,
    /// How the last wish failed.
    #[serde(skip)]
    pub failure: Option<Failure>,
    #[serde(skip)]
    pub republish_at: Option<Instant>,
    #[serde(skip)]
    pub tokens: Tokens,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    #[default]
    Absent,
    /// The driver has been asked. Only another call, or the reverse one, can settle it.
    Uncertain,
    Done,
}

/// Each wish gets one attempt. Whoever has it wishes again after a failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wish {
    #[default]
    None,
    SetUp,
    TearDown,
}

/// When work that is tried until it succeeds is next due.
#[derive(Clone, Copy, Default)]
pub struct Timer {
    pub at: Option<Instant>,
    pub failures: u32,
}

impl Timer {
    pub fn after(delay: Duration) -> Self {
        Self { at: Some(Instant::now() + delay), failures: 0 }
    }

    pub fn back_off(&mut self) {
        *self = Self { failures: self.failures.saturating_add(1), ..Self::after(RETRY.delay(self.failures)) };
    }

    /// Does not cut a back-off short, since a failure may itself be what changed the claim.
    pub fn wake(&mut self) {
        if self.failures == 0 {
            *self = Self::after(Duration::ZERO);
        }
    }
}

#[derive(Default)]
pub struct Growth {
    pub timer: Timer,
    /// The watch of the claim, if the driver can expand.
    pub claim: Option<Cache<()>>,
    /// The size to which it is known to have grown on this node.
    pub reached: Quantity,
    /// A size that it cannot reach until it is mounted again.
    pub blocked: Option<Quantity>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    SetUp(PathBuf),
    TearDown(PathBuf),
    Republish(PathBuf),
    Expand(PathBuf),
    Unstage,
    Forget,
    Rest(Option<Instant>),
}

impl Volume {
    pub fn place(&self, target: PathBuf) -> Place {
        Place { handle: self.id.handle.clone(), staging: self.staging.clone(), target }
    }

    /// A restart may have been the host's, so nothing that was done before it is taken for granted.
    pub fn doubt(&mut self) {
        let all = self.uses.values_mut().map(|it| &mut it.published).chain([&mut self.staged]);
        all.filter(|it| **it == Progress::Done).for_each(|it| *it = Progress::Uncertain);
    }

    /// Whether there is anything that would have to be undone.
    pub fn has_traces(&self) -> bool {
        self.staged != Progress::Absent || self.uses.values().any(|it| it.published != Progress::Absent)
    }

    pub fn plan(&self, now: Instant) -> Step {
        let wishing = |wish| self.uses.iter().find(|(_, it)| it.wish == wish).map(|(target, _)| target.clone());
        if let Some(step) = wishing(Wish::TearDown).map(Step::TearDown).or(wishing(Wish::SetUp).map(Step::SetUp)) {
            return step;
        }
        let mut timed = Vec::new();
        if self.uses.is_empty() {
            if self.staged == Progress::Absent {
                return Step::Forget;
            }
            timed.push((self.unstaging.at.unwrap_or(now), Step::Unstage));
        }
        let published = || self.uses.iter().filter(|(_, it)| it.published == Progress::Done);
        let is_read_only = |it: &Use| it.spec.as_ref().is_some_and(|spec| spec.request.read_only);
        if let Some((at, (target, _))) = self.growth.timer.at.zip(published().min_by_key(|(_, it)| is_read_only(it))) {
            timed.push((at, Step::Expand(target.clone())));
        }
        timed.extend(published().filter_map(|(target, it)| Some((it.republish_at?, Step::Republish(target.clone())))));
        match timed.into_iter().min_by_key(|(at, _)| *at) {
            Some((at, step)) if at <= now => step,
            later => Step::Rest(later.map(|(at, _)| at)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Progress::{Absent, Done, Uncertain};
    use super::*;

    fn volume(staged: Progress, uses: &[(&str, Progress, Wish)]) -> Volume {
        let uses = uses.iter().map(|&(name, published, wish)| (name.into(), Use { published, wish, ..Use::default() }));
        Volume { staged, uses: uses.collect(), ..Default::default() }
    }

    #[test]
    fn a_volume_is_unstaged_only_when_no_pod_has_or_awaits_it() {
        for (volume, expected) in [
            (volume(Absent, &[("a", Absent, Wish::SetUp)]), Step::SetUp("a".into())),
            (volume(Done, &[("a", Absent, Wish::SetUp), ("b", Done, Wish::TearDown)]), Step::TearDown("b".into())),
            (volume(Done, &[("a", Done, Wish::None)]), Step::Rest(None)),
            (volume(Done, &[("a", Absent, Wish::None)]), Step::Rest(None)),
            (volume(Uncertain, &[("a", Uncertain, Wish::None)]), Step::Rest(None)),
            (volume(Uncertain, &[]), Step::Unstage),
            (volume(Absent, &[]), Step::Forget),
        ] {
            assert_eq!(volume.plan(Instant::now()), expected);
        }
    }

    #[test]
    fn a_change_of_the_claim_does_not_cut_a_back_off_short() {
        let (mut volume, before) = (volume(Done, &[("a", Done, Wish::None)]), Instant::now());
        volume.growth.timer.wake();
        assert_eq!(volume.plan(Instant::now()), Step::Expand("a".into()));
        volume.growth.timer.back_off();
        let due = volume.growth.timer.at;
        volume.growth.timer.wake();
        assert_eq!(volume.plan(before), Step::Rest(due));
    }

    #[test]
    fn after_a_restart_nothing_is_certain_and_a_pod_that_waited_still_counts() {
        let saved = serde_json::to_vec(&volume(Done, &[("a", Done, Wish::TearDown), ("b", Absent, Wish::SetUp)]));
        let mut volume: Volume = serde_json::from_slice(&saved.unwrap()).unwrap();
        volume.doubt();
        let uses = Vec::from_iter(volume.uses.values().map(|it| (it.published, it.wish)));
        assert_eq!((volume.staged, uses), (Uncertain, vec![(Uncertain, Wish::None), (Absent, Wish::None)]));
    }
}
