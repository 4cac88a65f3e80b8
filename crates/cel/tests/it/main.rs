//! Runs the files under `tests/cases`. Each line is a comment that states a rule, or one of these:
//!
//! - `true  EXPRESSION`
//! - `fails  EXPRESSION  ::  PART OF THE ERROR`
//! - `refused  EXPRESSION  ::  PART OF THE COMPILER'S ERROR`
//! - `costs  EXPRESSION  ::  THE ESTIMATE`

mod admission;
mod devices;
mod hostile;

use coracle_api::{json, yaml};
use coracle_cel::limits::REQUEST_BUDGET;
use coracle_cel::{Budget, Declared, Environment, Type, Value};
use serde_json::Value as Json;

struct Subject {
    declared: Declared,
    value: Json,
    budget: u64,
}

impl Subject {
    fn load() -> Self {
        let mut file = parse_yaml(include_str!("../cases/subject.yaml"));
        let schema = json::from_value(&file["schema"]).expect("it is a schema");
        Self {
            declared: Declared::of_schema(&schema, false).expect("it has a type"),
            value: file["value"].take(),
            budget: REQUEST_BUDGET,
        }
    }

    /// The first word of the line that states what comes of `expression`, and the detail.
    fn outcome(&self, expression: &str, estimate_only: bool) -> (&'static str, String) {
        let program = match Environment::new().with("self", self.declared.clone()).compile(expression, &[Type::Bool]) {
            Ok(program) if estimate_only => return ("costs", program.max_cost().to_string()),
            Ok(program) => program,
            Err(cause) => return ("refused", cause.to_string()),
        };
        let variables = [("self", Value::read(&self.value, &self.declared))];
        match program.evaluate(&variables, &mut Budget::new(self.budget)) {
            Ok(value) => (if value.as_bool() == Some(true) { "true" } else { "false" }, String::new()),
            Err(cause) => ("fails", cause.to_string()),
        }
    }
}

fn parse_yaml(text: &str) -> Json {
    yaml::parse(text.as_bytes()).expect("it is YAML").0
}

fn check(cases: &str) {
    let subject = Subject::load();
    let mut wrong = Vec::new();
    for (word, rest) in cases.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once("  ")) {
        let (expression, expected) = rest.split_once("  ::  ").unwrap_or((rest, ""));
        let (outcome, detail) = subject.outcome(expression, word == "costs");
        if outcome != word || !detail.contains(expected) || (word == "costs" && detail != expected) {
            wrong.push(format!("{word}  {rest}\n    but {outcome}: {detail}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_language_does_what_its_cases_state() {
    check(include_str!("../cases/language.txt"));
}

#[test]
fn the_libraries_do_what_their_cases_state() {
    check(include_str!("../cases/libraries.txt"));
}

#[test]
fn estimates_are_those_of_upstream() {
    check(include_str!("../cases/costs.txt"));
}
