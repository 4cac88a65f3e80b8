//! The files of `projected` volumes. A `configMap`, `secret` or `downwardAPI` volume is one with a single part.

use std::collections::BTreeMap;

use coracle_api::core::{DownwardAPIVolumeFile, KeyToPath, Pod, Volume, VolumeProjection};

use crate::Downward;
use crate::error::{Error, Result};
use crate::writer::{File, Files};

/// The keys and values of a ConfigMap or Secret.
pub type Data = BTreeMap<String, Vec<u8>>;

/// A ConfigMap or Secret in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    pub kind: SourceKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

impl Source {
    pub fn config_map(name: &str) -> Self {
        Self { kind: SourceKind::ConfigMap, name: name.to_owned() }
    }

    pub fn secret(name: &str) -> Self {
        Self { kind: SourceKind::Secret, name: name.to_owned() }
    }

    fn kind_name(&self) -> &'static str {
        match self.kind {
            SourceKind::ConfigMap => "configmap",
            SourceKind::Secret => "secret",
        }
    }
}

/// A token of the pod's service account. An empty audience is the API server's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TokenSpec {
    pub audience: String,
    pub expiration_seconds: Option<i64>,
}

/// What the caller has fetched. A source that does not exist is left out.
#[derive(Default)]
pub struct Contents {
    pub data: BTreeMap<Source, Data>,
    pub tokens: BTreeMap<TokenSpec, String>,
}

impl Contents {
    /// Nothing if the source is missing and optional.
    pub fn source(&self, source: &Source, optional: Option<bool>) -> Result<Option<&Data>> {
        match self.data.get(source) {
            None if optional != Some(true) => {
                Err(Error::MissingSource { kind: source.kind_name(), name: source.name.clone() })
            }
            found => Ok(found),
        }
    }

    /// Nothing if the source or the key is missing and optional.
    pub fn value(&self, source: &Source, key: &str, optional: Option<bool>) -> Result<Option<&[u8]>> {
        match self.source(source, optional)?.and_then(|data| data.get(key)) {
            None if optional != Some(true) => {
                Err(Error::MissingKey { kind: source.kind_name(), name: source.name.clone(), key: key.to_owned() })
            }
            found => Ok(found.map(Vec::as_slice)),
        }
    }
}

/// A volume whose files come from the API.
pub struct Projection<'a> {
    parts: Vec<Part<'a>>,
    default_mode: Option<i32>,
}

enum Part<'a> {
    Keys { source: Source, items: &'a [KeyToPath], optional: Option<bool> },
    Downward(&'a [DownwardAPIVolumeFile]),
    Token { spec: TokenSpec, path: &'a str },
}

impl<'a> Projection<'a> {
    pub fn of(volume: &'a Volume) -> Option<Self> {
        let from = &volume.volume_source;
        let (parts, default_mode) = if let Some(projected) = &from.projected {
            (projected.sources.iter().filter_map(Part::of).collect(), projected.default_mode)
        } else if let Some(map) = &from.config_map {
            let source = Source::config_map(&map.local_object_reference.name);
            (vec![Part::Keys { source, items: &map.items, optional: map.optional }], map.default_mode)
        } else if let Some(secret) = &from.secret {
            let source = Source::secret(&secret.secret_name);
            (vec![Part::Keys { source, items: &secret.items, optional: secret.optional }], secret.default_mode)
        } else {
            let downward = from.downward_api.as_ref()?;
            (vec![Part::Downward(&downward.items)], downward.default_mode)
        };
        Some(Self { parts, default_mode })
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.parts.iter().filter_map(|part| if let Part::Keys { source, .. } = part { Some(source) } else { None })
    }

    pub fn tokens(&self) -> impl Iterator<Item = &TokenSpec> {
        self.parts.iter().filter_map(|part| if let Part::Token { spec, .. } = part { Some(spec) } else { None })
    }

    /// Whether the files change with the pod's labels or annotations.
    pub fn follows_metadata(&self) -> bool {
        let can_change = |item: &DownwardAPIVolumeFile| {
            let path = item.field_ref.as_ref().map_or("", |field| &field.field_path);
            path.starts_with("metadata.labels") || path.starts_with("metadata.annotations")
        };
        self.parts.iter().any(|part| matches!(part, Part::Downward(items) if items.iter().any(can_change)))
    }

    /// Where two parts name one path, the later wins.
    pub fn files(&self, downward: Downward, contents: &Contents) -> Result<Files> {
        let mut files = Files::new();
        let file = |content: &[u8], mode: Option<i32>| File {
            content: content.to_vec(),
            mode: mode.or(self.default_mode).map_or(0o644, i32::cast_unsigned),
            owner: None,
        };
        for part in &self.parts {
            match part {
                Part::Keys { source, items: [], optional } => {
                    let data = contents.source(source, *optional)?.into_iter().flatten();
                    files.extend(data.map(|(key, value)| (key.clone(), file(value, None))));
                }
                Part::Keys { source, items, optional } => {
                    for item in *items {
                        let value = contents.value(source, &item.key, *optional)?;
                        files.extend(value.map(|value| (item.path.clone(), file(value, item.mode))));
                    }
                }
                Part::Downward(items) => {
                    for item in *items {
                        let value = match (&item.field_ref, &item.resource_field_ref) {
                            (Some(field), _) => downward.field(&field.field_path)?,
                            (_, Some(resource)) => downward.resource(resource, "")?,
                            _ => String::new(),
                        };
                        files.insert(item.path.clone(), file(value.as_bytes(), item.mode));
                    }
                }
                Part::Token { spec, path } => {
                    let missing = || Error::MissingSource { kind: "token", name: path.to_string() };
                    let token = contents.tokens.get(spec).ok_or_else(missing)?;
                    let owner = sole_user(downward.pod);
                    let group = downward.pod.spec.security_context.as_ref().and_then(|context| context.fs_group);
                    // A token is private wherever its readers are known.
                    let mode = (owner.is_some() || group.is_some()).then_some(0o600);
                    files.insert(path.to_string(), File { owner, ..file(token.as_bytes(), mode) });
                }
            }
        }
        Ok(files)
    }
}

impl<'a> Part<'a> {
    fn of(from: &'a VolumeProjection) -> Option<Self> {
        Some(if let Some(map) = &from.config_map {
            let source = Source::config_map(&map.local_object_reference.name);
            Self::Keys { source, items: &map.items, optional: map.optional }
        } else if let Some(secret) = &from.secret {
            let source = Source::secret(&secret.local_object_reference.name);
            Self::Keys { source, items: &secret.items, optional: secret.optional }
        } else if let Some(downward) = &from.downward_api {
            Self::Downward(&downward.items)
        } else {
            let token = from.service_account_token.as_ref()?;
            let spec = TokenSpec { audience: token.audience.clone(), expiration_seconds: token.expiration_seconds };
            Self::Token { spec, path: &token.path }
        })
    }
}

/// The user that every container is set to run as, if there is one.
fn sole_user(pod: &Pod) -> Option<u32> {
    let default = pod.spec.security_context.as_ref().and_then(|context| context.run_as_user);
    let mut users = (pod.spec.init_containers.iter().chain(&pod.spec.containers))
        .map(|container| container.security_context.as_ref().and_then(|context| context.run_as_user).or(default));
    let first = users.next()??;
    users.all(|user| user == Some(first)).then(|| first.try_into().ok())?
}

#[cfg(test)]
mod tests {
    use coracle_api::json;

    use super::*;

    /// Each file as `path=content:mode`, with `@owner` if it has one, or the error.
    fn project(source: &str, security: &str) -> String {
        let pod = format!(
            r#"{{"metadata": {{"namespace": "ns"}},
                 "spec": {{"containers": [{{}}], "securityContext": {{{security}}}, "volumes": [{{{source}}}]}}}}"#
        );
        let pod: Pod = json::from_slice(pod.as_bytes()).unwrap();
        let projection = Projection::of(&pod.spec.volumes[0]).unwrap();
        let contents = Contents {
            data: [(Source::config_map("map"), [("a".into(), b"1".into()), ("b".into(), b"2".into())].into())].into(),
            tokens: projection.tokens().map(|spec| (spec.clone(), "jwt".into())).collect(),
        };
        let describe = |(path, file): (String, File)| {
            let owner = file.owner.map(|owner| format!("@{owner}")).unwrap_or_default();
            format!("{path}={}:{:o}{owner}", String::from_utf8_lossy(&file.content), file.mode)
        };
        match projection.files(Downward { pod: &pod, allocatable: &BTreeMap::new() }, &contents) {
            Ok(files) => files.into_iter().map(describe).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn keys_become_files_and_only_optional_ones_may_be_missing() {
        for (source, expected) in [
            (r#""configMap": {"name": "map", "defaultMode": 256}"#, "a=1:400 b=2:400"),
            (r#""configMap": {"name": "map", "items": [{"key": "b", "path": "x/y", "mode": 448}]}"#, "x/y=2:700"),
            (r#""configMap": {"name": "map", "optional": true, "items": [{"key": "c", "path": "c"}]}"#, ""),
            (
                r#""configMap": {"name": "map", "items": [{"key": "c", "path": "c"}]}"#,
                r#"configmap "map" references non-existent key "c""#,
            ),
            (r#""secret": {"secretName": "map"}"#, r#"secret "map" not found"#),
            (r#""secret": {"secretName": "map", "optional": true}"#, ""),
            (
                r#""projected": {"sources": [{"configMap": {"name": "map"}},
                    {"downwardAPI": {"items": [{"path": "a", "fieldRef": {"fieldPath": "metadata.namespace"}}]}}]}"#,
                "a=ns:644 b=2:644",
            ),
        ] {
            assert_eq!(project(source, ""), expected, "{source}");
        }
    }

    #[test]
    fn a_token_is_private_where_its_readers_are_known() {
        let source = r#""projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}"#;
        for (security, expected) in
            [("", "t=jwt:644"), (r#""fsGroup": 5"#, "t=jwt:600"), (r#""runAsUser": 7"#, "t=jwt:600@7")]
        {
            assert_eq!(project(source, security), expected);
        }
    }
}
