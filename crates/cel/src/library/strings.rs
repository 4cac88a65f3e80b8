//! Functions of text. Positions count characters, not bytes.

use regex::Regex;

use super::{Function, function, printf, run};
use crate::Value::{self, Bool, Int, String as Text};
use crate::cost::Cost;
use crate::error::{Outcome, failure, no_overload};
use crate::meter::{Meter, SLOT};
use crate::pattern::Pattern;
use crate::value::List;

const TEST: &[&str] = &["string string -> bool"];
const REWRITE: &[&str] = &["string -> string"];

pub static FUNCTIONS: &[Function] = &[
    function(".contains", TEST, Cost::Contains, run!([Text(text), Text(part)] => Bool(text.contains(&**part)))),
    function(".startsWith", TEST, Cost::Affix, run!([Text(text), Text(part)] => Bool(text.starts_with(&**part)))),
    function(".endsWith", TEST, Cost::Affix, run!([Text(text), Text(part)] => Bool(text.ends_with(&**part)))),
    function(".lowerAscii", REWRITE, Cost::Rewrite, run!([Text(text)] => Value::text(&text.to_ascii_lowercase()))),
    function(".upperAscii", REWRITE, Cost::Rewrite, run!([Text(text)] => Value::text(&text.to_ascii_uppercase()))),
    function(".trim", REWRITE, Cost::Rewrite, run!([Text(text)] => Value::text(text.trim()))),
    function("strings.quote", REWRITE, Cost::Quote, run!([Text(text)] => Value::text(&quote(text)))),
    function(
        ".charAt",
        &["string int -> string"],
        Cost::Unit,
        run!([Text(text), Int(index)] => {
            let rest = &text[offset(text, *index)?..];
            Value::text(&rest[..rest.ceil_char_boundary(1)])
        }),
    ),
    function(
        ".substring",
        &["string int -> string", "string int int -> string"],
        Cost::Rewrite,
        run! {
            [Text(text), Int(start)] => Value::text(&text[offset(text, *start)?..]),
            [Text(text), Int(start), Int(end)] => {
                let part = text.get(offset(text, *start)?..offset(text, *end)?);
                Value::text(part.ok_or_else(|| failure(format_args!("invalid substring range. start: {start}, end: {end}")))?)
            },
        },
    ),
    function(
        ".replace",
        &["string string string -> string", "string string string int -> string"],
        Cost::Replace,
        run!(meter; [Text(text), Text(from), Text(to), most @ ..] => {
            let count = text.matches(&**from).take(limit(most)?).count();
            meter.exert(count.saturating_mul(1 + to.len()))?;
            Value::text(&text.replacen(&**from, to, count))
        }),
    ),
    function(
        ".split",
        &["string string -> list<string>", "string string int -> list<string>"],
        Cost::Split,
        run!(meter; [Text(text), Text(separator), most @ ..] => split(text, separator, limit(most)?, meter)?),
    ),
    function(
        ".join",
        &["list<string> -> string", "list<string> string -> string"],
        Cost::Join,
        run! { meter;
            [Value::List(list)] => join(list, "", meter)?,
            [Value::List(list), Text(separator)] => join(list, separator, meter)?,
        },
    ),
    function(
        ".format",
        &["string list<dyn> -> string"],
        Cost::Read,
        run!(meter; [Text(template), Value::List(args)] => Value::text(&printf::format(template, args, meter)?)),
    ),
    function("matches", TEST, Cost::Unit, matches),
    function(".matches", TEST, Cost::Match, matches),
    function(".find", &["string string -> string"], Cost::Find, |args, meter| {
        search(args, meter, |text, regex, _| Ok(Value::text(regex.find(text).map_or("", |found| found.as_str()))))
    }),
    function(".findAll", &["string string -> list<string>", "string string int -> list<string>"], Cost::Find, find_all),
];

/// The byte at which a character starts, or the end if `index` is the length.
pub fn offset(text: &str, index: i64) -> Outcome<usize> {
    let mut starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    let found = usize::try_from(index).ok().and_then(|index| starts.nth(index));
    found.ok_or_else(|| failure(format_args!("index out of range: {index}")))
}

/// The last argument that bounds how much is done, unless it is absent or negative.
fn limit(most: &[Value]) -> Outcome<usize> {
    match most {
        [] => Ok(usize::MAX),
        [Int(most)] => Ok((*most).try_into().unwrap_or(usize::MAX)),
        _ => no_overload(),
    }
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '\x07'..='\r' => quoted.extend(['\\', b"abtnvfr"[letter as usize - 7].into()]),
            '"' | '\\' => quoted.extend(['\\', letter]),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}

fn list_of<'a, 't>(parts: impl Iterator<Item = &'t str>, meter: &mut Meter) -> Outcome<Value<'a>> {
    let parts = parts.map(|part| meter.exert(2 * SLOT + part.len()).map(|()| Value::text(part)));
    parts.collect::<Outcome<_>>().map(List::of)
}

fn split<'a>(text: &str, separator: &str, most: usize, meter: &mut Meter) -> Outcome<Value<'a>> {
    if separator.is_empty() {
        // Rust finds an empty separator before the first character and after the last.
        let parts = text.splitn(most.saturating_add(1), "").skip(1);
        return list_of(parts.filter(|part| !part.is_empty()), meter);
    }
    list_of(text.splitn(most, separator), meter)
}

fn join<'a>(list: &List, separator: &str, meter: &mut Meter) -> Outcome<Value<'a>> {
    let mut joined = String::new();
    for index in 0..list.len() {
        let Text(item) = list.get(index, meter)? else { return no_overload() };
        meter.exert(separator.len() + item.len())?;
        joined.extend([if index == 0 { "" } else { separator }, &item]);
    }
    Ok(Value::text(&joined))
}

fn search<'a>(
    args: &[Value<'a>],
    meter: &mut Meter,
    look: impl FnOnce(&str, &Regex, &mut Meter) -> Outcome<Value<'a>>,
) -> Outcome<Value<'a>> {
    let (text, pattern) = match args {
        [Text(text), Value::Pattern(pattern), ..] => (text, *pattern),
        [Text(text), Text(source), ..] => (text, &Pattern::metered(source, meter)?),
        _ => return no_overload(),
    };
    look(text, pattern.for_searching(text, meter)?, meter)
}

fn matches<'a>(args: &[Value<'a>], meter: &mut Meter) -> Outcome<Value<'a>> {
    search(args, meter, |text, regex, _| Ok(Bool(regex.is_match(text))))
}

fn find_all<'a>(args: &[Value<'a>], meter: &mut Meter) -> Outcome<Value<'a>> {
    search(args, meter, |text, regex, meter| {
        let mut found = Vec::new();
        for each in regex.find_iter(text).take(limit(&args[2..])?) {
            // To be sure of one match, a search may have read all the rest.
            meter.exert((text.len() - each.start()) / 16)?;
            found.push(each.as_str());
        }
        list_of(found.into_iter(), meter)
    })
}
