//! Checks a schema's rules when it is stored: that they compile, and that no object can make them cost too much.

use std::cmp::Reverse;

use coracle_cel::limits::{ESTIMATED_RULE_COST, ESTIMATED_SCHEMA_COST};
use coracle_merge::schema::ListType;

use super::rules::Rule;
use super::{Schema, field_path};
use crate::check::{Checker, Omitted, Reason};

/// How many of the dearest expressions are named when the whole schema costs too much.
const NAMED_EXPRESSIONS: usize = 4;

/// The values that a schema describes within one object.
#[derive(Clone, Copy)]
struct Values {
    /// How many there can be, if every list and map around them has a bound.
    most: Option<u64>,
    /// Whether each can be paired with the one that it replaces.
    have_past: bool,
}

#[derive(Default)]
struct Estimate {
    total: u64,
    /// Each expression that takes a hundredth of the limit or more, with its path below the schema.
    dear: Vec<(u64, String)>,
}

impl Schema {
    /// `at` is the place of this schema in its definition.
    pub fn check_rule_definitions(&self, at: &Checker) {
        let mut estimate = Estimate::default();
        estimate.walk(self, Values { most: Some(1), have_past: true }, at);
        if estimate.total > ESTIMATED_SCHEMA_COST {
            estimate.dear.sort_by_key(|(cost, _)| Reverse(*cost));
            let prefix = format!("{at}.");
            for (_, path) in estimate.dear.iter().take(NAMED_EXPRESSIONS) {
                at.field(path.trim_start_matches(&prefix)).forbidden("contributed to the cost of the entire schema");
            }
            exceeds("estimated rule cost total for entire OpenAPIv3 schema", estimate.total, ESTIMATED_SCHEMA_COST, at);
        }
    }
}

impl Estimate {
    fn walk(&mut self, schema: &Schema, values: Values, at: &Checker) {
        if !schema.has_rules {
            return;
        }
        let rules = at.field("x-kubernetes-validations");
        match schema.rules.first().filter(|_| !at.is_refused()).map(|rule| &rule.declared) {
            Some(Some(declared)) => {
                let times = values.most.unwrap_or_else(|| declared.max_cardinality());
                rules.each(&schema.rules, |rule, at| self.rule(rule, schema, times, values.have_past, at));
            }
            Some(None) => {
                rules.report(Reason::Internal, &Omitted, &"rules need a schema that gives their value a type")
            }
            None => {}
        }
        let most = values.most.zip(schema.most_children()).map(|(outer, inner)| outer.saturating_mul(inner));
        let inside = Values { most, have_past: values.have_past && !schema.has_unknown_map_type };
        schema.properties.iter().for_each(|(name, it)| self.walk(it, inside, &at.field("properties").key(name)));
        schema.others.iter().for_each(|others| self.walk(others, inside, &at.field("additionalProperties")));
        let have_past = values.have_past && schema.list_type == Some(ListType::Map);
        schema.items.iter().for_each(|items| self.walk(items, Values { have_past, most }, &at.field("items")));
    }

    fn rule(&mut self, rule: &Rule, schema: &Schema, times: u64, has_past: bool, at: &Checker) {
        if let Err(cause) = field_path::resolve(schema, &rule.source.field_path) {
            return at
                .field("fieldPath")
                .invalid(&rule.source.field_path, format_args!("must be a valid path: {cause}"));
        }
        let (compiled, at_rule) = (rule.compiled(), at.field("rule"));
        let uses_old = compiled.condition.as_ref().is_ok_and(|program| program.uses("oldSelf"));
        if uses_old && !has_past {
            at_rule.invalid(&rule.source.rule, "oldSelf cannot be used on the uncorrelatable portion of the schema");
        } else if !uses_old && rule.source.optional_old_self.is_some() {
            at.field("optionalOldSelf").invalid(Omitted, "may not be set if oldSelf is not used in rule");
        }
        match &compiled.condition {
            Ok(program) => self.add("estimated rule cost", program.max_cost().saturating_mul(times), &at_rule),
            Err(cause) => return at_rule.invalid(&rule.source.rule, cause),
        }
        let at = at.field("messageExpression");
        match &compiled.message {
            Some(Ok(program)) => self.add("estimated messageExpression cost", program.max_cost(), &at),
            Some(Err(cause)) => at.invalid(Omitted, format_args!("messageExpression {cause}")),
            None => {}
        }
    }

    fn add(&mut self, what: &str, cost: u64, at: &Checker) {
        self.total = self.total.saturating_add(cost);
        if cost >= ESTIMATED_SCHEMA_COST / 100 {
            self.dear.push((cost, at.to_string()));
        }
        if cost > ESTIMATED_RULE_COST {
            exceeds(what, cost, ESTIMATED_RULE_COST, at);
        }
    }
}

fn exceeds(what: &str, cost: u64, limit: u64, at: &Checker) {
    let factor = cost as f64 / limit as f64;
    let factor = if factor > 100.0 { "more than 100".into() } else { format!("{factor:.2}") };
    let advice = "simplify the rule, or add maxItems, maxProperties and maxLength to the lists, maps and strings";
    at.forbidden(format_args!("{what} exceeds budget by factor of {factor}x ({advice})"));
}
