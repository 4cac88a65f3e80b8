//! Reads a `KubeSchedulerConfiguration`. Whatever is not declared here is refused.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::TopologySpreadConstraint;
use coracle_api::document::Document;
use coracle_api::json;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Config, Constraint, FILTERS, Measure, Profile, SCORES, Strategy};

const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
const KIND: &str = "KubeSchedulerConfiguration";
const PREEMPTION: &str = "DefaultPreemption";
/// A pod with a claim cannot run unless this rule has allocated it.
const INDISPENSABLE: &str = "DynamicResources";

/// What is wrong with a configuration file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File {
    api_version: String,
    kind: String,
    percentage_of_nodes_to_score: Option<i32>,
    pod_initial_backoff_seconds: Option<u32>,
    pod_max_backoff_seconds: Option<u32>,
    #[serde(default)]
    profiles: Vec<ProfileEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct ProfileEntry {
    scheduler_name: Option<String>,
    percentage_of_nodes_to_score: Option<i32>,
    plugins: Plugins,
    plugin_config: Vec<PluginConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Plugins {
    multi_point: PluginSet,
    filter: PluginSet,
    post_filter: PluginSet,
    score: PluginSet,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PluginSet {
    enabled: Vec<Weighted>,
    disabled: Vec<Weighted>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Weighted {
    name: String,
    #[serde(default)]
    weight: u16,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PluginConfig {
    name: String,
    #[serde(default)]
    args: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "camelCase", deny_unknown_fields)]
enum Arguments {
    NodeResourcesFit { scoring_strategy: Option<Scoring> },
    NodeResourcesBalancedAllocation { resources: Option<Vec<Weighted>> },
    InterPodAffinity { hard_pod_affinity_weight: Option<i32> },
    PodTopologySpread { defaulting_type: Option<Defaulting>, default_constraints: Option<Vec<Value>> },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scoring {
    r#type: Strategy,
    resources: Vec<Weighted>,
}

#[derive(PartialEq, Deserialize)]
enum Defaulting {
    System,
    List,
}

impl Config {
    /// Reads a `KubeSchedulerConfiguration` in YAML or JSON.
    pub fn parse(text: &[u8]) -> Result<Self, ConfigError> {
        let file = Document::read_settings(text).and_then(|document| document.deserialize());
        file.map_err(|error| error.to_string()).and_then(File::into_config).map_err(ConfigError)
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

fn within(name: &str, value: i32, range: RangeInclusive<i32>) -> Result<i32, String> {
    require(range.contains(&value), || format!("{name} must be from {} to {}", range.start(), range.end()))?;
    Ok(value)
}

impl File {
    fn into_config(mut self) -> Result<Config, String> {
        require(self.api_version == API_VERSION && self.kind == KIND, || {
            format!("expected a {KIND} of {API_VERSION}")
        })?;
        let mut config = Config { profiles: Vec::new(), ..Config::default() };
        let (backoff, seconds) = (&mut config.backoff, |seconds: u32| Duration::from_secs(seconds.into()));
        backoff.first = self.pod_initial_backoff_seconds.map_or(backoff.first, seconds);
        backoff.longest = self.pod_max_backoff_seconds.map_or(backoff.longest, seconds);
        require(!backoff.first.is_zero() && backoff.first <= backoff.longest, || {
            "podInitialBackoffSeconds must be from 1 to podMaxBackoffSeconds".into()
        })?;
        if self.profiles.is_empty() {
            self.profiles.push(ProfileEntry::default());
        }
        for (number, entry) in self.profiles.into_iter().enumerate() {
            let profile = entry.into_profile(self.percentage_of_nodes_to_score);
            let profile = profile.map_err(|cause| format!("profiles[{number}]: {cause}"))?;
            require(config.profile(&profile.name).is_none(), || format!("two profiles are named {:?}", profile.name))?;
            config.profiles.push(Arc::new(profile));
        }
        Ok(config)
    }
}

impl ProfileEntry {
    fn into_profile(self, percentage: Option<i32>) -> Result<Profile, String> {
        let mut profile = Profile::default();
        profile.name = self.scheduler_name.unwrap_or(profile.name);
        require(!profile.name.is_empty(), || "schedulerName is empty".into())?;
        let percentage = self.percentage_of_nodes_to_score.or(percentage).unwrap_or(0);
        profile.percentage_of_nodes_to_score = within("percentageOfNodesToScore", percentage, 0..=100)? as usize;
        self.plugins.apply(&mut profile)?;
        for (at, PluginConfig { name, args }) in self.plugin_config.iter().enumerate() {
            require(self.plugin_config[..at].iter().all(|it| it.name != *name), || {
                format!("{name} is configured twice")
            })?;
            let type_meta = [("apiVersion", API_VERSION.to_owned()), ("kind", format!("{name}Args"))];
            let mut args = args.clone();
            args.retain(|key, value| !type_meta.iter().any(|(known, right)| key == known && value == right));
            let arguments =
                Arguments::deserialize(Value::from_iter([(name.clone(), args)])).map_err(|it| it.to_string());
            arguments.and_then(|it| it.apply(&mut profile)).map_err(|cause| format!("pluginConfig {name}: {cause}"))?;
        }
        Ok(profile)
    }
}

impl Plugins {
    fn apply(&self, profile: &mut Profile) -> Result<(), String> {
        let (filters, scores) = (FILTERS.map(|filter| filter.name), SCORES.map(|score| score.name));
        self.multi_point.check("multiPoint", &[&filters[..], &scores, &[PREEMPTION]].concat(), true)?;
        self.filter.check("filter", &filters, false)?;
        self.post_filter.check("postFilter", &[PREEMPTION], false)?;
        self.score.check("score", &scores, true)?;
        let weight = |own: &PluginSet, name, default| own.weight(name, self.multi_point.weight(name, default));
        profile.filters = filters.map(|name| weight(&self.filter, name, 1.0) > 0.0);
        profile.weights = SCORES.map(|score| weight(&self.score, score.name, score.default_weight));
        profile.preempts = weight(&self.post_filter, PREEMPTION, 1.0) > 0.0;
        require(weight(&self.filter, INDISPENSABLE, 1.0) > 0.0, || format!("{INDISPENSABLE} must stay enabled"))
    }
}

impl PluginSet {
    fn check(&self, point: &str, known: &[&str], has_weights: bool) -> Result<(), String> {
        for Weighted { name, weight } in self.enabled.iter().chain(self.disabled.iter().filter(|it| it.name != "*")) {
            require(known.contains(&name.as_str()), || {
                format!("{point} has no plugin {name:?}, only {}", known.join(", "))
            })?;
            require(has_weights || *weight == 0, || format!("{point} takes no weight for {name}"))?;
        }
        Ok(())
    }

    /// Zero for a plugin that is off. One that is enabled without a weight gets 1.
    fn weight(&self, name: &str, inherited: f64) -> f64 {
        match self.enabled.iter().find(|plugin| plugin.name == name) {
            Some(plugin) => plugin.weight.max(1).into(),
            None if self.disabled.iter().any(|plugin| plugin.name == name || plugin.name == "*") => 0.0,
            None => inherited,
        }
    }
}

impl Arguments {
    fn apply(self, profile: &mut Profile) -> Result<(), String> {
        match self {
            Self::NodeResourcesFit { scoring_strategy } => {
                let Scoring { r#type, resources } = scoring_strategy.unwrap_or_default();
                profile.strategy = r#type;
                if !resources.is_empty() {
                    profile.allocated = measures(&resources, 100)?;
                }
            }
            Self::NodeResourcesBalancedAllocation { resources } => {
                if let Some(resources) = resources.filter(|resources| !resources.is_empty()) {
                    profile.balanced = measures(&resources, 1)?.into_iter().map(|(measure, _)| measure).collect();
                }
            }
            Self::InterPodAffinity { hard_pod_affinity_weight: weight } => {
                profile.hard_pod_affinity_weight = within("hardPodAffinityWeight", weight.unwrap_or(1), 0..=100)?;
            }
            Self::PodTopologySpread { defaulting_type: Some(Defaulting::List), default_constraints } => {
                profile.default_spread =
                    default_constraints.iter().flatten().map(constraint).collect::<Result<_, _>>()?;
                profile.has_built_in_spread = false;
            }
            Self::PodTopologySpread { default_constraints, .. } => {
                let is_unused = default_constraints.is_none_or(|constraints| constraints.is_empty());
                require(is_unused, || "defaultConstraints need defaultingType: List".into())?;
            }
        }
        Ok(())
    }
}

fn measures(resources: &[Weighted], heaviest: i32) -> Result<Vec<(Measure, f64)>, String> {
    let weight = |it: &Weighted| within(&format!("the weight of {}", it.name), it.weight.max(1).into(), 1..=heaviest);
    resources.iter().map(|it| Ok((Measure::named(&it.name), weight(it)?.into()))).collect()
}

fn constraint(tree: &Value) -> Result<Constraint, String> {
    const KEYS: [&str; 6] =
        ["maxSkew", "topologyKey", "whenUnsatisfiable", "minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy"];
    let given: TopologySpreadConstraint = json::from_value(tree).map_err(|error| error.to_string())?;
    for key in tree.as_object().into_iter().flat_map(Map::keys) {
        require(KEYS.contains(&key.as_str()), || {
            format!("a default constraint has no {key:?}, only {}", KEYS.join(", "))
        })?;
    }
    within("maxSkew", given.max_skew, 1..=i32::MAX)?;
    require(!given.topology_key.is_empty(), || "a default constraint needs a topologyKey".into())?;
    require(matches!(&*given.when_unsatisfiable, "DoNotSchedule" | "ScheduleAnyway"), || {
        "whenUnsatisfiable must be DoNotSchedule or ScheduleAnyway".into()
    })?;
    let mut policies = given.node_affinity_policy.iter().chain(&given.node_taints_policy);
    require(policies.all(|it| it == "Honor" || it == "Ignore"), || "a policy must be Honor or Ignore".into())?;
    Ok(Constraint::new(&given, &Default::default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_unknown_or_unsupported_is_refused_by_name() {
        let plugin = |text: &str| format!("profiles: [{{pluginConfig: [{text}]}}]");
        for (settings, expected) in [
            ("extenders: []", "unknown field `extenders`"),
            ("percentageOfNodesToScore: 101", "from 0 to 100"),
            ("podInitialBackoffSeconds: 11", "podMaxBackoffSeconds"),
            ("profiles: [{}, {}]", "two profiles are named \"default-scheduler\""),
            ("profiles: [{plugins: {permit: {}}}]", "unknown field `permit`"),
            ("profiles: [{plugins: {score: {enabled: [{name: NodePorts}]}}}]", "score has no plugin \"NodePorts\""),
            ("profiles: [{plugins: {filter: {disabled: [{name: '*'}]}}}]", "DynamicResources must stay"),
            (&plugin("{name: VolumeBinding}"), "unknown variant `VolumeBinding`"),
            (&plugin("{name: NodeResourcesFit, args: {ignoredResources: []}}"), "unknown field `ignoredResources`"),
            (&plugin("{name: NodeResourcesFit, args: {scoringStrategy: {type: Odd}}}"), "unknown variant `Odd`"),
            (&plugin("{name: PodTopologySpread, args: {defaultConstraints: [{}]}}"), "defaultingType: List"),
            (
                &plugin("{name: PodTopologySpread, args: {defaultingType: List, defaultConstraints: [{skew: 1}]}}"),
                "skew",
            ),
        ] {
            let error = Config::parse(format!("apiVersion: {API_VERSION}\nkind: {KIND}\n{settings}").as_bytes());
            let error = error.unwrap_err().to_string();
            assert!(error.contains(expected), "{settings}: {error}");
        }
    }
}
