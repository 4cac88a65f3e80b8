//! A pod that says nothing about it stays for five minutes on a node that has failed.

use coracle_api::{
    AnyKind, ApiError,
    core::{Pod, Toleration},
};

use super::{Change, Plugin};
use crate::pipeline::Call;

const TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
const EFFECT: &str = "NoExecute";
const SECONDS: i64 = 300;

pub struct DefaultTolerationSeconds;

impl Plugin for DefaultTolerationSeconds {
    fn mutate(&self, call: &Call, _: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        let Some(pod) = object.downcast_mut::<Pod>().filter(|_| call.endpoint.subresource.is_none()) else {
            return Ok(());
        };
        let tolerations = &mut pod.spec.tolerations;
        for key in TAINTS {
            if !tolerations.iter().any(|it| [key, ""].contains(&&*it.key) && [EFFECT, ""].contains(&&*it.effect)) {
                tolerations.push(Toleration {
                    key: key.into(),
                    operator: "Exists".into(),
                    value: String::new(),
                    effect: EFFECT.into(),
                    toleration_seconds: Some(SECONDS),
                });
            }
        }
        Ok(())
    }
}
