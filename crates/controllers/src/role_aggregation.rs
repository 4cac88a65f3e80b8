//! Gives each ClusterRole that has an aggregation rule the rules of the ClusterRoles that it selects.

use coracle_api::rbac::{ClusterRole, PolicyRule};
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Object};
use coracle_client::{Cache, Key, Selection, WorkQueue};

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

pub async fn run(executor: Executor) {
    let roles = executor.informers.cache(Selection::all(), |role| Some(selectors(role)));
    let (aggregated, queue) = (roles.index(|role| role.summary.is_some().then_some(())), WorkQueue::default());
    let woken = queue.clone();
    roles.on_change(move |_, _| aggregated.get(&()).iter().for_each(|role| woken.add(role.key.clone())));
    roles.synced().await;
    executor.run(Aggregator(roles), queue).await;
}

fn selectors(role: &ClusterRole) -> Option<Vec<Selector>> {
    Some(role.aggregation_rule.as_ref()?.cluster_role_selectors.iter().flat_map(Selector::try_from).collect())
}

struct Aggregator(Cache<Option<Vec<Selector>>>);

impl Controller for Aggregator {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(role) = self.0.get(key) else { return Ok(Plan::default()) };
        plan(role.object.decode()?, &Vec::from_iter(self.0.list().iter().map(|role| role.object.clone())))
    }
}

/// `all` is in the order of names.
fn plan(role: ClusterRole, all: &[Object]) -> Result<Plan, ApiError> {
    let Some(selectors) = selectors(&role) else { return Ok(Plan::default()) };
    let mut rules = Vec::<PolicyRule>::new();
    for selector in selectors {
        for source in all.iter().filter(|it| it.name() != role.metadata.name && selector.matches_object(it)) {
            for rule in source.decode::<ClusterRole>()?.rules {
                if !rules.contains(&rule) {
                    rules.push(rule);
                }
            }
        }
    }
    Ok(Plan::default().then((rules != role.rules).then(|| Action::update(ClusterRole { rules, ..role }))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::World;

    #[test]
    fn a_role_has_each_rule_of_the_others_that_it_selects_once_and_no_more() {
        let mut world = World::default();
        let rules = |verbs: &[&str]| Vec::from_iter(verbs.iter().map(|verb| json!({"verbs": [verb]})));
        for (name, tier, verbs) in [("a", "x", &["get", "list"][..]), ("b", "x", &["get"]), ("c", "y", &["delete"])] {
            world.add::<ClusterRole>(
                json!({"metadata": {"name": name, "labels": {"tier": tier}}, "rules": rules(verbs)}),
            );
        }
        world.add::<ClusterRole>(json!({
            "metadata": {"name": "all", "labels": {"tier": "x"}},
            "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"tier": "x"}}]},
            "rules": rules(&["stale"]),
        }));
        let planner = |name: &'static str| {
            move |world: &World| {
                let all = Vec::from_iter(world.all::<ClusterRole>().iter().map(|role| Object::new(role)));
                plan(world.get(name), &all).unwrap()
            }
        };
        assert_eq!(world.settle(planner("all")), ["update clusterroles/all"]);
        assert_eq!(
            Vec::from_iter(world.get::<ClusterRole>("all").rules.into_iter().flat_map(|it| it.verbs)),
            ["get", "list"]
        );
        assert_eq!(world.settle(planner("a")), [""; 0]);
    }
}
