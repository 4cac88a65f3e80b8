//! The registry credentials in a pod's pull secrets.

use std::cmp::Reverse;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use coracle_images::{Credential, Reference};
use coracle_volumes::Data;
use serde_json::Value;

#[derive(Default)]
pub struct Keyring(Vec<Entry>);

struct Entry {
    /// With any port. Each of its labels may hold a `*`.
    host: String,
    /// The start of the repositories that it is for.
    path: String,
    credential: Credential,
}

impl Keyring {
    /// Adds a Secret in either of Docker's formats. An error never quotes it.
    pub fn add(&mut self, secret: &Data) -> Result<(), String> {
        let formats = [(".dockerconfigjson", "/auths"), (".dockercfg", "")];
        let found = formats.into_iter().find_map(|(key, pointer)| Some((secret.get(key)?, pointer)));
        let (text, pointer) = found.ok_or("it has no key .dockerconfigjson")?;
        let config: Value = serde_json::from_slice(text).map_err(|_| "it is not JSON")?;
        for (place, login) in config.pointer(pointer).and_then(Value::as_object).ok_or("it lists no registries")? {
            let place = place.split_once("://").map_or(&**place, |(_, rest)| rest);
            let (host, path) = place.split_once('/').unwrap_or((place, ""));
            let path = match path.split_once('/').unwrap_or((path, "")) {
                ("v1" | "v2", rest) => rest,
                _ => path,
            };
            let host = if matches!(host, "index.docker.io" | "registry-1.docker.io") { "docker.io" } else { host };
            self.0.extend(credential(login).map(|credential| Entry {
                host: host.into(),
                path: path.into(),
                credential,
            }));
        }
        Ok(())
    }

    /// The most specific first.
    pub fn credentials_for(mut self, image: &Reference) -> Vec<Credential> {
        self.0
            .retain(|entry| host_matches(&entry.host, image.registry()) && image.repository().starts_with(&entry.path));
        self.0.sort_by_key(|entry| (entry.host.contains('*'), Reverse(entry.path.len())));
        self.0.into_iter().map(|entry| entry.credential).collect()
    }
}

fn credential(login: &Value) -> Option<Credential> {
    let field = |name| login.get(name)?.as_str().filter(|text| !text.is_empty());
    let (username, password) = match field("auth") {
        Some(encoded) => {
            let pair = String::from_utf8(STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('=')).ok()?).ok()?;
            pair.split_once(':').map(|(username, password)| (username.into(), password.into()))?
        }
        None => (field("username")?.into(), field("password").unwrap_or_default().into()),
    };
    Some(Credential::Basic { username, password })
}

fn host_matches(pattern: &str, host: &str) -> bool {
    let [(pattern, wanted_port), (host, port)] = [pattern, host].map(|it| it.rsplit_once(':').unwrap_or((it, "")));
    let label_matches = |(pattern, label): (&str, &str)| match pattern.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    };
    port == wanted_port
        && pattern.split('.').count() == host.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(label_matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_the_registries_that_it_names() {
        let config = r#"{"auths": {
            "https://index.docker.io/v1/": {"auth": "aHViOnA6dw=="},
            "*.example.test": {"username": "wild", "password": "x"},
            "a.example.test": {"username": "host", "password": "x"},
            "a.example.test/team": {"username": "team", "password": "x"},
            "a.example.test:5000": {"username": "port", "password": "x"}}}"#;
        for (image, expected) in [
            ("busybox", "hub"),
            ("a.example.test/team/app", "team host wild"),
            ("b.example.test/app", "wild"),
            ("a.example.test:5000/app", "port"),
            ("a.b.example.test/app", ""),
            ("a.example.test.evil.test/app", ""),
        ] {
            let mut keyring = Keyring::default();
            keyring.add(&[(".dockerconfigjson".into(), config.into())].into()).unwrap();
            let user =
                |credential| if let Credential::Basic { username, .. } = credential { username } else { "?".into() };
            let users: Vec<_> = keyring.credentials_for(&image.parse().unwrap()).into_iter().map(user).collect();
            assert_eq!(users.join(" "), expected, "{image}");
        }
    }
}
