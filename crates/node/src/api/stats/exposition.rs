//! Prometheus's text format. The `prometheus-client` crate cannot write the timestamps that metrics-server needs.

use std::fmt::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::time::between;

#[derive(Default)]
pub struct Exposition(String);

/// The text between the braces.
#[derive(Clone, Default)]
pub struct Labels(String);

impl Labels {
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        pairs.iter().fold(Self::default(), |labels, (name, value)| labels.with(name, value))
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        Self(format!("{}{}{name}=\"{value}\"", self.0, if self.0.is_empty() { "" } else { "," }))
    }
}

/// Takes the samples of one metric.
pub struct Family<'a> {
    text: &'a mut String,
    name: &'a str,
}

impl Exposition {
    pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    /// A counter if the name ends in `_total`, and otherwise a gauge.
    pub fn metric<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.typed(if name.ends_with("_total") { "counter" } else { "gauge" }, name, help)
    }

    pub fn typed<'a>(&'a mut self, r#type: &str, name: &'a str, help: &str) -> Family<'a> {
        _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {type}");
        Family { text: &mut self.0, name }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

impl Family<'_> {
    pub fn add(&mut self, labels: &Labels, value: f64) {
        self.line("", labels, value, None);
    }

    pub fn add_at(&mut self, labels: &Labels, value: f64, at: SystemTime) {
        self.line("", labels, value, Some(at));
    }

    /// A part of a histogram, such as `_sum`.
    pub fn add_part(&mut self, suffix: &str, labels: &Labels, value: f64) {
        self.line(suffix, labels, value, None);
    }

    fn line(&mut self, suffix: &str, Labels(labels): &Labels, value: f64, at: Option<SystemTime>) {
        let [open, close] = if labels.is_empty() { ["", ""] } else { ["{", "}"] };
        _ = write!(self.text, "{}{suffix}{open}{labels}{close} {value}", self.name);
        if let Some(at) = at {
            _ = write!(self.text, " {}", between(UNIX_EPOCH, at).as_millis());
        }
        self.text.push('\n');
    }
}

pub fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

pub fn epoch_seconds(time: SystemTime) -> f64 {
    between(UNIX_EPOCH, time).as_secs_f64()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_label_stays_text_and_a_sample_may_carry_its_time() {
        let mut page = Exposition::default();
        let mut family = page.metric("a_total", "Help");
        family.add(&Labels::default(), 1e10);
        family.add_at(&Labels::of(&[("x", "\"} 1\n\\"), ("y", "")]), 0.5, UNIX_EPOCH + Duration::from_secs(2));
        let samples = "a_total 10000000000\na_total{x=\"\\\"} 1\\n\\\\\",y=\"\"} 0.5 2000\n";
        assert_eq!(page.into_text(), format!("# HELP a_total Help\n# TYPE a_total counter\n{samples}"));
    }
}
