use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use rustls::ClientConfig;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Credential, Error, files, tls};

/// The current context of a kubeconfig file: where a cluster is, and how to prove who one is.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Kubeconfig {
    /// The API server's URL.
    pub server: String,
    pub authority_pem: String,
    pub credential: Option<Credential>,
    /// A bearer token.
    pub token: Option<String>,
    pub namespace: Option<String>,
}

impl Kubeconfig {
    pub fn new(server: impl Into<String>, authority_pem: impl Into<String>, credential: Credential) -> Self {
        let credential = Some(credential);
        Self { server: server.into(), authority_pem: authority_pem.into(), credential, ..Self::default() }
    }

    /// Reads the current context, with the files that it refers to.
    ///
    /// A setting that Coracle cannot honour, such as a credential plugin or a proxy, is an error.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&files::read(path)?, files::parent(path))
            .map_err(|cause| Error::Kubeconfig { path: path.into(), cause })
    }

    /// Replaces the file atomically with one of mode 0600 that holds everything inline.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        const NAME: &str = "coracle";
        let cluster = cluster(&self.server, &self.authority_pem);
        let mut user = json!({});
        if let Some(credential) = &self.credential {
            user["client-certificate-data"] = BASE64.encode(&credential.certificate_pem).into();
            user["client-key-data"] = BASE64.encode(&credential.key_pem).into();
        }
        if let Some(token) = &self.token {
            user["token"] = token.as_str().into();
        }
        let mut context = json!({"cluster": NAME, "user": NAME});
        if let Some(namespace) = &self.namespace {
            context["namespace"] = namespace.as_str().into();
        }
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": NAME, "cluster": cluster}],
            "users": [{"name": NAME, "user": user}],
            "contexts": [{"name": NAME, "context": context}],
            "current-context": NAME,
        });
        files::write(path, &yaml(&file))
    }

    /// The text of a kubeconfig that names a cluster and no user, as `cluster-info` holds it.
    pub fn public(server: &str, authority_pem: &str) -> String {
        let clusters = json!([{"name": "", "cluster": cluster(server, authority_pem)}]);
        yaml(&json!({"apiVersion": "v1", "kind": "Config", "clusters": clusters}))
    }

    /// Reads such a text. It comes from the network, so no file that it names is opened.
    pub fn parse_public(text: &str) -> Option<Self> {
        let Named { settings, .. } = serde_saphyr::from_str::<File>(text).ok()?.clusters?.into_iter().next()?;
        let authority = BASE64.decode(settings.get("certificate-authority-data")?.as_str()?).ok()?;
        let server = settings.get("server")?.as_str()?.into();
        Some(Self { server, authority_pem: String::from_utf8(authority).ok()?, ..Self::default() })
    }

    /// Settings for connecting to the server. The caller adds the ALPN protocols that it speaks.
    pub fn client_config(&self) -> Result<ClientConfig, Error> {
        tls::client_config(&self.authority_pem, self.credential.as_ref())
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        // An excerpt of the file could show a key.
        let file: File = serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())?;
        let current = file.current_context.filter(|name| !name.is_empty()).ok_or("it has no current-context")?;
        let mut context = Settings::find(file.contexts, "context", &current, folder)?;
        let mut cluster = Settings::find(file.clusters, "cluster", &context.required("cluster")?, folder)?;
        let mut user = Settings::find(file.users, "user", &context.required("user")?, folder)?;
        let credential = match (user.pem("client-certificate")?, user.pem("client-key")?) {
            (Some(certificate_pem), Some(key_pem)) => Some(Credential { certificate_pem, key_pem }),
            (None, None) => None,
            _ => return Err("its user needs both a client-certificate and a client-key".into()),
        };
        let token = user.file("tokenFile")?.or(user.text("token")).map(|token| token.trim().to_owned());
        let (server, authority_pem) = (cluster.required("server")?, cluster.pem("certificate-authority")?);
        cluster.refuse_the_rest()?;
        user.refuse_the_rest()?;
        let authority_pem = authority_pem.ok_or("its cluster has no certificate-authority")?;
        Ok(Self { server, authority_pem, credential, token, namespace: context.text("namespace") })
    }
}

fn cluster(server: &str, authority_pem: &str) -> Value {
    json!({"server": server, "certificate-authority-data": BASE64.encode(authority_pem)})
}

fn yaml(file: &Value) -> String {
    let text = serde_saphyr::to_string_with_options(file, serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX });
    text.expect("a tree of strings can be written as YAML")
}

impl fmt::Debug for Kubeconfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kubeconfig").field("server", &self.server).finish_non_exhaustive()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<Named>>,
    clusters: Option<Vec<Named>>,
    users: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default, alias = "context", alias = "cluster", alias = "user")]
    settings: BTreeMap<String, Value>,
}

/// The settings of one context, cluster or user that have not been taken yet.
struct Settings<'a> {
    kind: &'static str,
    values: BTreeMap<String, Value>,
    /// What relative paths start from.
    folder: &'a Path,
}

impl<'a> Settings<'a> {
    fn find(among: Option<Vec<Named>>, kind: &'static str, name: &str, folder: &'a Path) -> Result<Self, String> {
        let found = among.into_iter().flatten().find(|entry| entry.name == name);
        let values = found.ok_or_else(|| format!("it has no {kind} named {name:?}"))?.settings;
        Ok(Self { kind, values, folder })
    }

    fn text(&mut self, key: &str) -> Option<String> {
        match self.values.remove(key)? {
            Value::String(text) => Some(text).filter(|text| !text.is_empty()),
            Value::Null => None,
            scalar => Some(scalar.to_string()),
        }
    }

    fn required(&mut self, key: &str) -> Result<String, String> {
        self.text(key).ok_or_else(|| format!("its {} has no {key}", self.kind))
    }

    fn file(&mut self, key: &str) -> Result<Option<String>, String> {
        self.text(key).map(|path| files::read(&self.folder.join(path)).map_err(|error| error.to_string())).transpose()
    }

    /// Takes `KEY-data`, or else the file that `KEY` names.
    fn pem(&mut self, key: &str) -> Result<Option<String>, String> {
        let Some(data) = self.text(&format!("{key}-data")) else { return self.file(key) };
        self.values.remove(key);
        let bytes = BASE64.decode(data.split_whitespace().collect::<String>()).ok();
        let pem = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        pem.map(Some).ok_or_else(|| format!("its {key}-data is not PEM text in base64"))
    }

    fn refuse_the_rest(&self) -> Result<(), String> {
        let has_effect = |(key, value): &(&String, &Value)| {
            !matches!(key.as_str(), "extensions" | "disable-compression")
                && !matches!(value, Value::Null | Value::Bool(false))
        };
        match self.values.iter().find(has_effect) {
            Some((key, _)) => Err(format!("its {} has the setting {key:?}, which is not supported", self.kind)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::{Authority, Identity};

    const BY_HAND: &str = "
current-context: b
contexts:
- {name: a, context: {cluster: gone, user: gone}}
- {name: b, context: {cluster: c, user: u, namespace: web}}
clusters: [{name: c, cluster: {server: 'https://c:1', certificate-authority: ca.crt, insecure-skip-tls-verify: false}}]
users: [{name: other, user: {exec: {command: login}}}, {name: u, user: {token: s3cret}}]
";

    fn read(text: &str) -> Result<Kubeconfig, Error> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("ca.crt"), "authority").unwrap();
        fs::write(folder.path().join("config"), text).unwrap();
        Kubeconfig::read(&folder.path().join("config"))
    }

    #[test]
    fn what_is_written_is_private_and_reads_back() {
        let authority = Authority::generate().unwrap();
        let credential = authority.issue_client(&Identity::new("ann", &[])).unwrap();
        let mut config = Kubeconfig::new("https://[::1]:6443", authority.certificate_pem(), credential);
        (config.token, config.namespace) = (Some("a: b #c".into()), Some("007".into()));
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kubeconfig");
        fs::write(&path, "older").unwrap();
        config.write(&path).unwrap();
        assert_eq!(Kubeconfig::read(&path).unwrap(), config);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        // Scripts take these values out with grep.
        let line = format!("certificate-authority-data: {}\n", BASE64.encode(authority.certificate_pem()));
        assert!(fs::read_to_string(&path).unwrap().contains(&line));
    }

    #[test]
    fn the_current_context_is_followed_and_paths_are_relative_to_the_file() {
        let expected = Kubeconfig {
            server: "https://c:1".into(),
            authority_pem: "authority".into(),
            credential: None,
            token: Some("s3cret".into()),
            namespace: Some("web".into()),
        };
        assert_eq!(read(BY_HAND).unwrap(), expected);
        assert_eq!(read(&format!("\u{feff}{}", BY_HAND.replace('\n', "\r\n"))).unwrap(), expected);
    }

    #[test]
    fn a_fault_is_named_without_showing_secrets() {
        for (right, wrong, message) in [
            ("current-context: b", "", "no current-context"),
            ("current-context: b", "current-context: a", "no cluster named \"gone\""),
            ("user: u,", "user: other,", "\"exec\", which is not supported"),
            ("verify: false", "verify: true", "\"insecure-skip-tls-verify\""),
            ("ca.crt", "lost.crt", "lost.crt"),
            ("token: s3cret", "client-key-data: s3cret", "client-key-data is not"),
            ("s3cret}}]", "s3cret]", "line 7"),
        ] {
            let error = read(&BY_HAND.replace(right, wrong)).unwrap_err().to_string();
            assert!(error.contains(message) && !error.contains("s3cret"), "{error}");
        }
    }
}
