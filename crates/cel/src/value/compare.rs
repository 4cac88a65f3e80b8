//! Equality and order.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt::Write;

use super::{List, Map, Value};
use crate::declared::Identity;
use crate::error::{Outcome, failure, no_overload};
use crate::meter::{Meter, SLOT, STEP};

/// Values of different types are not equal, unless they are the same number.
pub(crate) fn equal<'a>(a: &Value<'a>, b: &Value<'a>, meter: &mut Meter) -> Outcome<bool> {
    meter.exert(STEP + a.bulk().min(b.bulk()) / STEP)?;
    Ok(match (a, b) {
        (Value::Null, Value::Null) | (Value::Optional(None), Value::Optional(None)) => true,
        (Value::Optional(Some(a)), Value::Optional(Some(b))) => equal(a, b, meter)?,
        (Value::List(a), Value::List(b)) => a.len() == b.len() && equal_lists(a, b, meter)?,
        (Value::Map(a), Value::Map(b)) => a.len() == b.len() && equal_maps(a, b, meter)?,
        (Value::Type(a), Value::Type(b)) => a == b,
        (Value::Quantity(a), Value::Quantity(b)) => a == b,
        (Value::Semver(a), Value::Semver(b)) => a.cmp_precedence(b).is_eq(),
        (Value::Url(a), Value::Url(b)) => a == b,
        (Value::Ip(a), Value::Ip(b)) => a == b,
        (Value::Cidr(a), Value::Cidr(b)) => a == b,
        (Value::Format(a), Value::Format(b)) => std::ptr::eq(*a, *b),
        _ => compare(a, b) == Some(Ordering::Equal),
    })
}

pub(crate) fn order(a: &Value, b: &Value) -> Outcome<Ordering> {
    let is_nan = |value: &Value| matches!(value, Value::Double(real) if real.is_nan());
    match compare(a, b) {
        Some(ordering) => Ok(ordering),
        None if is_nan(a) || is_nan(b) => Err(failure("NaN values cannot be ordered")),
        None => no_overload(),
    }
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    let whole = |value: &Value| match value {
        Value::Int(number) => Some(i128::from(*number)),
        Value::Uint(number) => Some(i128::from(*number)),
        _ => None,
    };
    match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        (Value::String(a), Value::String(b)) => Some((**a).cmp(&**b)),
        (Value::Bytes(a), Value::Bytes(b)) => Some(a.cmp(b)),
        (Value::Duration(a), Value::Duration(b)) => Some(a.cmp(b)),
        (Value::Timestamp(a), Value::Timestamp(b)) => Some(a.cmp(b)),
        (Value::Double(a), Value::Double(b)) => a.partial_cmp(b),
        (Value::Double(a), b) => a.partial_cmp(&(whole(b)? as f64)),
        (a, Value::Double(b)) => (whole(a)? as f64).partial_cmp(b),
        (a, b) => Some(whole(a)?.cmp(&whole(b)?)),
    }
}

/// The first of `indexes` at which `list` has `wanted`.
pub(crate) fn position<'a>(
    list: &List<'a>,
    indexes: impl Iterator<Item = usize>,
    wanted: &Value<'a>,
    meter: &mut Meter,
) -> Outcome<Option<usize>> {
    for index in indexes {
        if equal(&list.get(index, meter)?, wanted, meter)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn equal_maps<'a>(a: &Map<'a>, b: &Map<'a>, meter: &mut Meter) -> Outcome<bool> {
    for (key, ours) in a.entries(meter)? {
        meter.exert(key.bulk())?;
        match b.entry(&key, meter)? {
            Some(theirs) if equal(&ours, &theirs, meter)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// If the first is a set or a keyed list, the order of the items does not matter.
fn equal_lists<'a>(a: &List<'a>, b: &List<'a>, meter: &mut Meter) -> Outcome<bool> {
    let positions = a.positions(meter)?;
    for index in 0..b.len() {
        let theirs = b.get(index, meter)?;
        let index = match &positions {
            Some(positions) => positions.get(&fingerprint(&theirs, a.identity(), meter)?).copied(),
            None => Some(index),
        };
        match index {
            Some(index) if equal(&a.get(index, meter)?, &theirs, meter)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

impl<'a> List<'a> {
    /// In a set or a keyed list, an item of `other` takes the place of the same item here.
    pub(crate) fn concatenate(&self, other: &Self, meter: &mut Meter) -> Outcome<Value<'a>> {
        meter.exert((self.len() + other.len()).saturating_mul(SLOT))?;
        let (mut items, mut positions) = (self.items(meter)?, self.positions(meter)?);
        for item in other.items(meter)? {
            let index = match &mut positions {
                Some(positions) => *positions.entry(fingerprint(&item, self.identity(), meter)?).or_insert(items.len()),
                None => items.len(),
            };
            match items.get_mut(index) {
                Some(same) => *same = item,
                None => items.push(item),
            }
        }
        Ok(self.with_items(items))
    }

    /// The index of each item by its identity, unless that is its identity.
    fn positions(&self, meter: &mut Meter) -> Outcome<Option<HashMap<String, usize>>> {
        if matches!(self.identity(), Identity::Position) {
            return Ok(None);
        }
        let entry = |index| Ok((fingerprint(&self.get(index, meter)?, self.identity(), meter)?, index));
        (0..self.len()).map(entry).collect::<Outcome<_>>().map(Some)
    }
}

/// A text that two items share if they have the same identity.
fn fingerprint<'a>(item: &Value<'a>, identity: &'a Identity, meter: &mut Meter) -> Outcome<String> {
    let mut text = String::new();
    match (item, identity) {
        (Value::Map(fields), Identity::Keys(keys)) => {
            for key in keys {
                spell(&fields.entry(&Value::borrowed(key), meter)?.unwrap_or(Value::Null), &mut text, meter)?;
            }
        }
        _ => spell(item, &mut text, meter)?,
    }
    Ok(text)
}

fn spell(value: &Value, text: &mut String, meter: &mut Meter) -> Outcome<()> {
    meter.exert(SLOT + value.bulk())?;
    let parts = match value {
        Value::List(list) => list.items(meter)?,
        Value::Map(map) => map.entries(meter)?.into_iter().flat_map(<[_; 2]>::from).collect(),
        Value::Optional(inner) => inner.as_deref().cloned().into_iter().collect(),
        Value::String(plain) => return write!(text, "{:?}", &**plain).map_err(failure),
        Value::Check(_) => return no_overload(),
        plain => return write!(text, "{plain:?}").map_err(failure),
    };
    text.push('[');
    parts.iter().try_for_each(|part| spell(part, text, meter))?;
    text.push(']');
    Ok(())
}
