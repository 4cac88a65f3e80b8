//! Where each value of a YAML text stands.

use std::collections::HashSet;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

/// A value. One in a mapping has the line of its key.
#[derive(Debug, Default)]
pub struct Outline {
    pub line: usize,
    /// A scalar as it was typed, unless it is in quotes or a block.
    pub plain: Option<String>,
    /// By key, or by position in a list.
    pub parts: Vec<(String, Outline)>,
}

impl Outline {
    /// Of each document that is not empty. The text must have been parsed before, which bounds its depth.
    pub fn of_all(text: &str) -> Vec<Self> {
        let mut events = Parser::new_from_str(text).map_while(Result::ok).map(|(event, at)| (event, at.start.line()));
        let mut all = Vec::from_iter(std::iter::from_fn(|| Some(Self::next(&mut events)?.1)));
        all.retain(|root| !matches!(root.plain.as_deref(), Some("" | "~" | "null" | "Null" | "NULL")));
        all
    }

    /// The next value, with its text if it is a scalar. `None` at the end of a collection.
    fn next(events: &mut dyn Iterator<Item = (Event<'_>, usize)>) -> Option<(String, Self)> {
        let (event, line) = events.next()?;
        let mut outline = Self { line, ..Self::default() };
        match event {
            Event::Scalar { value, style, .. } => {
                outline.plain = matches!(style, ScalarStyle::Plain { .. }).then(|| value.to_string());
                return Some((value.into(), outline));
            }
            Event::Alias { .. } => {}
            Event::SequenceStart { .. } => {
                while let Some((_, item)) = Self::next(events) {
                    outline.parts.push((outline.parts.len().to_string(), item));
                }
            }
            Event::MappingStart { .. } => {
                while let Some((key, Self { line, .. })) = Self::next(events) {
                    outline.parts.push((key, Self { line, ..Self::next(events)?.1 }));
                }
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return None,
            _ => return Self::next(events),
        }
        Some((String::new(), outline))
    }

    /// Follows the dotted `path` as far as it leads, and counts the steps. Keys may have dots in them.
    pub fn follow(&self, path: &str) -> (usize, &Self) {
        let steps = self.parts.iter().filter_map(|(key, part)| {
            let rest = path.strip_prefix(key).filter(|_| !key.is_empty())?;
            Some((if rest.is_empty() { rest } else { rest.strip_prefix('.')? }, part))
        });
        let Some((rest, part)) = steps.rev().min_by_key(|(rest, _)| rest.len()) else { return (0, self) };
        let (steps, found) = part.follow(rest);
        (steps + 1, found)
    }

    /// The first key, at any depth, that `pick` finds in a mapping, and its line.
    pub fn find<'a>(&'a self, pick: fn(&'a Self) -> Option<(&'a str, usize)>) -> Option<(&'a str, usize)> {
        pick(self).or_else(|| self.parts.iter().find_map(|(_, part)| part.find(pick)))
    }

    pub fn repeated_key(&self) -> Option<(&str, usize)> {
        let mut seen = HashSet::new();
        let (key, part) = self.parts.iter().find(|(key, _)| !matches!(&**key, "" | "<<") && !seen.insert(key))?;
        Some((key, part.line))
    }

    /// Text that was copied from a web page is often indented with spaces that YAML takes for part of the key.
    pub fn falsely_indented_key(&self) -> Option<(&str, usize)> {
        let is_odd = |letter: char| letter.is_whitespace() && !letter.is_ascii();
        self.parts.iter().find(|(key, _)| key.starts_with(is_odd)).map(|(key, part)| (&**key, part.line))
    }
}
