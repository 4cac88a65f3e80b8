//! The authorizers, in the order in which they are asked.

use std::path::Path;

use serde::Deserialize;

use super::{
    files::{self, AccessFiles, FileError},
    require,
    webhook::{self, Webhook},
};

pub enum Authorizer {
    Node,
    Rbac,
    Webhook(Box<Webhook>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Configuration {
    authorizers: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    r#type: String,
    name: String,
    webhook: Option<webhook::Settings>,
}

pub fn load(files: &AccessFiles) -> Result<Vec<Authorizer>, FileError> {
    if let Some(chain) = files::using(files.authorization.as_ref(), read)? {
        return Ok(chain);
    }
    let webhook = files::using(files.authorization_webhook.as_ref(), Webhook::at)?;
    Ok([Authorizer::Node, Authorizer::Rbac]
        .into_iter()
        .chain(webhook.map(|it| Authorizer::Webhook(it.into())))
        .collect())
}

fn read(path: &Path) -> Result<Vec<Authorizer>, String> {
    let Configuration { authorizers } = files::read(path, "AuthorizationConfiguration")?;
    for needed in ["Node", "RBAC"] {
        let count = authorizers.iter().filter(|entry| entry.r#type == needed).count();
        require(count == 1, &format!("it must list {needed} once, since the built-in parts get their rights from it"))?;
    }
    let build = |Entry { r#type, name, webhook }| {
        let built = match (&*r#type, webhook) {
            ("Node", None) => Ok(Authorizer::Node),
            ("RBAC", None) => Ok(Authorizer::Rbac),
            ("Webhook", Some(settings)) => Webhook::new(settings).map(|it| Authorizer::Webhook(it.into())),
            _ => Err("its type must be Node, RBAC, or Webhook with a webhook".into()),
        };
        built.map_err(|cause| format!("authorizer {name:?}: {cause}"))
    };
    authorizers.into_iter().map(build).collect()
}
