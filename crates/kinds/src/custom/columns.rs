//! The columns that `kubectl get` prints for a custom resource.

use coracle_api::apiextensions::CustomResourceColumnDefinition as Column;
use coracle_api::{AnyKind, Time, json};
use serde_json::Value;

use super::json_path::JsonPath;
use crate::table::{Heading, NAME, Row, since};

pub struct Columns {
    pub headings: Vec<Heading>,
    /// For each heading but the first, which is the name. `None` where the path cannot be parsed.
    paths: Vec<Option<JsonPath>>,
}

impl Columns {
    pub fn new(columns: &[Column]) -> Self {
        let [name, r#type, json_path] = ["Age", "date", ".metadata.creationTimestamp"].map(String::from);
        let age = [Column { name, r#type, json_path, ..Column::default() }];
        let columns = if columns.is_empty() { &age } else { columns };
        let heading = |Column { name, r#type, format, description, priority, .. }| Heading {
            name,
            r#type,
            format,
            description,
            priority,
        };
        Self {
            headings: [NAME.into()].into_iter().chain(columns.iter().cloned().map(heading)).collect(),
            paths: columns.iter().map(|column| JsonPath::parse(&column.json_path)).collect(),
        }
    }

    pub fn row(&self, object: &dyn AnyKind, now: Time) -> Option<Row> {
        let tree = json::to_value(object).ok()?;
        let cells = self.paths.iter().zip(&self.headings[1..]).map(|(path, heading)| {
            let found = path.as_ref().and_then(|path| path.first(&tree));
            found.and_then(|value| cell(value, &heading.r#type, now)).unwrap_or_default()
        });
        Some([object.metadata().name.clone().into()].into_iter().chain(cells).collect())
    }
}

fn cell(value: &Value, r#type: &str, now: Time) -> Option<Value> {
    Some(match (r#type, value) {
        ("string", Value::String(_)) | ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => value.clone(),
        ("string", Value::Null) => "<no value>".into(),
        ("string", other) => other.to_string().into(),
        ("integer", Value::Number(number)) => number.as_i64().or(number.as_f64().map(|float| float as i64))?.into(),
        ("date", Value::String(text)) if text.is_empty() => since(None, now).into(),
        ("date", Value::String(text)) => text.parse().map_or("<invalid>".into(), |then| since(Some(then), now)).into(),
        _ => return None,
    })
}
