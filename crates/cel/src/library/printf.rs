//! `'%s has %d'.format([name, count])`.

use super::conversions::to_text;
use crate::error::{Outcome, failure};
use crate::meter::{Meter, SLOT};
use crate::value::List;
use crate::{Type, Value};

const DEFAULT_PRECISION: usize = 6;

enum Piece<'t> {
    Text(&'t str),
    Clause { verb: char, precision: usize },
}

fn pieces(mut template: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((text, mut rest)) = template.split_once('%') {
        let mut precision = DEFAULT_PRECISION;
        if let Some(digits) = rest.strip_prefix('.') {
            rest = digits.trim_start_matches(|each: char| each.is_ascii_digit());
            let digits: u8 = digits[..digits.len() - rest.len()].parse().map_err(|_| "invalid precision")?;
            precision = digits.into();
        }
        let clause = match rest.chars().next().ok_or("unexpected end of string")? {
            '%' => Piece::Text("%"),
            verb @ ('s' | 'd' | 'f' | 'e' | 'b' | 'o' | 'x' | 'X') => Piece::Clause { verb, precision },
            other => return Err(format!("unrecognized formatting clause \"{other}\"")),
        };
        pieces.extend([Piece::Text(text), clause]);
        template = &rest[1..];
    }
    pieces.push(Piece::Text(template));
    Ok(pieces)
}

/// Whether a literal template suits `count` arguments whose common type is `item`.
pub fn check(template: &str, count: usize, item: &Type) -> Result<(), String> {
    let verbs = pieces(template)?.into_iter();
    let verbs: Vec<_> =
        verbs.filter_map(|it| if let Piece::Clause { verb, .. } = it { Some(verb) } else { None }).collect();
    if verbs.len() != count {
        return Err(format!("the format has {} clauses for {count} arguments", verbs.len()));
    }
    let suited = match item {
        Type::Dyn | Type::Unknown(_) => return Ok(()),
        Type::Int | Type::Uint => "sdboxX",
        Type::Double => "sfe",
        Type::Bool => "sb",
        Type::String => "sfexX",
        Type::Bytes => "sxX",
        Type::Optional(_) | Type::Object(_) | Type::Opaque(_) => "",
        _ => "s",
    };
    verbs.into_iter().find(|verb| !suited.contains(*verb)).map_or(Ok(()), |verb| Err(unsuited(verb, item)))
}

fn unsuited(verb: char, name: impl std::fmt::Display) -> String {
    format!("error during formatting: the clause %{verb} cannot be used on {name}")
}

pub fn format(template: &str, args: &List, meter: &mut Meter) -> Outcome<String> {
    let (mut text, mut used) = (String::new(), 0);
    for piece in pieces(template).map_err(failure)? {
        match piece {
            Piece::Text(plain) => text.push_str(plain),
            Piece::Clause { verb, precision } => {
                let value = args.get(used, meter)?;
                let shown = if verb == 's' { show(&value, false, meter)? } else { number(&value, verb, precision)? };
                meter.exert(SLOT + shown.len())?;
                text.push_str(&shown);
                used += 1;
            }
        }
    }
    Ok(text)
}

fn number(value: &Value, verb: char, precision: usize) -> Outcome<String> {
    let whole = match value {
        Value::Int(number) => Some(i128::from(*number)),
        Value::Uint(number) => Some(i128::from(*number)),
        Value::Bool(flag) if verb == 'b' => Some(i128::from(*flag)),
        _ => None,
    };
    let (sign, magnitude) = whole.map(|whole| (if whole < 0 { "-" } else { "" }, whole.unsigned_abs())).unzip();
    let sign = sign.unwrap_or_default();
    let text = match (verb, value, magnitude) {
        ('d', _, Some(magnitude)) => format!("{sign}{magnitude}"),
        ('b', _, Some(magnitude)) => format!("{sign}{magnitude:b}"),
        ('o', _, Some(magnitude)) => format!("{sign}{magnitude:o}"),
        ('x' | 'X', _, Some(magnitude)) => format!("{sign}{magnitude:x}"),
        ('x' | 'X', Value::String(text), _) => hex::encode(text.as_bytes()),
        ('x' | 'X', Value::Bytes(bytes), _) => hex::encode(bytes),
        ('f', Value::Double(real), _) => grouped(&format!("{real:.precision$}")),
        ('e', Value::Double(real), _) => format!("{real:.precision$e}"),
        _ => return Err(failure(unsuited(verb, value.type_name()))),
    };
    Ok(if verb == 'X' { text.to_ascii_uppercase() } else { text })
}

/// With commas between the thousands.
fn grouped(number: &str) -> String {
    let whole = number.find('.').unwrap_or(number.len());
    let mut text = String::new();
    for (index, digit) in number.char_indices() {
        let starts_group = index < whole && (whole - index).is_multiple_of(3);
        text.extend((starts_group && text.ends_with(|last: char| last.is_ascii_digit())).then_some(','));
        text.push(digit);
    }
    text
}

/// What is `nested` in a list or a map is shown as a literal.
fn show(value: &Value, nested: bool, meter: &mut Meter) -> Outcome<String> {
    let plain = || Outcome::Ok(to_text(value)?.as_str().unwrap_or_default().to_owned());
    let text = match value {
        Value::Null => "null".into(),
        Value::List(list) => {
            let items = list.items(meter)?.into_iter().map(|item| show(&item, true, meter));
            format!("[{}]", items.collect::<Outcome<Vec<_>>>()?.join(", "))
        }
        Value::Map(map) => {
            let entries = map.entries(meter)?.into_iter();
            let entries =
                entries.map(|(key, it)| Ok(format!("{}:{}", show(&key, true, meter)?, show(&it, true, meter)?)));
            let mut entries = entries.collect::<Outcome<Vec<_>>>()?;
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        Value::Type(name) if nested => format!("type({name})"),
        Value::Type(name) => (*name).into(),
        Value::String(text) if nested => format!("{:?}", &**text),
        Value::Bytes(_) if nested => format!("b{:?}", plain()?),
        Value::Double(real) if nested => format!("{real:.DEFAULT_PRECISION$}"),
        Value::Timestamp(_) if nested => format!("timestamp({:?})", plain()?),
        Value::Duration(_) if nested => format!("duration({:?})", plain()?),
        _ => plain()?,
    };
    meter.exert(SLOT + text.len()).map(|()| text)
}
