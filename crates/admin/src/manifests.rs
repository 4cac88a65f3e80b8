//! Manifests from files, and applying them.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use coracle_api::{
    ApiError,
    request::{Action, PatchType, Request, ResourceName, Target, WriteOptions},
    table::{RESOURCES, Resource},
    yaml,
};
use coracle_client::Client;
use serde_json::Value;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// A pod is refused until a controller has made its namespace's service account, and a custom object until its
/// definition is established. Each takes a moment.
const RETRY_PAUSES_MS: [u64; 6] = [5, 20, 75, 200, 700, 2000];

#[derive(Debug)]
pub struct Manifest {
    /// Says where it came from, in errors.
    source: String,
    body: Value,
}

/// Reads a file, or the YAML and JSON files of a folder in the order of their names.
pub fn read(path: &Path) -> Result<Vec<Manifest>> {
    let unreadable = |path: &Path| format!("cannot read {}", path.display());
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        files = fs::read_dir(path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .with_context(|| unreadable(path))?;
        files.retain(|file| is_manifest(file));
        files.sort();
    }
    let mut manifests = Vec::new();
    for file in files {
        manifests.extend(parse(&file.display().to_string(), &fs::read(&file).with_context(|| unreadable(&file))?)?);
    }
    ensure!(!manifests.is_empty(), "{} holds no manifests", path.display());
    Ok(manifests)
}

/// Hidden files are left out: editors and macOS leave them beside the real ones.
fn is_manifest(file: &Path) -> bool {
    file.is_file()
        && file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        && file
            .extension()
            .is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub fn parse(file: &str, text: &[u8]) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for (index, mut document) in yaml::parse_all(text).with_context(|| file.to_owned())?.into_iter().enumerate() {
        let source = format!("{file}, document {}", index + 1);
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let bodies = match document.get_mut("items") {
            Some(Value::Array(items)) if is_list => std::mem::take(items),
            _ => vec![document],
        };
        for body in bodies {
            let manifest = Manifest { source: source.clone(), body };
            manifest.check().context(source.clone())?;
            manifests.push(manifest);
        }
    }
    Ok(manifests)
}

impl Manifest {
    fn text(&self, pointer: &str) -> Result<&str> {
        let found = self.body.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        found.with_context(|| format!("{} is missing or is not text", pointer[1..].replace('/', ".")))
    }

    /// What can be told before the server runs. Only it knows the kinds of the groups that are not built in.
    fn check(&self) -> Result<()> {
        let (api_version, kind) = (self.text("/apiVersion")?, self.text("/kind")?);
        let is_built_in = !api_version.contains('.') || RESOURCES.iter().any(|it| it.api_version() == api_version);
        ensure!(!is_built_in || Resource::of_kind(api_version, kind).is_some(), self.unknown_kind());
        self.text("/metadata/name").map(drop)
    }

    fn unknown_kind(&self) -> ApiError {
        let (kind, api_version) = (&self.body["kind"], &self.body["apiVersion"]);
        ApiError::new(404, "NotFound", format!("the API has no kind {kind} in {api_version}"))
    }

    async fn target(&self, client: &Client) -> Result<Target> {
        let (api_version, kind) = (self.text("/apiVersion")?, self.text("/kind")?);
        let (resource, namespaced) = match Resource::of_kind(api_version, kind) {
            Some(resource) => (resource.into(), resource.namespaced),
            None => {
                let (group, version) = api_version.split_once('/').unwrap_or_default();
                let mut served = client.discover().await?.resources.into_iter();
                let served =
                    served.find(|it| it.kind == kind && it.name.group == group).ok_or_else(|| self.unknown_kind())?;
                (ResourceName { version: version.to_owned().into(), ..served.name }, served.namespaced)
            }
        };
        let namespace = if namespaced { self.text("/metadata/namespace").unwrap_or("default") } else { "" };
        Ok(Target::new(resource, namespace, self.text("/metadata/name")?))
    }

    async fn apply(&self, client: &Client) -> Result<()> {
        let options = WriteOptions { force: true, ..WriteOptions::default() };
        let action = Action::Patch(PatchType::Apply, self.body.to_string().into(), options);
        Ok(client.call(Request { target: self.target(client).await?, action }).await.map(drop)?)
    }
}

/// Applies each manifest on the server's side, namespaces and definitions first, and takes over the fields that it sets.
pub async fn apply(client: &Client, mut manifests: Vec<Manifest>) -> Result<()> {
    manifests.sort_by_key(|it| it.body["kind"] != "Namespace" && it.body["kind"] != "CustomResourceDefinition");
    for manifest in manifests {
        let mut pauses = RETRY_PAUSES_MS.into_iter();
        while let Err(error) = manifest.apply(client).await {
            let may_pass = error.downcast_ref().is_some_and(|it: &ApiError| matches!(it.code(), 403 | 404));
            let Some(pause) = pauses.next().filter(|_| may_pass) else { return Err(error.context(manifest.source)) };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_gives_its_manifests_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            (
                "b.YML",
                "\u{feff}---\r\n# none\r\n---\r\napiVersion: v1\r\nkind: Namespace\r\nmetadata: {name: shop}\r\n---\r\n",
            ),
            (
                "a.json",
                "{\n\t\"kind\": \"List\",\n\t\"items\": [{\"apiVersion\": \"v1\", \"kind\": \"Pod\", \"metadata\": {\"name\": \"p\"}}]}",
            ),
            ("._a.json", "\0"),
            ("README.md", "# Notes"),
        ];
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let manifests = read(folder.path()).unwrap();
        let names: Vec<_> = manifests.iter().map(|it| it.text("/metadata/name").unwrap()).collect();
        assert_eq!(names, ["p", "shop"]);
    }

    #[test]
    fn errors_name_the_file_and_the_cause() {
        let cases = [
            ("apiVersion: v1\nkind: Pod\n", "web.yaml, document 1: metadata.name is missing"),
            ("apiVersion: v1\nkind: Pood\n", "no kind \"Pood\""),
            ("just words", "apiVersion is missing"),
            ("a: 1\n b: [\n", "line 2"),
        ];
        for (text, expected) in cases {
            let error = format!("{:#}", parse("web.yaml", text.as_bytes()).unwrap_err());
            assert!(error.starts_with("web.yaml") && error.contains(expected), "{error}");
        }
    }
}
