//! Turns a message and the spans around it into one line.

use std::{fmt, io::Write, str::FromStr};

use jiff::Timestamp;
use serde_json::Value;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_subscriber::{Layer, fmt::MakeWriter, layer::Context, registry::LookupSpan};

use crate::levels::{self, CRATE_PREFIX};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("use text or json"),
        }
    }
}

pub(crate) struct Lines<W> {
    format: Format,
    output: W,
}

impl<W> Lines<W> {
    pub fn new(format: Format, output: W) -> Self {
        Self { format, output }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, W: for<'a> MakeWriter<'a> + 'static> Layer<S> for Lines<W> {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let mut fields = Fields::default();
        if let Some(subject) = crate::subject() {
            subject.describe(&mut |name, value| fields.set(name, value.into()));
        }
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            for (name, value) in span.extensions().get::<Fields>().into_iter().flat_map(|around| &around.0) {
                fields.set(name, value.clone());
            }
        }
        event.record(&mut fields);
        let message = fields.take("message");
        let (time, level) = (format!("{:.6}", Timestamp::now()), levels::name(*event.metadata().level()));
        let module = event.metadata().target().trim_start_matches(CRATE_PREFIX);
        let line = match self.format {
            Format::Text => {
                let (level, message) = (level.to_uppercase(), one_line(message.as_str().unwrap_or_default()));
                let fields = String::from_iter(fields.0.iter().map(|(name, value)| format!(" {name}={}", word(value))));
                format!("{time} {level:5} {module}: {message}{fields}\n")
            }
            Format::Json => {
                let fields = String::from_iter(fields.0.iter().map(|(name, value)| format!(r#","{name}":{value}"#)));
                format!(r#"{{"time":"{time}","level":"{level}","module":"{module}","message":{message}{fields}}}"#)
                    + "\n"
            }
        };
        // A log that cannot be written has nowhere to say so.
        _ = self.output.make_writer().write_all(line.as_bytes());
    }
}

/// Users' text must neither begin a line of its own nor steer a terminal.
fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() { line.extend(letter.escape_default()) } else { line.push(letter) }
    }
    line
}

fn word(value: &Value) -> String {
    match value.as_str() {
        Some(text) if !text.is_empty() && text.chars().all(|it| it.is_ascii_graphic() && it != '"') => text.into(),
        _ => one_line(&value.to_string()),
    }
}

#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    /// The innermost value of a name stays.
    fn set(&mut self, name: &'static str, value: Value) {
        self.take(name);
        self.0.push((name, value));
    }

    fn take(&mut self, name: &str) -> Value {
        self.0.iter().position(|(found, _)| *found == name).map_or(Value::Null, |index| self.0.remove(index).1)
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}").into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value.into());
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, sync::Arc};

    use serde_json::json;
    use tracing_subscriber::{Registry, layer::SubscriberExt};

    use super::*;

    fn logged(format: Format) -> String {
        let (file, path) = tempfile::NamedTempFile::new().unwrap().into_parts();
        tracing::subscriber::with_default(Registry::default().with(Lines::new(format, Arc::new(file))), || {
            let _outer = tracing::error_span!("work", controller = "job", object = "outer").entered();
            let _inner = tracing::error_span!("step", object = "a b\n").entered();
            tracing::warn!(tries = 3, "bad\n\x1b[2Jname");
        });
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn text_has_its_context_and_stays_on_one_line() {
        let expected = r#"WARN  logs::lines::tests: bad\n\u{1b}[2Jname controller=job object="a b\n" tries=3"#;
        assert_eq!(logged(Format::Text).split_once(' ').unwrap().1, format!("{expected}\n"));
    }

    #[test]
    fn json_is_one_flat_object() {
        let mut line: Value = serde_json::from_str(&logged(Format::Json)).unwrap();
        line["time"].take().as_str().unwrap().parse::<Timestamp>().unwrap();
        let expected = json!({"time": null, "level": "warn", "module": "logs::lines::tests",
            "message": "bad\n\x1b[2Jname", "controller": "job", "object": "a b\n", "tries": 3});
        assert_eq!(line, expected);
    }
}
