//! Which messages are logged, written as `info,server::flow=debug,node=warn`.

use std::{collections::BTreeMap, fmt, str::FromStr};

use tracing::Level;
use tracing_subscriber::filter::Targets;

/// The crates that log. A module is one of these, or a path inside one.
const PARTS: &[&str] = &[
    "admin",
    "client",
    "controllers",
    "cri",
    "disks",
    "images",
    "ingress",
    "membership",
    "network",
    "node",
    "pki",
    "plugins",
    "runtime",
    "scheduler",
    "server",
    "store",
    "streams",
    "volumes",
];
const LEVELS: [(&str, Level); 4] =
    [("error", Level::ERROR), ("warn", Level::WARN), ("info", Level::INFO), ("debug", Level::DEBUG)];
pub(crate) const CRATE_PREFIX: &str = "coracle_";

/// The least severe level that is logged, in general and for single modules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Levels {
    general: Level,
    modules: BTreeMap<String, Level>,
}

#[derive(Debug, thiserror::Error)]
pub enum LevelsError {
    #[error("{0:?} is not a level; use error, warn, info or debug")]
    Level(String),
    #[error("{0:?} is not a module; it must be one of {parts}, or a path in one such as server::flow", parts = PARTS.join(", "))]
    Module(String),
}

pub(crate) fn name(level: Level) -> &'static str {
    LEVELS.iter().find(|(_, known)| *known == level).map_or("trace", |(name, _)| name)
}

impl Levels {
    pub(crate) fn targets(&self) -> Targets {
        // What libraries say below a warning can hold headers and bodies, and so tokens and secrets.
        let libraries = self.general.min(Level::WARN);
        let modules = self.modules.iter().map(|(module, level)| (format!("{CRATE_PREFIX}{module}"), *level));
        Targets::new().with_default(libraries).with_target("coracle", self.general).with_targets(modules)
    }
}

impl FromStr for Levels {
    type Err = LevelsError;

    fn from_str(text: &str) -> Result<Self, LevelsError> {
        let level = |text: &str| {
            let found = LEVELS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
            found.map(|(_, level)| *level).ok_or_else(|| LevelsError::Level(text.trim().into()))
        };
        let mut levels = Self { general: Level::INFO, modules: BTreeMap::new() };
        for setting in text.split(',') {
            match setting.split_once('=') {
                None => levels.general = level(setting)?,
                Some((name, value)) => _ = levels.modules.insert(module(name.trim())?, level(value)?),
            }
        }
        Ok(levels)
    }
}

fn module(name: &str) -> Result<String, LevelsError> {
    let is_identifier = |part: &str| !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let mut path = name.split("::");
    let is_module = path.next().is_some_and(|part| PARTS.contains(&part)) && path.all(is_identifier);
    if is_module { Ok(name.into()) } else { Err(LevelsError::Module(name.into())) }
}

impl fmt::Display for Levels {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(name(self.general))?;
        self.modules.iter().try_for_each(|(module, level)| write!(out, ",{module}={}", name(*level)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_module_decides_and_libraries_stay_quiet() {
        let targets = "debug, server=warn,server::flow=INFO\n".parse::<Levels>().unwrap().targets();
        let cases = [
            ("coracle_node::pods", Level::DEBUG, true),
            ("coracle_server::http", Level::INFO, false),
            ("coracle_server::flow::queues", Level::INFO, true),
            ("coracle_server::flow", Level::DEBUG, false),
            ("h2::codec", Level::INFO, false),
            ("h2::codec", Level::WARN, true),
        ];
        for (target, level, expected) in cases {
            assert_eq!(targets.would_enable(target, &level), expected, "{target} at {level}");
        }
    }

    #[test]
    fn levels_are_shown_as_they_are_read() {
        assert_eq!("node=debug,cri=warn".parse::<Levels>().unwrap().to_string(), "info,cri=warn,node=debug");
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, named) in [("loud", "loud"), ("sever=debug", "sever"), ("node::=info", "node::"), ("", "\"\"")] {
            assert!(text.parse::<Levels>().unwrap_err().to_string().contains(named), "{text}");
        }
    }
}
