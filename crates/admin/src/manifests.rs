//! Manifests from files, and applying them.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use coracle_api::{
    request::{Action, PatchType, Request, Target, WriteOptions},
    table::Resource,
    yaml,
};
use coracle_client::Client;
use serde_json::Value;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// A pod is refused until a controller has made its namespace's service account, which takes a moment.
const RETRY_PAUSES_MS: [u64; 6] = [5, 20, 75, 200, 700, 2000];

#[derive(Debug)]
pub struct Manifest {
    /// Says where it came from, in errors.
    source: String,
    target: Target,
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
            manifests.push(Manifest {
                target: target_of(&body).context(source.clone())?,
                source: source.clone(),
                body,
            });
        }
    }
    Ok(manifests)
}

fn target_of(body: &Value) -> Result<Target> {
    let text = |pointer: &str| {
        let found = body.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        found.with_context(|| format!("{} is missing or is not text", pointer[1..].replace('/', ".")))
    };
    let (api_version, kind) = (text("/apiVersion")?, text("/kind")?);
    let Some(resource) = Resource::of_kind(api_version, kind) else {
        bail!("the API has no kind {kind:?} in {api_version:?}")
    };
    let namespace = if resource.namespaced { text("/metadata/namespace").unwrap_or("default") } else { "" };
    Ok(Target::new(resource, namespace, text("/metadata/name")?))
}

/// Applies each manifest on the server's side, namespaces first, and takes over the fields that it sets.
pub async fn apply(client: &Client, mut manifests: Vec<Manifest>) -> Result<()> {
    manifests.sort_by_key(|manifest| manifest.body["kind"] != "Namespace");
    for Manifest { source, target, body } in manifests {
        let mut pauses = RETRY_PAUSES_MS.into_iter();
        loop {
            let options = WriteOptions { force: true, ..WriteOptions::default() };
            let action = Action::Patch(PatchType::Apply, body.to_string().into(), options);
            match (client.call(Request { target: target.clone(), action }).await, pauses.next()) {
                (Ok(_), _) => break,
                (Err(error), Some(pause)) if error.code() == 403 => {
                    tokio::time::sleep(Duration::from_millis(pause)).await
                }
                (Err(error), _) => return Err(error).context(source),
            }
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
        let targets: Vec<_> =
            manifests.iter().map(|it| (&*it.target.resource.plural, &*it.target.namespace, &*it.target.name)).collect();
        assert_eq!(targets, [("pods", "default", "p"), ("namespaces", "", "shop")]);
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
