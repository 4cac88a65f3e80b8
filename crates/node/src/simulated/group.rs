//! What simulated nodes look like.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Instant;

use coracle_api::core::{NodeSystemInfo, Pod, Taint};
use coracle_api::names::{is_dns_subdomain, is_label_value, is_qualified_name};
use coracle_api::{Quantity, yaml};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::host;
use crate::platform::Machine;

/// Every simulated node has this label, with the value `true`.
const LABEL: &str = "coracle.dev/simulated";
/// As many as its range has addresses for.
const MOST_PODS: i64 = 250;

/// Equal nodes. It is parsed from their number, or from a mapping such as `{count: 3, capacity: {cpu: 8}}`.
#[derive(Clone, Debug)]
pub struct SimulatedGroup {
    pub(super) count: u16,
    pub(super) name: String,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    capacity: BTreeMap<String, Quantity>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    count: u16,
    name: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    taints: Vec<TaintSettings>,
    #[serde(default)]
    capacity: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaintSettings {
    key: String,
    #[serde(default)]
    value: String,
    effect: String,
}

impl FromStr for SimulatedGroup {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let tree = match yaml::parse(text.as_bytes()).map_err(|error| error.to_string())? {
            (_, Some(complaint)) => return Err(complaint),
            (settings @ Value::Object(_), _) => settings,
            (count, _) => json!({"count": count}),
        };
        let Settings { count, name, mut labels, taints, capacity } =
            Settings::deserialize(tree).map_err(|error| error.to_string())?;
        labels.insert(LABEL.into(), "true".into());
        let taint = |TaintSettings { key, value, effect }| Taint { key, value, effect, time_added: None };
        let (name, taints) = (name.unwrap_or("sim".into()), taints.into_iter().map(taint).collect());
        let group = Self { count, name, labels, taints, capacity: sizes(capacity)? };
        group.fault().map_or(Ok(group), Err)
    }
}

fn sizes(given: BTreeMap<String, Value>) -> Result<BTreeMap<String, Quantity>, String> {
    let usual = [("cpu", "16"), ("memory", "64Gi"), ("ephemeral-storage", "1Ti"), ("pods", "110")];
    let all = usual.into_iter().map(|(name, size)| (name.to_owned(), size.into())).chain(given);
    let sizes = all.map(|(name, size): (String, Value)| {
        let size = size.as_str().map_or_else(|| size.to_string(), Into::into).parse::<Quantity>().ok();
        let size = size.filter(|size| !size.is_negative() && is_qualified_name(&name));
        size.map(|size| (name.clone(), size))
            .ok_or_else(|| format!("the capacity {name:?} is not a valid name and quantity"))
    });
    sizes.collect()
}

impl SimulatedGroup {
    fn fault(&self) -> Option<String> {
        let mut marks = self.labels.iter().chain(self.taints.iter().map(|taint| (&taint.key, &taint.value)));
        let has_effect = |taint: &Taint| matches!(&*taint.effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute");
        let last = format!("{}-{MOST_NODES}", self.name);
        if !is_dns_subdomain(&last) || !is_label_value(&last) {
            Some(format!("{:?} cannot begin the name of a node", self.name))
        } else if let Some((key, value)) = marks.find(|(key, value)| !is_qualified_name(key) || !is_label_value(value))
        {
            Some(format!("{key:?}: {value:?} is not valid as a label or a taint"))
        } else if !self.taints.iter().all(has_effect) {
            Some("a taint's effect is NoSchedule, PreferNoSchedule or NoExecute".into())
        } else {
            (self.capacity["pods"].value() > MOST_PODS).then(|| format!("a node has room for at most {MOST_PODS} pods"))
        }
    }
}

impl Machine for Arc<SimulatedGroup> {
    fn capacity(&self) -> BTreeMap<String, Quantity> {
        self.capacity.clone()
    }

    fn system_info(&self, runtime: &str) -> NodeSystemInfo {
        NodeSystemInfo { os_image: "Simulated".into(), ..host::program_info(runtime) }
    }

    fn marks(&self) -> (BTreeMap<String, String>, Vec<Taint>) {
        (self.labels.clone(), self.taints.clone())
    }

    fn affords_event(&self) -> bool {
        ration::EVENTS.take_one(Instant::now())
    }

    /// Where nothing runs, no field can be dishonoured.
    fn unsupported(&self, _: &Pod) -> Option<String> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_setting_is_named() {
        for (text, expected) in [
            ("many", "expected u16"),
            ("{count: 1, size: 2}", "unknown field `size`"),
            ("{count: 1, name: A}", "cannot begin the name"),
            ("{count: 1, labels: {a b: c}}", "not valid as a label"),
            ("{count: 1, taints: [{key: a, effect: Never}]}", "effect"),
            ("{count: 1, capacity: {cpu: lots}}", "\"cpu\""),
            ("{count: 1, capacity: {pods: 251}}", "at most 250"),
        ] {
            let error = text.parse::<SimulatedGroup>().unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
