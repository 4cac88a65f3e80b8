//! The selectors with which classes and claims pick devices.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use coracle_api::resource::{Device, DeviceAttribute};

use crate::declared::Shape;
use crate::error::{Outcome, failure};
use crate::limits::CALL_COST;
use crate::value::{Key, Map};
use crate::{Budget, CompileError, Declared, Environment, EvalError, Program, Type, Value, types};

/// The attributes and capacities of one device.
const MAX_ENTRIES: u64 = 32;

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let sized = |r#type, most| Declared::new(Shape::Plain(r#type), most, 1);
    let by_domain = |value| Declared::map(Declared::map(value, MAX_ENTRIES), MAX_ENTRIES);
    let fields = [
        ("driver", sized(Type::String, 63)),
        ("attributes", by_domain(sized(Type::Dyn, 64))),
        ("capacity", by_domain(Declared::plain(Type::Opaque(types::QUANTITY)))),
    ];
    let mut environment = Environment::new().with("device", Declared::object(fields, 2));
    environment.bindings = true;
    environment
});

#[derive(Debug)]
pub struct Selector(Program);

impl Selector {
    pub fn compile(expression: &str) -> Result<Self, CompileError> {
        ENVIRONMENT.compile(expression, &[Type::Bool, Type::Dyn]).map(Self)
    }

    /// Whether it stays within the limit of one evaluation on any valid device.
    pub fn is_affordable(&self) -> bool {
        self.0.max_cost() <= CALL_COST
    }

    /// Fails if the selector reads an attribute that the device lacks, or gives something other than a bool.
    pub fn matches(&self, driver: &str, device: &Device) -> Result<bool, EvalError> {
        let fields = [
            ("driver", Value::borrowed(driver)),
            ("attributes", by_domain(&device.attributes, driver, attribute)?),
            ("capacity", by_domain(&device.capacity, driver, |it| Ok(Value::Quantity(Rc::new(it.value))))?),
        ];
        let device = Map::of(fields.into_iter().map(|(name, value)| (Key::text(name), value)).collect());
        let result = self.0.evaluate(&[("device", device)], &mut Budget::new(CALL_COST))?;
        result.as_bool().ok_or_else(|| failure(format_args!("the result is a {}, not a bool", result.type_name())))
    }
}

/// A name without a domain is in the driver's.
fn by_domain<'a, T>(
    entries: &'a BTreeMap<String, T>,
    driver: &'a str,
    read: fn(&'a T) -> Outcome<Value<'a>>,
) -> Outcome<Value<'a>> {
    let mut domains = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (name, entry) in entries {
        let (domain, name) = name.split_once('/').unwrap_or((driver, name));
        domains.entry(Key::text(domain)).or_default().insert(Key::text(name), read(entry)?);
    }
    Ok(Map::padded(domains.into_iter().map(|(domain, values)| (domain, Map::of(values))).collect()))
}

fn attribute(attribute: &DeviceAttribute) -> Outcome<Value<'_>> {
    let DeviceAttribute { int, bool, string, version } = attribute;
    match int.map(Value::Int).or(bool.map(Value::Bool)).or(string.as_deref().map(Value::borrowed)) {
        Some(plain) => Ok(plain),
        None => version.as_deref().unwrap_or_default().parse().map(|it| Value::Semver(Rc::new(it))).map_err(failure),
    }
}
