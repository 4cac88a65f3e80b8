//! CEL, and the regular expressions that it and schemas take in Go's syntax.

use std::path::Path;

use coracle_api::json;
use coracle_cel::{Budget, Declared, Environment, Type, Value, pattern};

use super::EDGES;
use crate::{Target, seeds};

/// Far less than a request has, so that running out of it is reached often and soon.
const BUDGET: u64 = 10_000;

pub const EXPRESSIONS: Target = Target {
    name: "cel",
    check: |input| check_expression(&String::from_utf8_lossy(input)),
    writes_files: false,
    examples: || {
        let files =
            ["language", "libraries", "costs"].map(|it| seeds::files(Path::new(&format!("cel/tests/cases/{it}.txt"))));
        let text = String::from_utf8_lossy(&files.concat().concat()).into_owned();
        let cases = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split("  ").nth(1));
        seeds::texts(&Vec::from_iter(cases.flat_map(|case| case.split(" && "))))
    },
    words: &[
        EDGES,
        r"self dyn( ) [ ] {} ? .? : && || in == + - * / % u b' r' ''' \u \x \377 null 0.0/0.0 '' .map(x, .all(x, .size()",
        ".filter(x, .transformMap(k,v, .optMap(x, optional.of( timestamp( duration( '9999-12-31T23:59:59Z' '2562047h'",
        "quantity( '8Ei' .format([ %.255f .getHours( '-23:59' .flatten( .sort() .slice( .lastIndexOf( .tags .groups",
    ],
};

pub const PATTERNS: Target = Target {
    name: "patterns",
    check: |input| check_pattern(&String::from_utf8_lossy(input)),
    writes_files: false,
    examples: || {
        seeds::texts(&[r"^[a-z\d]([-\w]*){2,5}$", r"(?i)\Qa.b\E[[:alpha:]^-]\b", r"[]\x{e9}-\x{ff}]{,|\p{^L}"])
    },
    words: &[r"é 😀 \ [ ] [^ [: :] - { } {1} {1000} ( ) (? (?i) (?P<a> | * ? \Q \E \p{ \x{ \d \B \< \0 && ~~"],
};

thread_local! {
    static SUBJECT: (Declared, serde_json::Value) = {
        let mut file = seeds::documents("cel/tests/cases/subject.yaml").remove(0);
        let schema = json::from_value(&file["schema"]).expect("it is a schema");
        (Declared::of_schema(&schema, false).expect("it has a type"), file["value"].take())
    };
}

/// A refusal says why, and what the checker takes for a `bool` is one.
fn check_expression(source: &str) {
    SUBJECT.with(|(declared, value)| {
        let environment = Environment::new().with("self", declared.clone());
        match environment.compile(source, &[]) {
            Err(refusal) => assert!(!refusal.to_string().is_empty()),
            Ok(program) => {
                let outcome = program.evaluate(&[("self", Value::read(value, declared))], &mut Budget::new(BUDGET));
                let has_dyn = ["dyn", "self.", "[]", "{}", "null", "none"].iter().any(|word| source.contains(word));
                if let Some(value) = outcome.ok().filter(|value| value.as_bool().is_none() && !has_dyn) {
                    assert!(environment.compile(source, &[Type::Bool]).is_err(), "a bool is {value:?}");
                }
            }
        }
    });
}

/// Between `\Q` and `\E`, any text stands for itself.
fn check_pattern(source: &str) {
    if let Ok(regex) = pattern(source) {
        regex.find(source);
    }
    if !source.contains(r"\E") {
        assert!(pattern(&format!(r"^\Q{source}\E$")).expect("a literal is a pattern").is_match(source));
    }
}
