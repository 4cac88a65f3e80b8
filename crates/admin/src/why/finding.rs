//! What was found, as a tree that reads from the symptom down to the cause.

use std::fmt;

use super::Item;

/// More kinds of trouble than this under one object are only counted.
const MOST_CAUSES: usize = 10;

/// A statement, with what is behind it and what would fix it.
#[derive(Debug, Default)]
pub struct Finding {
    title: String,
    statement: String,
    is_fine: bool,
    details: Vec<String>,
    fix: Option<String>,
    causes: Vec<Finding>,
    /// How many other objects have the same trouble.
    alike: usize,
}

impl Finding {
    pub(super) fn trouble(statement: impl Into<String>) -> Self {
        Self { statement: statement.into(), ..Self::default() }
    }

    pub(super) fn fine(statement: impl Into<String>) -> Self {
        Self { is_fine: true, ..Self::trouble(statement) }
    }

    pub(super) fn about(self, item: &Item) -> Self {
        Self { title: item.title(), ..self }
    }

    pub(super) fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub(super) fn details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details.into_iter().filter(|detail| !detail.trim().is_empty()));
        self
    }

    pub(super) fn detail(self, detail: impl Into<String>) -> Self {
        self.details([detail.into()])
    }

    /// Leaves out what is fine, and names one of each set of objects that have the same trouble.
    pub(super) fn because_of(mut self, causes: impl IntoIterator<Item = Self>) -> Self {
        for cause in causes.into_iter().filter(|cause| !cause.is_fine || !cause.causes.is_empty()) {
            match self.causes.iter_mut().find(|known| !cause.title.is_empty() && known.is_like(&cause)) {
                Some(known) => known.alike += 1,
                None => self.causes.push(cause),
            }
        }
        self
    }

    fn is_like(&self, other: &Self) -> bool {
        self.statement == other.statement
            && self.causes.len() == other.causes.len()
            && self.causes.iter().zip(&other.causes).all(|(one, other)| one.is_like(other))
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        let alike = if self.alike > 0 { format!(" (and {} more like it)", self.alike) } else { String::new() };
        line(f, indent, format!("{}{alike} {}", self.title, self.statement).trim_start())?;
        self.details.iter().try_for_each(|detail| line(f, indent + 2, detail))?;
        self.causes.iter().take(MOST_CAUSES).try_for_each(|cause| cause.write(f, indent + 2))?;
        if self.causes.len() > MOST_CAUSES {
            line(f, indent + 2, &format!("And {} more.", self.causes.len() - MOST_CAUSES))?;
        }
        self.fix.iter().try_for_each(|fix| line(f, indent + 2, &format!("Fix: {fix}")))
    }
}

/// Messages are written by others, so nothing in them may reach a terminal as a command or pose as another line.
fn line(f: &mut fmt::Formatter<'_>, indent: usize, text: &str) -> fmt::Result {
    write!(f, "{:indent$}", "")?;
    for letter in text.trim_end().chars() {
        match letter {
            '"' | '\'' | '\\' => write!(f, "{letter}"),
            _ => write!(f, "{}", letter.escape_debug()),
        }?;
    }
    writeln!(f)
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

/// The first few, and how many more there are.
pub(super) fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(3) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
