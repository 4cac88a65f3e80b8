//! What a namespace's labels ask for.

use std::fmt;

/// The labels of a level and of its version.
const ENFORCE: [&str; 2] = ["pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version"];
const AUDIT: [&str; 2] = ["pod-security.kubernetes.io/audit", "pod-security.kubernetes.io/audit-version"];
const WARN: [&str; 2] = ["pod-security.kubernetes.io/warn", "pod-security.kubernetes.io/warn-version"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    #[default]
    Privileged,
    Baseline,
    Restricted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// The x of v1.x.
    Minor(u64),
    #[default]
    Latest,
}

/// A level as one version defines it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standard {
    pub level: Level,
    pub version: Version,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Policy<'a> {
    pub enforce: Standard,
    pub audit: Standard,
    pub warn: Standard,
    pub bad_labels: Vec<BadLabel<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct BadLabel<'a> {
    pub key: &'static str,
    pub value: &'a str,
    pub rule: &'static str,
}

impl<'a> Policy<'a> {
    /// A level that cannot be read enforces the most, and audits and warns of nothing.
    pub fn of(label: impl Fn(&str) -> Option<&'a str>) -> Self {
        let mut bad_labels = Vec::new();
        let mut read = |[level_key, version_key]: [&'static str; 2], if_unreadable| {
            let mut complain = |key, value, rule| bad_labels.push(BadLabel { key, value, rule });
            let level = label(level_key).map_or_else(Level::default, |value| {
                let level = Level::parse(value).inspect_err(|rule| complain(level_key, value, *rule));
                level.unwrap_or(if_unreadable)
            });
            let version = label(version_key)
                .and_then(|value| Version::parse(value).inspect_err(|rule| complain(version_key, value, *rule)).ok());
            Standard { level, version: version.unwrap_or_default() }
        };
        let enforce = read(ENFORCE, Level::Restricted);
        let (audit, mut warn) = (read(AUDIT, Level::Privileged), read(WARN, Level::Privileged));
        // What is enforced is warned of too, so that the author of a workload learns why it will get no pods.
        if enforce.level > warn.level && label(WARN[0]).is_none() && bad_labels.iter().all(|bad| bad.key != ENFORCE[0])
        {
            let version = if label(WARN[1]).is_some() { warn.version } else { enforce.version };
            warn = Standard { level: enforce.level, version };
        }
        Self { enforce, audit, warn, bad_labels }
    }
}

impl Level {
    fn name(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let level = [Self::Privileged, Self::Baseline, Self::Restricted].into_iter().find(|it| it.name() == text);
        level.ok_or("must be one of privileged, baseline, restricted")
    }
}

impl Version {
    /// Whether it has what v1.`minor` brought.
    pub(super) fn has(self, minor: u64) -> bool {
        self >= Self::Minor(minor)
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let version = text.strip_prefix("v1.").and_then(|minor| minor.parse().ok()).map_or(Self::Latest, Self::Minor);
        if version.to_string() == text { Ok(version) } else { Err(r#"must be "latest" or "v1.x""#) }
    }
}

impl Standard {
    /// Whether a pod that passed `before` may fail this.
    pub fn may_refuse_more_than(self, before: Self) -> bool {
        self.level > Level::Privileged && (self.level > before.level || self.version != before.version)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Minor(minor) => write!(f, "v1.{minor}"),
            Self::Latest => f.write_str("latest"),
        }
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.level.name(), self.version)
    }
}
