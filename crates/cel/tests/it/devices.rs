//! Device selectors.

use coracle_api::json;
use coracle_cel::device::Selector;

fn matches(expression: &str) -> Result<bool, String> {
    let device = crate::parse_yaml(
        "{name: a, attributes: {model: {string: a100}, b.io/firmware: {version: 1.2.0}}, capacity: {memory: {value: 80Gi}}}",
    );
    let selector = Selector::compile(expression).map_err(|cause| cause.to_string())?;
    selector.matches("a.io", &json::from_value(&device).expect("it is a device")).map_err(|cause| cause.to_string())
}

#[test]
fn attributes_are_grouped_by_domain_and_an_unknown_domain_is_empty() {
    for expression in [
        "device.driver == 'a.io' && device.attributes['a.io'].model == 'a100'",
        "cel.bind(b, device.attributes['b.io'], b.firmware.isGreaterThan(semver('1.1.0')))",
        "device.capacity['a.io'].memory.compareTo(quantity('40Gi')) > 0",
        "!has(device.attributes['c.io'].model) && !('c.io' in device.attributes)",
    ] {
        assert_eq!(matches(expression), Ok(true), "{expression}");
    }
}

#[test]
fn a_missing_attribute_or_a_result_that_is_no_bool_is_an_error() {
    assert_eq!(matches("device.attributes['a.io'].colour == 'red'"), Err("no such key: colour".into()));
    assert_eq!(matches("device.attributes['a.io'].model"), Err("the result is a string, not a bool".into()));
}
