//! Which nodes a pod may run on, going by their names and labels.

use std::collections::BTreeMap;

use coracle_api::core::{NodeSelectorRequirement, NodeSelectorTerm, PodSpec};
use coracle_api::selector::{Operator, Requirement, Selector};

/// A pod's node selector together with its required node affinity.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeRequirement {
    selector: Selector,
    /// One of these must match, if the pod has a required affinity at all.
    terms: Option<Vec<NodeTerm>>,
}

/// One term of a node affinity, all of whose requirements must hold.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeTerm {
    labels: Selector,
    name: Vec<Requirement>,
}

impl NodeRequirement {
    pub fn of(spec: &PodSpec) -> Self {
        let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let required =
            affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
        Self {
            selector: Selector::from_labels(&spec.node_selector),
            terms: required.map(|required| required.node_selector_terms.iter().filter_map(NodeTerm::new).collect()),
        }
    }

    pub fn matches(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        self.selector.matches(labels)
            && self.terms.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
    }
}

impl NodeTerm {
    /// There is none for a term that is empty or invalid, since that matches no node.
    pub fn new(term: &NodeSelectorTerm) -> Option<Self> {
        let labels = term.match_expressions.iter().map(|expression| {
            Requirement::new(&expression.key, Operator::named(&expression.operator)?, expression.values.clone()).ok()
        });
        let labels: Selector = labels.collect::<Option<_>>()?;
        let name: Vec<_> = term.match_fields.iter().map(name_requirement).collect::<Option<_>>()?;
        (!labels.is_empty() || !name.is_empty()).then_some(Self { labels, name })
    }

    pub fn matches(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        self.name.iter().all(|requirement| requirement.admits(Some(name))) && self.labels.matches(labels)
    }
}

/// Not made by `Requirement::new`, because a node's name may be longer than a label's value.
fn name_requirement(field: &NodeSelectorRequirement) -> Option<Requirement> {
    let operator = Operator::named(&field.operator).filter(|it| matches!(it, Operator::In | Operator::NotIn))?;
    (field.key == "metadata.name").then(|| Requirement {
        key: field.key.clone(),
        operator,
        values: field.values.clone(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn term(of: &str, key: &str, operator: &str, values: &[&str]) -> Value {
        json!({of: [{"key": key, "operator": operator, "values": values}]})
    }

    #[test]
    fn a_node_must_match_the_selector_and_one_term() {
        let name = "n".repeat(100);
        let labels = [("zone".into(), "a".into()), ("cores".into(), "8".into())].into();
        let label = |key, operator, values| term("matchExpressions", key, operator, values);
        let named = |operator| term("matchFields", "metadata.name", operator, &[&name]);
        for (zone, terms, expected) in [
            ("a", None, true),
            ("b", None, false),
            ("a", Some(json!([])), false),
            ("a", Some(json!([{}])), false),
            ("a", Some(json!([label("zone", "In", &["b"]), label("cores", "Gt", &["7"])])), true),
            ("a", Some(json!([label("cores", "Lt", &["8"])])), false),
            ("a", Some(json!([label("disk", "NotIn", &["ssd"])])), true),
            ("a", Some(json!([label("cores", "Gt", &["few"])])), false),
            ("a", Some(json!([label("cores", "Gt", &["few"]), named("In")])), true),
            ("a", Some(json!([named("NotIn")])), false),
            ("b", Some(json!([named("In")])), false),
        ] {
            let required = terms.map(|terms| json!({"nodeSelectorTerms": terms}));
            let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
            let spec = json!({"nodeSelector": {"zone": zone}, "affinity": affinity});
            let requirement = NodeRequirement::of(&coracle_api::json::from_value(&spec).unwrap());
            assert_eq!(requirement.matches(&name, &labels), expected, "{spec}");
        }
    }
}
