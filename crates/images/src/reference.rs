//! Image names. The usual regular expression for them takes tens of milliseconds to compile and stays in memory for
//! good, and every pod start parses a name.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Digest, Error};

const DEFAULT_REGISTRY: &str = "docker.io";
const DEFAULT_TAG: &str = "latest";
const MAX_REPOSITORY_LENGTH: usize = 255;
const MAX_TAG_LENGTH: usize = 128;

/// The full name of an image: `busybox` is `docker.io/library/busybox:latest`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Reference {
    registry: Box<str>,
    repository: Box<str>,
    version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Version {
    Tag(String),
    /// A tag written next to a digest has no effect and is dropped.
    Digest(Digest),
}

impl Reference {
    /// The host, with its port if one was given.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub fn repository(&self) -> &str {
        &self.repository
    }

    pub(crate) fn version(&self) -> &Version {
        &self.version
    }

    /// The same repository at `digest`.
    pub(crate) fn at(&self, digest: Digest) -> Self {
        Self { version: Version::Digest(digest), ..self.clone() }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let (name, version) = split_version(text)?;
        let (registry, repository) = match name.split_once('/') {
            Some(("index.docker.io", rest)) => (DEFAULT_REGISTRY, rest),
            Some((first, rest)) if looks_like_a_host(first) => (first, rest),
            _ => (DEFAULT_REGISTRY, name),
        };
        if !is_registry(registry) {
            return Err("the registry must be a host name or address with an optional port");
        }
        let prefix = if registry == DEFAULT_REGISTRY && !repository.contains('/') { "library/" } else { "" };
        if prefix.len() + repository.len() > MAX_REPOSITORY_LENGTH {
            return Err("the repository has more than 255 characters");
        }
        if !repository.split('/').all(is_path_component) {
            return Err("the repository must be lowercase letters and digits joined by '.', '_', '-' or '/'");
        }
        Ok(Self { registry: registry.into(), repository: format!("{prefix}{repository}").into(), version })
    }
}

fn split_version(text: &str) -> Result<(&str, Version), &'static str> {
    let (tagged, digest) = text.split_once('@').map_or((text, None), |(tagged, digest)| (tagged, Some(digest)));
    let (name, tag) = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((tagged, DEFAULT_TAG));
    if !is_tag(tag) {
        return Err("the tag must be 1 to 128 letters, digits, '_', '.' or '-', and not start with '.' or '-'");
    }
    let version = match digest {
        Some(text) => Version::Digest(Digest::parse(text).ok_or("the digest must be sha256: and 64 hex digits")?),
        None => Version::Tag(tag.to_owned()),
    };
    Ok((name, version))
}

fn split_port(registry: &str) -> (&str, Option<&str>) {
    match registry.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (registry, None),
    }
}

fn looks_like_a_host(text: &str) -> bool {
    text == "localhost" || text.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

pub(crate) fn is_loopback(registry: &str) -> bool {
    let (host, _) = split_port(registry);
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

pub(crate) fn is_registry(text: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let (host, port) = split_port(text);
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    };
    is_host && port.is_none_or(|port| !port.starts_with('+') && port.parse::<u16>().is_ok())
}

fn is_path_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    (1..=MAX_TAG_LENGTH).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-'))
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).map_err(|reason| Error::InvalidName { name: text.to_owned(), reason })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        match &self.version {
            Version::Tag(tag) => write!(f, ":{tag}"),
            Version::Digest(digest) => write!(f, "@{digest}"),
        }
    }
}

impl TryFrom<String> for Reference {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Reference> for String {
    fn from(reference: Reference) -> Self {
        reference.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_completed() {
        let digest = Digest::of(b"");
        for (short, full) in [
            ("busybox", "docker.io/library/busybox:latest"),
            ("team/app:V1.2", "docker.io/team/app:V1.2"),
            ("index.docker.io/busybox:1", "docker.io/library/busybox:1"),
            ("example.com:5000", "docker.io/library/example.com:5000"),
            ("localhost/app", "localhost/app:latest"),
            ("[::1]:5000/a__b/c--d.e", "[::1]:5000/a__b/c--d.e:latest"),
            (&format!("quay.io/app:1@{digest}"), &format!("quay.io/app@{digest}")),
        ] {
            let reference: Reference = short.parse().unwrap();
            assert_eq!(reference.to_string(), full);
            assert_eq!(full.parse::<Reference>().unwrap(), reference);
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        // With `library/` before it.
        let long = "a".repeat(248);
        for name in ["", "App", "a:", "a:-1", "a b", "a//b", "../a", "a/../b", "a___b", "a@sha256:0", "h:x/a", &long] {
            assert!(name.parse::<Reference>().is_err(), "{name}");
        }
    }

    #[test]
    fn only_loopback_hosts_count_as_loopback() {
        for (registry, expected) in [
            ("localhost:5000", true),
            ("127.0.0.2", true),
            ("[::1]", true),
            ("[::1]:5000", true),
            ("127.0.0.1.example.com", false),
            ("localhost.example.com:5000", false),
            ("10.0.0.1:5000", false),
        ] {
            let reference: Reference = format!("{registry}/app").parse().unwrap();
            assert_eq!(is_loopback(reference.registry()), expected, "{registry}");
        }
    }
}
