//! How this node reaches registries: the file `registries.yaml`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::Context;
use crate::reference::{is_loopback, is_registry};
use crate::{Credential, Error, Result};

#[derive(Default)]
pub(crate) struct Registries(BTreeMap<String, Settings>);

/// Stands for every registry that has no mirrors of its own.
const ANY: &str = "*";

/// Of one host. It has no `Debug`, so that a password cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Settings {
    mirrors: Vec<String>,
    pub ca: Option<PathBuf>,
    pub proxy: Option<String>,
    pub insecure_skip_verify: bool,
    plain_http: Option<bool>,
    username: Option<String>,
    password: String,
}

/// One place to ask for an image, and as whom.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Endpoint {
    pub host: String,
    /// What comes before a repository's name there, with its slash.
    pub prefix: String,
    pub is_mirror: bool,
    pub is_plain: bool,
    pub credential: Credential,
    pub settings: Settings,
}

/// Fails if `file` is there and is not valid.
pub fn check_registries(file: &Path) -> Result<()> {
    Registries::read(file).map(drop)
}

impl Registries {
    /// A file that does not exist sets nothing.
    pub fn read(file: &Path) -> Result<Self> {
        let action = format!("read {}", file.display());
        let text = match std::fs::read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            text => text.doing(&action)?,
        };
        let mut registries = Self::parse(&text).map_err(|cause| Error::Failed { action, cause })?;
        for ca in registries.0.values_mut().filter_map(|settings| settings.ca.as_mut()) {
            *ca = file.with_file_name(&*ca);
        }
        Ok(registries)
    }

    fn parse(text: &[u8]) -> Result<Self, String> {
        // The lines after the first quote the file, which holds passwords.
        let first_line = |error: serde_saphyr::Error| {
            error.to_string().lines().next().unwrap_or_default().replacen("error: ", "", 1)
        };
        let hosts: Option<BTreeMap<String, Settings>> = serde_saphyr::from_reader(text).map_err(first_line)?;
        let registries = Self(hosts.unwrap_or_default());
        for (host, settings) in &registries.0 {
            if host == ANY && *settings != (Settings { mirrors: settings.mirrors.clone(), ..Settings::default() }) {
                return Err(format!("{ANY:?} can only have mirrors"));
            }
            if host != ANY && !is_registry(host) {
                return Err(format!("{host:?} is not a host with an optional port, such as docker.io"));
            }
            if let Some(bad) = settings.mirrors.iter().find(|url| !is_registry(&registries.mirror(url).host)) {
                return Err(format!("the mirror {bad:?} is not an address such as https://mirror.example/hub"));
            }
        }
        Ok(registries)
    }

    /// The mirrors of a registry and then the registry, which alone is shown the caller's `credential`.
    pub fn endpoints(&self, registry: &str, credential: &Credential) -> Vec<Endpoint> {
        let listed = [registry, ANY].into_iter().filter_map(|host| Some(&self.0.get(host)?.mirrors));
        let mirrors = listed.into_iter().find(|mirrors| !mirrors.is_empty()).into_iter().flatten();
        let mut own = self.endpoint(registry);
        if *credential != Credential::Anonymous {
            own.credential = credential.clone();
        }
        mirrors.map(|url| self.mirror(url)).chain([own]).collect()
    }

    fn mirror(&self, url: &str) -> Endpoint {
        let (scheme, rest) = ["http://", "https://"]
            .into_iter()
            .find_map(|scheme| Some((Some(scheme), url.strip_prefix(scheme)?)))
            .unwrap_or((None, url));
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let parts = path.split('/').filter(|part| !part.is_empty()).skip_while(|part| *part == "v2");
        let endpoint = self.endpoint(host);
        let is_plain = scheme.map_or(endpoint.is_plain, |scheme| scheme == "http://");
        Endpoint { prefix: parts.flat_map(|part| [part, "/"]).collect(), is_mirror: true, is_plain, ..endpoint }
    }

    fn endpoint(&self, host: &str) -> Endpoint {
        let settings = self.0.get(host).cloned().unwrap_or_default();
        let login = |username| Credential::Basic { username, password: settings.password.clone() };
        let has_tls = settings.ca.is_some() || settings.insecure_skip_verify;
        Endpoint {
            host: host.into(),
            prefix: String::new(),
            is_mirror: false,
            is_plain: settings.plain_http.unwrap_or(is_loopback(host) && !has_tls),
            credential: settings.username.clone().map(login).unwrap_or_default(),
            settings,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_come_first_and_never_see_the_callers_credential() {
        let file = "docker.io: {mirrors: ['http://a.test/v2/hub/', b.test]}\n'*': {mirrors: ['localhost:5000']}\n\
                    b.test: {username: node}\nlan.test: {plainHttp: true, username: node}";
        let pod = Credential::Basic { username: "pod".into(), password: String::new() };
        for (text, registry, credential, expected) in [
            (file, "docker.io", &pod, "http://a.test/hub/ https://node@b.test/ https://pod@docker.io/"),
            (file, "lan.test", &Credential::Anonymous, "http://localhost:5000/ http://node@lan.test/"),
            ("# nothing yet\n", "quay.io", &Credential::Anonymous, "https://quay.io/"),
        ] {
            let url = |it: Endpoint| {
                let user =
                    if let Credential::Basic { username, .. } = it.credential { username + "@" } else { "".into() };
                format!("{}://{user}{}/{}", if it.is_plain { "http" } else { "https" }, it.host, it.prefix)
            };
            let endpoints = Registries::parse(text.as_bytes()).unwrap().endpoints(registry, credential);
            assert_eq!(Vec::from_iter(endpoints.into_iter().map(url)).join(" "), expected);
        }
    }

    #[test]
    fn a_mistake_is_named_and_no_password_is_quoted() {
        for (text, expected) in [
            ("a.test: {password: hunter2, mirror: []}", "unknown field `mirror`"),
            ("https://a.test: {}", "is not a host"),
            ("a.test: {mirrors: ['ftp://b.test']}", "is not an address"),
            ("'*': {password: hunter2}", "can only have mirrors"),
        ] {
            let error = Registries::parse(text.as_bytes()).err().unwrap();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
