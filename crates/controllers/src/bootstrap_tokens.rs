//! Deletes the Secrets of bootstrap tokens that have expired.

use coracle_api::core::Secret;
use coracle_api::{ApiError, Kind, Object, Time};
use coracle_client::{Cache, Key, Selection};
use coracle_rules::bootstrap_token::{NAMESPACE, TYPE, expiry};

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan, Propagation};

pub async fn run(executor: Executor) {
    let tokens = executor.informers.in_namespace(NAMESPACE).cache(Selection::all().field("type", TYPE), expiry);
    let queue = crate::queue_of(&tokens);
    executor.run(Cleaner(tokens), queue).await;
}

struct Cleaner(Cache<Time>);

impl Controller for Cleaner {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        Ok(self.0.get(key).map(|token| plan(&token.object, token.summary, Time::now())).unwrap_or_default())
    }
}

fn plan(secret: &Object, expiry: Time, now: Time) -> Plan {
    if now < expiry {
        return Plan::default().wake_at(Some(expiry));
    }
    let is_going = secret.meta().deletion_timestamp().is_some();
    Plan::default()
        .then((!is_going).then(|| Action::delete_unchanged(Secret::RESOURCE, secret, Propagation::Background)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{object, outline};

    #[test]
    fn a_token_is_deleted_when_it_expires_and_not_before() {
        let (secret, expiry) = (object::<Secret>(json!({"metadata": {"name": "t"}})), Time::from_seconds(100));
        let early = plan(&secret, expiry, Time::from_seconds(99));
        assert_eq!((outline(&early), early.wake_at), (String::new(), Some(expiry)));
        assert_eq!(outline(&plan(&secret, expiry, expiry)), "delete secrets/t Background");
    }
}
