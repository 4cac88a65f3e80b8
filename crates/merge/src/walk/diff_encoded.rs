//! What [`diff`](super::diff) finds in the JSON of two built-in objects, found in their canonical protobuf.
//!
//! It makes no trees, and passes over equal parts by comparing their bytes.

use coracle_api::json::{self, Member};
use coracle_api::table::{Field, MessageType, Shape};
use coracle_api::wire::Value;
use itertools::{EitherOrBoth, merge_join_by};

use super::diff::{Children, Delta};
use super::parts::{Items, Parts};
use crate::Misfit;
use crate::fields::Step;
use crate::tree::{go_escaped, go_json, same};

pub fn diff_encoded<'a>(r#type: &MessageType, old: &'a [u8], new: &'a [u8]) -> Result<Delta<'a>, Misfit> {
    let mut below = Children::default();
    diff_members(r#type, Some(old), Some(new), &mut below)?;
    Ok(below.into_delta(false, false))
}

fn diff_members<'a>(
    r#type: &MessageType,
    old: Option<&'a [u8]>,
    new: Option<&'a [u8]>,
    below: &mut Children<'a>,
) -> Result<(), Misfit> {
    let members = |side: Option<&'a [u8]>| json::members(r#type, side.unwrap_or_default()).map(move |it| side.and(it));
    for (old, new) in members(old).zip(members(new)) {
        let Some(Member { field, .. }) = new.or(old) else { continue };
        match field.inlined() {
            _ if old.map(|it| it.bytes) == new.map(|it| it.bytes) => {}
            Some(inner) => diff_members(inner, old.map(Member::content), new.map(Member::content), below)?,
            None => below.push(Step::field(field.name), diff_member(field, old, new))?,
        }
    }
    Ok(())
}

/// The two sides have different bytes.
fn diff_member<'a>(field: &Field, old: Option<Member<'a>>, new: Option<Member<'a>>) -> Result<Delta<'a>, Misfit> {
    let mut below = Children::default();
    let mut is_replaced = false;
    match (Parts::of(field), field.shape, field.message()) {
        (Parts::Items(list), ..) => {
            let values = |side: Option<Member<'a>>| side.into_iter().flat_map(Member::values);
            let step = |item| step(field, &list, item);
            below.diff_items(
                values(old),
                values(new),
                step,
                |a, b| a == b,
                |old, new| diff_element(field, old, new),
            )?;
        }
        (Parts::Fields, Shape::Map, _) => {
            let entries = |side: Option<Member<'a>>| side.into_iter().flat_map(Member::entries);
            for pair in merge_join_by(entries(old), entries(new), |(a, _), (b, _)| a.cmp(b)) {
                let (EitherOrBoth::Both((key, _), _) | EitherOrBoth::Left((key, _)) | EitherOrBoth::Right((key, _))) =
                    pair;
                let (old, new) = pair.map_any(|(_, old)| old, |(_, new)| new).left_and_right();
                if old != new {
                    below.push(Step::field(key), diff_element(field, old, new))?;
                }
            }
        }
        (Parts::Fields, _, Some(inner)) => {
            let content = |side: Option<Member<'a>>| side.filter(|it| !it.is_nil()).map(Member::content);
            diff_members(inner, content(old), content(new), &mut below)?;
            is_replaced = below.is_empty() && old.is_some_and(Member::is_nil) != new.is_some_and(Member::is_nil);
        }
        _ => is_replaced = !look_alike(field, old, new, Member::write),
    }
    Ok(below.into_delta(new.is_some() && (old.is_none() || is_replaced), new.is_none()))
}

/// The same for one item of a list, or one entry of a map.
fn diff_element<'a>(field: &Field, old: Option<Value<'a>>, new: Option<Value<'a>>) -> Result<Delta<'a>, Misfit> {
    let mut below = Children::default();
    let mut is_replaced = false;
    match field.message().filter(|inner| matches!(Parts::of(*inner), Parts::Fields)) {
        Some(inner) => diff_members(inner, old.map(Value::bytes), new.map(Value::bytes), &mut below)?,
        None => is_replaced = !look_alike(field, old, new, |value, out| json::write_element(field, value, out)),
    }
    Ok(below.into_delta(new.is_some() && (old.is_none() || is_replaced), new.is_none()))
}

/// A message may hold JSON as its sender spelt it, so other bytes need not be another value.
fn look_alike<T>(field: &Field, old: Option<T>, new: Option<T>, write: impl Fn(T, &mut Vec<u8>)) -> bool {
    let tree = |side| json::parse(text(|out| write(side, out)).as_bytes()).ok();
    let both = old.zip(new).filter(|_| field.message().is_some());
    both.and_then(|(old, new)| tree(old).zip(tree(new))).is_some_and(|(old, new)| same(&old, &new))
}

fn step(field: &Field, list: &Items<'_>, item: Value<'_>) -> Result<Step<'static>, Misfit> {
    let Some(r#type) = field.message() else {
        return Ok(Step::Value(go_escaped(text(|out| json::write_element(field, item, out)))));
    };
    list.key(|key| match Member::find(r#type, item.bytes(), key.name) {
        Some(member) => Some(go_escaped(text(|out| member.write(out)))),
        None => key.default.as_ref().map(go_json),
    })
}

fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut json = Vec::with_capacity(64);
    write(&mut json);
    String::from_utf8(json).unwrap_or_default()
}
