//! Who breaks a control and with which values, and the phrases that say so.

use std::collections::BTreeSet;

#[derive(Default)]
pub struct Findings<'a> {
    by_pod: bool,
    /// Of containers, or of volumes.
    pub names: Vec<&'a str>,
    pub values: BTreeSet<String>,
}

impl<'a> Findings<'a> {
    /// Notes `name` if there is any value.
    pub fn add(&mut self, name: &'a str, values: impl IntoIterator<Item: ToString>) {
        if self.note(values) {
            self.names.push(name);
        }
    }

    /// Adds the offending values of the pod's own security context.
    pub fn and_pod(mut self, values: impl IntoIterator<Item: ToString>) -> Self {
        self.by_pod = self.note(values);
        self
    }

    pub fn and_pod_if(self, offends: bool) -> Self {
        Self { by_pod: offends, ..self }
    }

    /// Such as `pod and containers "a", "b"`, or nothing if nobody offends.
    pub fn who(&self) -> Option<String> {
        match (self.by_pod, self.named("container")) {
            (true, Some(containers)) => Some(format!("pod and {containers}")),
            (true, None) => Some("pod".into()),
            (false, containers) => containers,
        }
    }

    /// Such as `volume "a"`.
    pub fn named(&self, noun: &str) -> Option<String> {
        (!self.names.is_empty()).then(|| format!("{} {}", counted(noun, self.names.len()), quoted(&self.names)))
    }

    /// Such as `uses hostPorts`, to go between the names and the values.
    pub fn uses(&self, noun: &str) -> String {
        format!("{} {}", if self.names.len() == 1 { "uses" } else { "use" }, counted(noun, self.values.len()))
    }

    pub fn quoted_values(&self) -> String {
        quoted(&self.values)
    }

    fn note(&mut self, values: impl IntoIterator<Item: ToString>) -> bool {
        let mut values = values.into_iter().map(|value| value.to_string()).peekable();
        let any = values.peek().is_some();
        self.values.extend(values);
        any
    }
}

pub fn counted(noun: &str, count: usize) -> String {
    format!("{noun}{}", if count == 1 { "" } else { "s" })
}

pub fn quoted(items: impl IntoIterator<Item: AsRef<str>>) -> String {
    listed(items.into_iter().map(|item| format!("\"{}\"", item.as_ref())))
}

pub fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}
