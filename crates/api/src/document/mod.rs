//! The YAML and JSON files that people write. Every mistake in one is given with its line.

mod outline;

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use self::outline::Outline;
use crate::{DecodeError, Message, json, yaml};

#[derive(Debug)]
pub struct Document {
    pub value: Value,
    outline: Outline,
}

impl Document {
    /// The documents of a file that are not empty. It may be UTF-8, or UTF-16 as Windows writes it.
    ///
    /// Published manifests repeat keys now and then, and the last one counts, as it does for kubectl. At the top of a
    /// document that would lose a whole object, so there it is a mistake.
    pub fn read_all(file: &[u8]) -> Result<Vec<Self>, DecodeError> {
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(file);
        if let Some(place) = text.find(|letter| letter == '\0' || is_damaged && letter == char::REPLACEMENT_CHARACTER) {
            return Err(at(text[..place].split('\n').count(), "the text is not UTF-8; save the file in that encoding"));
        }
        // Files that were joined keep their byte order marks.
        let text = text.replace("\n\u{feff}", "\n");
        let options = yaml::options(DuplicateKeyPolicy::LastWins);
        let values = serde_saphyr::from_slice_multiple_with_options::<Value>(text.as_bytes(), options);
        let values = values.map_err(|cause| syntax_error(&text, cause))?;
        let mut outlines = Outline::of_all(&text).into_iter();
        let document = |value| {
            let outline = outlines.next().unwrap_or_default();
            if let Some((key, line)) = outline.find(Outline::falsely_indented_key) {
                return Err(at(line, format_args!("{key:?} is indented with something else than plain spaces")));
            }
            if let Some((key, line)) = outline.repeated_key() {
                let hint = if matches!(key, "apiVersion" | "kind") { "; is a line `---` missing?" } else { "" };
                return Err(at(line, format_args!("key {key:?} already set{hint}")));
            }
            Ok(Self { value, outline })
        };
        values.into_iter().filter(|value| !value.is_null()).map(document).collect()
    }

    /// A file of settings: one document, in which no key is repeated. An empty file is an empty mapping.
    pub fn read_settings(file: &[u8]) -> Result<Self, DecodeError> {
        let mut all = Self::read_all(file)?.into_iter();
        let empty =
            || Self { value: Value::Object(Default::default()), outline: Outline { line: 1, ..Outline::default() } };
        let only = all.next().unwrap_or_else(empty);
        match (all.next(), only.repetition()) {
            (Some(second), _) => Err(second.mistake("", "a second document begins, and there can be only one")),
            (None, Some(repetition)) => Err(repetition),
            (None, None) => Ok(only),
        }
    }

    /// Names the first key that a mapping has twice.
    pub fn repetition(&self) -> Option<DecodeError> {
        self.outline.find(Outline::repeated_key).map(|(key, line)| at(line, format_args!("key {key:?} already set")))
    }

    /// The items of a list such as `kubectl get -o yaml` prints, or else the document itself.
    pub fn into_items(mut self) -> Vec<Self> {
        let is_list = self.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let Some(Value::Array(items)) = self.value.get_mut("items").filter(|_| is_list) else { return vec![self] };
        let listed = self.outline.parts.into_iter().find(|(key, _)| key == "items").unwrap_or_default().1;
        let (line, mut outlines) = (listed.line, listed.parts.into_iter().map(|(_, outline)| outline));
        let mut next = || outlines.next().unwrap_or(Outline { line, ..Outline::default() });
        items.drain(..).map(|value| Self { value, outline: next() }).collect()
    }

    /// The scalar at `path` as it was typed, before YAML made `1.10` a number or `no` a truth value.
    pub fn spelling(&self, path: &str) -> Option<&str> {
        self.outline.follow(path).1.plain.as_deref()
    }

    /// Puts `cause` at the line of `path`, such as `spec.ports[0].name`, or of the nearest value around it.
    pub fn mistake(&self, path: &str, cause: impl Display) -> DecodeError {
        at(self.outline.follow(&dotted(path)).1.line, cause)
    }

    /// Puts `cause` at the line of the deepest field whose path it names.
    pub fn blame(&self, cause: impl Display) -> DecodeError {
        let cause = cause.to_string();
        let paths = cause.split([' ', '"', ':', ',']).rev().map(|word| self.outline.follow(&dotted(word)));
        at(paths.max_by_key(|(steps, _)| *steps).map_or(&self.outline, |(_, found)| found).line, &cause)
    }

    /// Fills `message`, and refuses a field that it does not have.
    pub fn fill(&self, message: &mut dyn Message) -> Result<(), DecodeError> {
        let findings = json::read_value_into(message, &self.value).map_err(|cause| self.blame(cause))?;
        findings.complaints.first().map_or(Ok(()), |complaint| Err(self.blame(complaint)))
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        serde_path_to_error::deserialize(&self.value)
            .map_err(|error| self.refusal(&error.path().to_string(), &error.inner().to_string()))
    }

    /// Serde quotes an unknown name, and then the known ones.
    fn refusal(&self, path: &str, cause: &str) -> DecodeError {
        let mut names = cause.split('`').skip(1).step_by(2);
        let unknown = names.next().filter(|_| cause.starts_with("unknown"));
        self.mistake(path, format_args!("{cause}{}", unknown.map(|it| suggestion(it, names)).unwrap_or_default()))
    }
}

/// The end of a message about the unknown name `wrong`. It is empty unless a known one is much like it.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let letters = |name: &str| name.replace(['-', '_'], "").to_lowercase();
    let rated = known.into_iter().map(|name| (strsim::jaro_winkler(&letters(wrong), &letters(name)), name));
    let best = rated.filter(|(likeness, _)| *likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// A no-break space looks like any other, and the parser stumbles only some way after it.
fn syntax_error(text: &str, cause: impl Display) -> DecodeError {
    let suspect = text.lines().position(|line| line.contains('\u{a0}'));
    let hint = suspect.map(|index| format!("; line {} has a no-break space, which YAML takes for a letter", index + 1));
    DecodeError::new(format!("{cause}{}", hint.unwrap_or_default()))
}

fn dotted(path: &str) -> String {
    path.trim_start_matches(['.', '[']).replace('[', ".").replace(']', "")
}

fn at(line: usize, cause: impl Display) -> DecodeError {
    DecodeError::new(format!("line {line}: {cause}"))
}
