//! Regular expressions in Go's syntax, which the `regex` crate reads a little differently.

use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::error::{Outcome, failure};
use crate::meter::Meter;

/// Go's bound on a repetition, and on the product of those that are nested.
const MAX_REPEATS: u32 = 1000;
/// The most states that a pattern may have once its repetitions are written out.
const MAX_WEIGHT: usize = 50_000;
/// About thirty times all of Unicode.
const MAX_FOLDING: usize = 32 << 20;
/// A flag that Go does not have, and that is as cheap as none.
const HARMLESS_FLAG: &str = "R";
const MAX_SOURCE_BYTES: usize = 100_000;
/// The letters of the escapes that stand for several characters.
const SETS: [char; 8] = ['d', 'D', 's', 'S', 'w', 'W', 'p', 'P'];
/// The effort of compiling one state.
const COMPILE_EFFORT: usize = 256;

/// Compiles a pattern that Go's `regexp` accepts, to match what it matches there.
pub fn pattern(source: &str) -> Result<Regex, String> {
    Pattern::new(source)?.compile()
}

/// A valid pattern. It is compiled when it is first used, since most rules of most schemas never are.
#[derive(Debug)]
pub struct Pattern {
    translated: Box<str>,
    source_length: usize,
    weight: usize,
    /// The effort of making it ignore case.
    folding: usize,
    compiled: OnceLock<Result<Regex, String>>,
}

impl Pattern {
    pub(crate) fn new(source: &str) -> Result<Self, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!("a pattern may have at most {MAX_SOURCE_BYTES} bytes"));
        }
        // Folding case visits every character of every class, so it waits until the pattern is used and paid for.
        let (translated, unfolded) = (translate(source, "i"), translate(source, HARMLESS_FLAG));
        let hir = regex_syntax::ParserBuilder::new().octal(true).nest_limit(100).build().parse(&unfolded);
        let hir = hir.map_err(|cause| match cause {
            regex_syntax::Error::Parse(cause) => format!("error parsing regexp: {}", cause.kind()),
            regex_syntax::Error::Translate(cause) => format!("error parsing regexp: {}", cause.kind()),
            other => other.to_string(),
        })?;
        let weight = weight(&hir, MAX_REPEATS).ok_or("error parsing regexp: invalid repeat count")?;
        let folding = if translated == unfolded { 0 } else { characters_in_classes(&hir) };
        if weight > MAX_WEIGHT || folding > MAX_FOLDING {
            return Err("error parsing regexp: expression too large".into());
        }
        Ok(Self {
            translated: translated.into(),
            source_length: source.len(),
            weight,
            folding,
            compiled: OnceLock::new(),
        })
    }

    /// A pattern that an expression has computed.
    pub(crate) fn metered(source: &str, meter: &mut Meter) -> Outcome<Self> {
        meter.exert((source.len() + 16) * COMPILE_EFFORT)?;
        Self::new(source).map_err(failure)
    }

    pub(crate) fn source_length(&self) -> usize {
        self.source_length
    }

    fn compile(&self) -> Result<Regex, String> {
        RegexBuilder::new(&self.translated).octal(true).build().map_err(|cause| cause.to_string())
    }

    /// At worst, a search visits every state for every byte.
    pub(crate) fn for_searching(&self, text: &str, meter: &mut Meter) -> Outcome<&Regex> {
        meter.exert(text.len().saturating_mul(self.weight) / 4)?;
        if self.compiled.get().is_none() {
            meter.exert(self.weight * COMPILE_EFFORT + self.folding)?;
        }
        self.compiled.get_or_init(|| self.compile()).as_ref().map_err(failure)
    }
}

/// `None` if it repeats anything more than `repeats` times.
fn weight(hir: &Hir, repeats: u32) -> Option<usize> {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => Some(1),
        HirKind::Literal(literal) => Some(literal.0.len()),
        HirKind::Class(Class::Unicode(class)) => Some(1 + class.ranges().len() / 16),
        HirKind::Class(_) => Some(1),
        HirKind::Capture(capture) => weight(&capture.sub, repeats),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().map(|part| weight(part, repeats)).sum(),
        HirKind::Repetition(repetition) => {
            let times = repetition.max.unwrap_or(repetition.min).max(1);
            let inner = weight(&repetition.sub, Some(repeats / times).filter(|left| *left > 0)?)?;
            Some(inner * times as usize)
        }
    }
}

fn characters_in_classes(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => class.ranges().iter().map(|range| range.len()).sum(),
        other => other.subs().iter().map(characters_in_classes).fold(0, usize::saturating_add),
    }
}

/// In Go, `\d`, `\s`, `\w` and `\b` know only ASCII, classes do not nest, and a stray brace stands for itself.
fn translate(source: &str, case_flag: &str) -> String {
    let (mut out, mut rest) = (String::new(), source);
    while let Some(first) = rest.chars().next() {
        rest = match first {
            '\\' => translate_escape(&rest[1..], &mut out),
            '(' if rest.starts_with("(?") => {
                let after = rest[2..].trim_start_matches(['i', 'm', 's', 'U', '-']);
                out.push_str(&rest[..rest.len() - after.len()].replace('i', case_flag));
                after
            }
            '[' => translate_class(rest, &mut out),
            '{' => match repetition(rest) {
                Some(length) => copy(rest, length, &mut out),
                None => translate_member(rest, &mut out),
            },
            _ => copy(rest, first.len_utf8(), &mut out),
        };
    }
    out
}

fn copy<'s>(rest: &'s str, length: usize, out: &mut String) -> &'s str {
    out.push_str(&rest[..length]);
    &rest[length..]
}

/// A `]` that comes first is a member, and so is a `-` that does not stand between two characters.
fn translate_class<'s>(rest: &'s str, out: &mut String) -> &'s str {
    let mut rest = copy(rest, if rest.starts_with("[^") { 2 } else { 1 }, out);
    while !rest.is_empty() {
        let is_set = named_class(rest).is_some() || rest.strip_prefix('\\').is_some_and(|it| it.starts_with(SETS));
        rest = translate_member(rest, out);
        if !is_set && rest.starts_with('-') && !rest.starts_with("-]") {
            rest = translate_member(copy(rest, 1, out), out);
        }
        if rest.starts_with(']') {
            return copy(rest, 1, out);
        }
    }
    rest
}

fn translate_member<'s>(rest: &'s str, out: &mut String) -> &'s str {
    if let Some(length) = named_class(rest) {
        return copy(rest, length, out);
    }
    match rest.split_at(rest.ceil_char_boundary(1)) {
        ("\\", after) => translate_escape(after, out),
        (letter, after) => {
            out.push_str(&regex::escape(letter));
            after
        }
    }
}

/// Translates what follows a backslash, and returns the rest.
fn translate_escape<'s>(rest: &'s str, out: &mut String) -> &'s str {
    let length = rest.chars().next().map_or(0, char::len_utf8);
    let (letter, after) = rest.split_at(length);
    let translated = match letter {
        "d" => "[0-9]",
        "D" => "[^0-9]",
        "s" => r"[\t\n\f\r ]",
        "S" => r"[^\t\n\f\r ]",
        "w" => "[0-9A-Za-z_]",
        "W" => "[^0-9A-Za-z_]",
        "b" => r"(?-u:\b)",
        "B" => r"(?-u:\B)",
        "<" | ">" => letter,
        "Q" => {
            let (quoted, after) = after.split_once(r"\E").unwrap_or((after, ""));
            out.push_str(&regex::escape(quoted));
            return after;
        }
        "p" | "P" | "x" if after.starts_with('{') => {
            let (escape, after) = rest.split_at(rest.find('}').map_or(rest.len(), |end| end + 1));
            out.extend(["\\", &escape.replacen("p{^", "P{", 1)]);
            return after;
        }
        _ => &format!("\\{letter}"),
    };
    out.push_str(translated);
    after
}

/// The length of a `[:alpha:]` at the start of `text`.
fn named_class(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("[:")?.trim_start_matches(|each: char| each.is_ascii_lowercase() || each == '^');
    rest.strip_prefix(":]").map(|rest| text.len() - rest.len())
}

/// The length of a `{2}`, `{2,}` or `{2,5}` at the start of `text`.
fn repetition(text: &str) -> Option<usize> {
    let is_digit = |each: char| each.is_ascii_digit();
    let rest = text[1..].strip_prefix(is_digit)?.trim_start_matches(is_digit);
    let rest = rest.strip_prefix(',').map_or(rest, |rest| rest.trim_start_matches(is_digit));
    rest.strip_prefix('}').map(|rest| text.len() - rest.len())
}
