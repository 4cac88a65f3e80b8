//! Manifests from files, and applying them.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use coracle_api::{
    ApiError, DecodeError,
    document::{Document, suggestion},
    request::{Action, PatchType, Request, ResourceName, Target, WriteOptions},
    table::{RESOURCES, Resource},
};
use coracle_client::Client;
use serde_json::Value;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// A pod is refused until a controller has made its namespace's service account, and a custom object until its
/// definition is established. Each takes a moment.
const RETRY_PAUSES_MS: [u64; 6] = [5, 20, 75, 200, 700, 2000];

#[derive(Debug)]
pub struct Manifest {
    file: String,
    document: Document,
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
    let documents = Document::read_all(text).with_context(|| file.to_owned())?;
    let checked = |document| {
        let manifest = Manifest { file: file.into(), document };
        manifest.check().with_context(|| file.to_owned()).map(|()| manifest)
    };
    documents.into_iter().flat_map(Document::into_items).map(checked).collect()
}

impl Manifest {
    fn text(&self, pointer: &str) -> Result<&str, DecodeError> {
        let found = self.document.value.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        let path = pointer[1..].replace('/', ".");
        found.ok_or_else(|| self.document.mistake(&path, format_args!("{path} is missing or is not text")))
    }

    /// What can be told before the server runs. Only it knows the kinds of the groups that are not built in.
    fn check(&self) -> Result<(), DecodeError> {
        let (api_version, kind) = (self.text("/apiVersion")?, self.text("/kind")?);
        let of_version = || RESOURCES.iter().filter(|it| it.api_version() == api_version);
        match Resource::of_kind(api_version, kind).and_then(|resource| resource.message.blank()) {
            Some(mut object) => self.document.fill(&mut *object)?,
            None if api_version.contains('.') && of_version().next().is_none() => {}
            None => {
                let hint = suggestion(kind, of_version().map(|it| it.kind));
                return Err(self.document.mistake("kind", format_args!("{}{hint}", self.unknown_kind())));
            }
        }
        if let Some(repetition) = self.document.repetition() {
            tracing::warn!("{}: {repetition}, and the last one counts", self.file);
        }
        self.text("/metadata/name").map(drop)
    }

    fn unknown_kind(&self) -> ApiError {
        let (kind, api_version) = (&self.document.value["kind"], &self.document.value["apiVersion"]);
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
        let action = Action::Patch(PatchType::Apply, self.document.value.to_string().into(), options);
        Ok(client.call(Request { target: self.target(client).await?, action }).await.map(drop)?)
    }
}

/// Applies each manifest on the server's side, namespaces and definitions first, and takes over the fields that it sets.
pub async fn apply(client: &Client, mut manifests: Vec<Manifest>) -> Result<()> {
    manifests.sort_by_key(|it| !matches!(it.text("/kind"), Ok("Namespace" | "CustomResourceDefinition")));
    for manifest in manifests {
        let mut pauses = RETRY_PAUSES_MS.into_iter();
        while let Err(error) = manifest.apply(client).await {
            let may_pass = error.downcast_ref().is_some_and(|it: &ApiError| matches!(it.code(), 403 | 404));
            let Some(pause) = pauses.next().filter(|_| may_pass) else {
                return Err(manifest.document.blame(format_args!("{error:#}"))).context(manifest.file);
            };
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

    const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    één\n    twee\n";

    #[test]
    fn a_manifest_means_the_same_however_it_was_saved() {
        let utf16 = |order: fn(u16) -> [u8; 2]| format!("\u{feff}{MAP}").encode_utf16().flat_map(order).collect();
        let saved: [Vec<u8>; 6] = [
            MAP.replace('\n', "\r\n").into(),
            format!("\u{feff}# Title\n\n---\n{MAP}...\n").into(),
            format!("---\n~\n---\n\u{feff}{MAP}---\n# The end").into(),
            MAP.replace("  name: a\n", "  name: b \t\n  name: a\n").into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        let values = |text: &[u8]| Vec::from_iter(parse("a", text).unwrap().into_iter().map(|it| it.document.value));
        assert_eq!(values(MAP.as_bytes())[0]["data"]["text"], "één\ntwee\n");
        saved.iter().for_each(|text| assert_eq!(values(text), values(MAP.as_bytes())));
    }

    #[test]
    fn errors_name_the_file_the_line_and_the_cause() {
        let changed = |old, new| Vec::from(format!("{MAP}---\n# Empty\n---\n{}", MAP.replace(old, new)));
        let pod = "apiVersion: v1\n  kind: Pod\n  spec:\n    containers:\n    - name: a\n    - name: b\n      imag: c";
        let cases = [
            (changed("  name: a", "  labels: {}"), "line 14: metadata.name is missing"),
            (
                changed("ConfigMap", "Configmap"),
                "line 13: the API has no kind \"Configmap\" in \"v1\"; did you mean `ConfigMap`?",
            ),
            (changed("data:\n  text", "dta:\n  text"), "line 16: unknown field \"dta\""),
            (changed("  text", "  a.b/port: 80\n  text"), "line 17: invalid type: integer `80`, expected a string"),
            (changed("  name", "\u{a0}\u{a0}name"), "line 15: \"\\u{a0}\\u{a0}name\" is indented with something else"),
            (changed("kind: ", "kind:\u{a0}"), "line 13 has a no-break space"),
            (changed("  name", "\tname"), "line 15"),
            (MAP.repeat(2).into(), "line 9: key \"apiVersion\" already set; is a line `---` missing?"),
            (format!("kind: List\nitems:\n- {pod}").into(), "line 9: unknown field \"spec.containers[1].imag\""),
            (b"kind: Pod\n# caf\xe9\n".into(), "line 2: the text is not UTF-8"),
            (b"just words".into(), "line 1: apiVersion is missing"),
        ];
        for (text, expected) in cases {
            let error = format!("{:#}", parse("web.yaml", &text).unwrap_err());
            assert!(error.starts_with("web.yaml: ") && error.contains(expected), "{error} lacks {expected}");
        }
    }
}
