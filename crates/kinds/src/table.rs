//! The columns and cells that `kubectl get` prints.

use coracle_api::Time;
use coracle_api::meta::{LabelSelector, ObjectMeta};
use coracle_api::selector::Selector;

use crate::rules::labels::Labels;

/// The cells of one object: text, 64-bit integers, booleans or null.
pub type Row = Vec<serde_json::Value>;

/// A [`Row`] from anything that can be a cell.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$(serde_json::json!($cell)),*] };
}
pub(crate) use row;

#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub name: &'static str,
    /// An OpenAPI type.
    pub r#type: &'static str,
    pub format: &'static str,
    /// 1 for a column that only `-o wide` shows.
    pub priority: i32,
}

/// A column as a Table describes it.
#[derive(Clone, Debug)]
pub struct Heading {
    pub name: String,
    pub r#type: String,
    pub format: String,
    pub description: String,
    pub priority: i32,
}

impl From<Column> for Heading {
    fn from(Column { name, r#type, format, priority }: Column) -> Self {
        Self { name: name.into(), r#type: r#type.into(), format: format.into(), description: String::new(), priority }
    }
}

pub const NONE: &str = "<none>";
pub const NAME: Column = Column { format: "name", ..Column::text("Name") };
pub const AGE: Column = Column::text("Age");
pub const CREATED_AT: Column = Column::new("Created At", "date");

impl Column {
    pub const fn new(name: &'static str, r#type: &'static str) -> Self {
        Self { name, r#type, format: "", priority: 0 }
    }

    pub const fn text(name: &'static str) -> Self {
        Self::new(name, "string")
    }

    pub const fn integer(name: &'static str) -> Self {
        Self::new(name, "integer")
    }

    pub const fn wide(self) -> Self {
        Self { priority: 1, ..self }
    }
}

/// The row of a kind that has no columns of its own.
pub fn created_at(meta: &ObjectMeta) -> Row {
    row![meta.name, meta.creation_timestamp.unwrap_or_default().to_string()]
}

pub fn age(meta: &ObjectMeta, now: Time) -> String {
    since(meta.creation_timestamp, now)
}

pub fn since(then: Option<Time>, now: Time) -> String {
    then.map_or_else(|| "<unknown>".into(), |then| span(now.seconds() - then.seconds()))
}

/// A duration in two or three figures, such as `90s`, `5m3s` or `2y14d`.
pub fn span(seconds: i64) -> String {
    type Unit = (i64, char);
    const S: Unit = (1, 's');
    const M: Unit = (60, 'm');
    const H: Unit = (60 * M.0, 'h');
    const D: Unit = (24 * H.0, 'd');
    const Y: Unit = (365 * D.0, 'y');
    /// Below each bound, the leading unit and the one that follows it.
    const UNITS: [(i64, Unit, Unit); 8] = [
        (2 * M.0, S, S),
        (10 * M.0, M, S),
        (3 * H.0, M, M),
        (8 * H.0, H, M),
        (2 * D.0, H, H),
        (8 * D.0, D, H),
        (2 * Y.0, D, D),
        (8 * Y.0, Y, D),
    ];
    // Clocks of different machines may be a second apart.
    if seconds < -1 {
        return "<invalid>".into();
    }
    let seconds = seconds.max(0);
    let (_, major, minor) = UNITS.into_iter().find(|(bound, ..)| seconds < *bound).unwrap_or((0, Y, Y));
    match (seconds / major.0, seconds % major.0 / minor.0) {
        (whole, 0) => format!("{whole}{}", major.1),
        (whole, rest) => format!("{whole}{}{rest}{}", major.1, minor.1),
    }
}

pub fn or_none(text: &str) -> &str {
    if text.is_empty() { NONE } else { text }
}

/// The items with commas between them.
pub fn joined<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(",")
}

pub fn labels_cell(labels: &Labels) -> String {
    or_none(&joined(labels.iter().map(|(key, value)| format!("{key}={value}")))).into()
}

/// A selector as a query spells it, which is empty if there is none.
pub fn selector_text(selector: Option<&LabelSelector>) -> String {
    let spell = |selector| Selector::try_from(selector).map_or_else(|_| "<error>".into(), |it| it.to_string());
    selector.map(spell).unwrap_or_default()
}

pub fn selector_cell(selector: Option<&LabelSelector>) -> String {
    or_none(&selector_text(selector)).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_span_loses_precision_as_it_grows() {
        let (hour, day) = (3600, 86_400);
        let table = [
            (-2, "<invalid>"),
            (-1, "0s"),
            (119, "119s"),
            (120, "2m"),
            (599, "9m59s"),
            (3 * hour - 1, "179m"),
            (8 * hour - 1, "7h59m"),
            (2 * day - 1, "47h"),
            (8 * day - 1, "7d23h"),
            (729 * day, "729d"),
            (731 * day, "2y1d"),
            (3000 * day, "8y"),
        ];
        for (seconds, text) in table {
            assert_eq!(super::span(seconds), text);
        }
    }
}
