//! An AuthenticationConfiguration.

use std::path::Path;

use serde::Deserialize;

use super::oidc::{self, Issuers};
use crate::access::{files, require};

#[derive(Default)]
pub struct Configuration {
    pub issuers: Issuers,
    /// `None` stands for all.
    pub anonymous_paths: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    jwt: Vec<oidc::Settings>,
    anonymous: Option<Anonymous>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Anonymous {
    #[serde(default)]
    enabled: bool,
    #[serde(default)]
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    path: String,
}

impl Configuration {
    pub fn read(path: &Path) -> Result<Self, String> {
        let File { jwt, anonymous } = files::read(path, "AuthenticationConfiguration")?;
        let Anonymous { enabled, conditions } =
            anonymous.unwrap_or(Anonymous { enabled: true, conditions: Vec::new() });
        require(enabled || conditions.is_empty(), "anonymous.conditions needs anonymous.enabled")?;
        let paths = Vec::from_iter(conditions.into_iter().map(|condition| condition.path));
        Ok(Self {
            issuers: Issuers::new(jwt)?,
            anonymous_paths: Some(paths).filter(|paths| !enabled || !paths.is_empty()),
        })
    }
}
