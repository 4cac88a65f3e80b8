//! Lays an applied configuration over the live object.

use std::collections::HashMap;
use std::mem::take;

use serde_json::Value;

use super::parts::{Items, Parts, accepted_field};
use crate::Misfit;
use crate::fields::Step;
use crate::schema::Schema;
use crate::tree::{has_content, same};

/// Nothing is removed here, and a null leaves a divided value with content as it is.
pub fn merge(schema: &dyn Schema, live: &mut Value, applied: &Value) -> Result<(), Misfit> {
    if same(live, applied) {
        return Ok(());
    }
    let occupied = has_content(live);
    match (Parts::of(schema), live, applied) {
        (Parts::Fields, Value::Object(live), Value::Object(applied)) => {
            for (name, value) in applied {
                match live.get_mut(name) {
                    Some(field) => merge(accepted_field(schema, name), field, value)
                        .map_err(|misfit| misfit.within(&Step::field(name)))?,
                    None => _ = live.insert(name.clone(), value.clone()),
                }
            }
        }
        (Parts::Items(list), Value::Array(live), Value::Array(applied)) => {
            *live = merge_items(&list, take(live), applied)?
        }
        (Parts::Fields, Value::Object(_), Value::Null) | (Parts::Items(_), Value::Array(_), Value::Null)
            if occupied => {}
        (_, live, _) => live.clone_from(applied),
    }
    Ok(())
}

/// Applied items come in their own order. The others stay behind the applied item that they followed, as far as the
/// live list has the applied ones in that order too.
fn merge_items(list: &Items<'_>, live: Vec<Value>, applied: &[Value]) -> Result<Vec<Value>, Misfit> {
    let steps: Vec<_> = applied.iter().map(|item| list.step(item)).collect::<Result<_, _>>()?;
    let positions: HashMap<_, _> = steps.iter().zip(0..).collect();
    let places: Vec<Option<usize>> =
        live.iter().map(|item| Ok(positions.get(&list.step(item)?).copied())).collect::<Result<_, Misfit>>()?;

    let mut shared: Vec<_> = places.iter().flatten().copied().collect();
    shared.sort_unstable();
    shared.dedup();
    let mut shared = shared.into_iter().peekable();
    let mut counterparts = vec![Vec::new(); applied.len()];
    let mut ranked = Vec::new();
    let mut rank = 0;
    for (item, place) in live.into_iter().zip(places) {
        match place {
            None => ranked.push((rank, item)),
            Some(position) => {
                rank = shared.next_if_eq(&position).map_or(rank, |position| position + 1);
                counterparts[position].push(item);
            }
        }
    }

    for (position, (item, counterparts)) in applied.iter().zip(counterparts).enumerate() {
        // Live items that repeat a key cannot be told apart, so the applied one replaces them all.
        let [mut merged] = counterparts.try_into().unwrap_or([Value::Null]);
        merge(list.schema, &mut merged, item).map_err(|misfit| misfit.within(&steps[position]))?;
        ranked.push((position, merged));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    Ok(ranked.into_iter().map(|(_, item)| item).collect())
}
