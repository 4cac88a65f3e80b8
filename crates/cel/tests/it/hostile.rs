//! No expression may panic, overflow the stack, or take time and memory without bound.

use coracle_cel::{Budget, Environment, EvalError, Value};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::Subject;

/// Half of what a thread of the server has.
pub fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(test).expect("a thread starts");
    thread.join().expect("the test passes");
}

#[test]
fn nesting_is_refused_past_its_limit_and_fits_the_stack_below_it() {
    on_small_stack(|| {
        let subject = Subject::load();
        let shapes = [
            ("(", ")"),
            ("[", "]"),
            ("{1: ", "}"),
            ("dyn(", ")"),
            ("", " + 1"),
            ("1 * (", ")"),
            ("true ? 1 : ", ""),
            ("[0].map(x, ", ")"),
            ("optional.of(1).optMap(x, ", ")"),
        ];
        for (open, close) in shapes {
            let nested = |times: usize| format!("type({}1{}) != bool", open.repeat(times), close.repeat(times));
            for times in [60, 120] {
                let (outcome, detail) = subject.outcome(&nested(times), false);
                assert!(outcome == "true" || (times > 60 && detail.contains("at most")), "{open}{close}: {detail}");
            }
            assert!(subject.outcome(&nested(3000), false).1.contains("nested at most"), "{open}{close}");
        }
        assert_eq!(subject.outcome(&format!("{}true", "true && ".repeat(10_000)), false).0, "true");
        assert!(subject.outcome(&"1".repeat(100_001), false).1.contains("at most 100000 characters"));
    });
}

#[test]
fn a_pattern_that_would_take_minutes_to_fold_is_refused() {
    let refusal = coracle_cel::pattern(&format!("(?i){}", "[ -\u{10ffff}]".repeat(5000))).unwrap_err();
    assert!(refusal.contains("too large"), "{refusal}");
}

#[test]
fn a_type_that_doubles_at_each_step_is_refused() {
    let expression = format!("[1]{}.size() == 1", ".map(x, {x: x})".repeat(60));
    assert!(Subject::load().outcome(&expression, false).1.contains("a type may have at most"));
}

#[test]
fn work_that_has_no_price_upstream_still_meets_the_limit() {
    let mut subject = Subject::load();
    subject.value["text"] = "a".repeat(1 << 20).into();
    subject.value["many"] = json!(vec![0; 20_000]);
    let outcome = subject.outcome("self.many.all(a, self.text.contains('b') || true)", false);
    assert_eq!(outcome, ("fails", EvalError::CallLimit.to_string()));
    // A smaller budget shows the same, sooner.
    subject.budget = 150_000;
    subject.value["text"] = "a".repeat(300_000).into();
    for expression in [
        "self.many.all(a, self.many.all(b, a == b))".to_owned(),
        "self.many.all(a, size(self.text) > 0)".into(),
        "self.many.all(a, [self.many] == [self.many])".into(),
        "self.text.replace('a', self.text) != ''".into(),
        "self.many.map(a, self.text).join() != ''".into(),
        "self.text.matches('(a|b){999}c')".into(),
        "self.many.all(a, !'a'.matches(self.name + '\\\\pL{500}'))".into(),
        format!("[[1]]{}.size() > 0", ".map(x, x + x)".repeat(60)),
        format!("[dyn(1)]{}.all(x, x == x)", ".map(x, dyn([x, x]))".repeat(60)),
        format!("[dyn(1)]{}.all(x, '%s'.format([x]) != '')", ".map(x, dyn([x, x]))".repeat(60)),
    ] {
        let outcome = subject.outcome(&format!("{expression} || true"), false);
        assert_eq!(outcome, ("fails", EvalError::OutOfBudget.to_string()), "{expression}");
    }
}

#[test]
fn evaluations_share_a_budget() {
    let subject = Subject::load();
    let environment = Environment::new().with("self", subject.declared.clone());
    let program = environment.compile("self.numbers.all(n, n > 0)", &[]).expect("it compiles");
    let (variables, mut budget) = ([("self", Value::read(&subject.value, &subject.declared))], Budget::new(40));
    let outcomes = [(); 3].map(|()| program.evaluate(&variables, &mut budget).map(|value| value.as_bool()));
    assert_eq!(outcomes, [Ok(Some(true)), Ok(Some(true)), Err(EvalError::OutOfBudget)]);
}

/// Calls of every function on arguments of every type, which `dyn` lets past the checker.
fn calls() -> impl Strategy<Value = String> {
    let split = |words: &'static str| prop::sample::select(words.split(' ').collect::<Vec<_>>());
    let leaves = split(concat!(
        "0 -1 2 9223372036854775807 -9223372036854775808 18446744073709551615u 0.0/0.0 1e308 '' 'é' '%é' '%.9' '-99:99' ",
        "'[é' '\\\\é' '1e999' '//[é' b'\\xff' null self self.tags self.labels self.seen self.groups[0] [] {} ",
        "optional.none() duration('2562047h') quantity('8Ei') ip('::1') cidr('::/0') url('/a') semver('1.0.0') format.uuid()"
    ));
    leaves.prop_map(|leaf| format!("dyn({leaf})")).prop_recursive(3, 12, 3, move |inner| {
        let functions =
            split("int uint double string duration timestamp quantity url semver ip cidr size sets.contains");
        let methods = split(concat!(
            "charAt substring indexOf lastIndexOf replace split join format matches findAll sum min getHours add sub ",
            "compareTo containsIP validate getQuery orValue first unwrapOpt"
        ));
        let args = prop::collection::vec(inner.clone(), 0..3).prop_map(|args| args.join(","));
        prop_oneof![
            (functions, args.clone()).prop_map(|(name, args)| format!("dyn({name}({args}))")),
            (inner.clone(), methods, args).prop_map(|(target, name, args)| format!("dyn({target}.{name}({args}))")),
            (inner.clone(), split("+ - * / % < == in"), inner.clone())
                .prop_map(|(a, op, b)| format!("dyn({a} {op} {b})")),
            (inner.clone(), inner).prop_map(|(a, b)| format!("dyn({a}[{b}])")),
        ]
    })
}

#[test]
fn no_text_and_no_call_panics() {
    let subject = Subject::load();
    let config = Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let text = "[-a-cerux019é'\"\\\\.,?:!=&|(){}\\[\\]^$dQE \n]{0,16}";
    proptest!(config, |(call in calls(), text in text)| {
        prop_assert_ne!(subject.outcome(&format!("type({call}) == bytes || true"), false).0, "false");
        prop_assert_ne!(subject.outcome(&format!("{text} == 0 || true"), true).0, "false");
        prop_assert!(coracle_cel::pattern(&text).map_or_else(|cause| !cause.is_empty(), |_| true));
    });
}
