//! A new node gets no pods until it has been seen to be ready.

use coracle_api::{
    AnyKind, ApiError,
    core::{Node, Taint},
};

use super::{Change, Plugin};
use crate::pipeline::Call;

const KEY: &str = "node.kubernetes.io/not-ready";
const EFFECT: &str = "NoSchedule";

pub struct TaintNodesByCondition;

impl Plugin for TaintNodesByCondition {
    fn mutate(&self, _: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        if let Some(node) = object.downcast_mut::<Node>()
            && change.is_create()
            && !node.spec.taints.iter().any(|taint| taint.key == KEY && taint.effect == EFFECT)
        {
            node.spec.taints.push(Taint { key: KEY.into(), effect: EFFECT.into(), ..Taint::default() });
        }
        Ok(())
    }
}
