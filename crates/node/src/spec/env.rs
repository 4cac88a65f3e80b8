//! The environment of a container.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::core::{Container, EnvFromSource, EnvVarSource};
use coracle_volumes::{Contents, Downward, Source};

use super::expand::expand;

/// The kernel starts no program with more than this in its environment, or in its arguments.
const MOST_BYTES: usize = 6 << 20;

#[derive(Debug, Default)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    bytes: usize,
}

/// The objects that must be fetched for the container's environment.
pub fn env_sources(spec: &Container) -> BTreeSet<Source> {
    let whole = spec.env_from.iter().filter_map(whole_source).map(|(source, _)| source);
    let keys = spec.env.iter().filter_map(|variable| key_source(variable.value_from.as_ref()?));
    whole.chain(keys.map(|(source, ..)| source)).collect()
}

fn whole_source(from: &EnvFromSource) -> Option<(Source, Option<bool>)> {
    match (&from.config_map_ref, &from.secret_ref) {
        (Some(map), _) => Some((Source::config_map(&map.local_object_reference.name), map.optional)),
        (_, Some(secret)) => Some((Source::secret(&secret.local_object_reference.name), secret.optional)),
        _ => None,
    }
}

fn key_source(from: &EnvVarSource) -> Option<(Source, &str, Option<bool>)> {
    match (&from.config_map_key_ref, &from.secret_key_ref) {
        (Some(map), _) => Some((Source::config_map(&map.local_object_reference.name), &map.key, map.optional)),
        (_, Some(it)) => Some((Source::secret(&it.local_object_reference.name), &it.key, it.optional)),
        _ => None,
    }
}

impl Environment {
    /// `env` wins over `envFrom`, which wins over the variables of `services`.
    pub fn new(
        spec: &Container,
        services: BTreeMap<String, String>,
        downward: Downward,
        contents: &Contents,
    ) -> Result<Self, String> {
        let mut env = Self { variables: services, bytes: 0 };
        for from in &spec.env_from {
            let Some((source, optional)) = whole_source(from) else { continue };
            for (key, value) in contents.source(&source, optional).map_err(|it| it.to_string())?.into_iter().flatten() {
                env.set(format!("{}{key}", from.prefix), String::from_utf8_lossy(value).into_owned())?;
            }
        }
        for variable in &spec.env {
            let value = match &variable.value_from {
                Some(from) => look_up(from, &spec.name, downward, contents).map_err(|error| error.to_string())?,
                None => Some(env.expand(&variable.value)?),
            };
            if let Some(value) = value {
                env.set(variable.name.clone(), value)?;
            }
        }
        Ok(env)
    }

    fn set(&mut self, name: String, value: String) -> Result<(), String> {
        self.bytes += name.len() + value.len();
        self.variables.insert(name, value);
        if self.bytes > MOST_BYTES { Err(too_large()) } else { Ok(()) }
    }

    fn expand(&self, text: &str) -> Result<String, String> {
        self.expand_within(text, MOST_BYTES)
    }

    fn expand_within(&self, text: &str, most_bytes: usize) -> Result<String, String> {
        expand(text, |name| self.variables.get(name).map(String::as_str), most_bytes).ok_or_else(too_large)
    }

    pub fn expand_all<'a>(&self, words: impl Iterator<Item = &'a String>) -> Result<Vec<String>, String> {
        let mut room = MOST_BYTES;
        words.map(|word| self.expand_within(word, room).inspect(|word| room -= word.len())).collect()
    }

    /// For `subPathExpr`, where a name without a value would silently mount some other folder.
    pub fn expand_strictly(&self, text: &str) -> Result<String, String> {
        let missing = std::cell::RefCell::new(BTreeSet::new());
        let lookup = |name: &str| {
            let value = self.variables.get(name).filter(|value| !value.is_empty());
            missing.borrow_mut().extend(value.is_none().then(|| name.to_owned()));
            value.map(String::as_str)
        };
        let expanded = expand(text, lookup, MOST_BYTES).ok_or_else(too_large)?;
        let missing = Vec::from_iter(missing.into_inner());
        if missing.is_empty() { Ok(expanded) } else { Err(format!("missing value for {}", missing.join(", "))) }
    }

    /// The image's `NAME=value` entries, followed by these variables, which win.
    pub fn over(&self, image: &[String]) -> Vec<(String, String)> {
        let image =
            image.iter().filter_map(|entry| entry.split_once('=')).map(|(name, value)| (name.into(), value.into()));
        image.chain(self.variables.clone()).collect()
    }
}

/// Nothing if the variable refers to something optional that is missing.
fn look_up(
    from: &EnvVarSource,
    container: &str,
    downward: Downward,
    contents: &Contents,
) -> coracle_volumes::Result<Option<String>> {
    match (&from.field_ref, &from.resource_field_ref, key_source(from)) {
        (Some(field), ..) => downward.field(&field.field_path).map(Some),
        (_, Some(resource), _) => downward.resource(resource, container).map(Some),
        (.., Some((source, key, optional))) => {
            Ok(contents.value(&source, key, optional)?.map(|value| String::from_utf8_lossy(value).into_owned()))
        }
        _ => Ok(Some(String::new())),
    }
}

fn too_large() -> String {
    format!("the container's variables or arguments are larger than {} MiB", MOST_BYTES >> 20)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{parse, pod};

    fn environment(container: &str) -> Result<Environment, String> {
        let data = [("A".into(), b"map".into()), ("SVC".into(), b"$(A)".into())].into();
        let contents = Contents { data: [(Source::config_map("map"), data)].into(), ..Default::default() };
        let downward = Downward { pod: &pod(""), allocatable: &BTreeMap::new() };
        Environment::new(&parse(container), [("SVC".into(), "svc".into())].into(), downward, &contents)
    }

    #[test]
    fn later_sources_win_and_values_see_what_came_before() {
        for (container, expected) in [
            ("env: [{name: A, value: '$(SVC)$(B)'}, {name: B, value: '$(A)'}]", "A=svc$(B) B=svc$(B) SVC=svc"),
            ("envFrom: [{configMapRef: {name: map}}], env: [{name: A, value: '$(A)!'}]", "A=map! SVC=$(A)"),
            ("envFrom: [{prefix: P, configMapRef: {name: map}}]", "PA=map PSVC=$(A) SVC=svc"),
            ("env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]", "A=web SVC=svc"),
            ("env: [{name: A, valueFrom: {configMapKeyRef: {name: map, key: none, optional: true}}}]", "SVC=svc"),
            ("env: [{name: A, valueFrom: {secretKeyRef: {name: map, key: A}}}]", r#"secret "map" not found"#),
        ] {
            let show =
                |env: Environment| env.over(&[]).iter().map(|(n, v)| format!("{n}={v}")).collect::<Vec<_>>().join(" ");
            assert_eq!(environment(container).map_or_else(|error| error, show), expected, "{container}");
        }
    }

    #[test]
    fn variables_that_keep_doubling_are_refused() {
        let doubling = "{name: SVC, value: '$(SVC)$(SVC)'},".repeat(64);
        assert_eq!(environment(&format!("env: [{doubling}]")).unwrap_err(), too_large());
    }

    #[test]
    fn a_sub_path_needs_a_value_for_every_name() {
        let env = environment("env: [{name: EMPTY}]").unwrap();
        assert_eq!(env.expand_strictly("logs/$(SVC)").unwrap(), "logs/svc");
        assert_eq!(env.expand_strictly("$(EMPTY)/$(NONE)").unwrap_err(), "missing value for EMPTY, NONE");
    }
}
