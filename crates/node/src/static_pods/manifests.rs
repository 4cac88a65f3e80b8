//! The files that static pods come from.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::{fs, io};

use coracle_api::core::{Pod, Toleration};
use coracle_api::document::Document;
use coracle_api::{DecodeError, Kind, Object, Time};
use coracle_client::Panicked;
use coracle_images::Digest;
use coracle_kinds::Context;

use super::{HASH, MIRROR};

const MOST_BYTES: u64 = 3 << 20;

pub struct Manifests {
    pub folder: PathBuf,
    node: String,
    /// The last valid pod of each file, which stands while the file is half written or has a mistake.
    pods: BTreeMap<PathBuf, Object>,
}

impl Manifests {
    pub fn new(folder: &Path, node: &str) -> Self {
        Self { folder: folder.into(), node: node.into(), pods: BTreeMap::new() }
    }

    /// In the order of their files' names.
    pub fn read(&mut self) -> io::Result<Vec<Object>> {
        let mut earlier = self.pods.clone();
        let files: Vec<_> = fs::read_dir(&self.folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        self.pods.clear();
        for file in files.into_iter().filter(|file| is_manifest(file)) {
            let read = catch_unwind(AssertUnwindSafe(|| self.read_file(&file)));
            let pod = read.unwrap_or_else(|_| Err(Panicked.to_string())).unwrap_or_else(|error| {
                tracing::warn!(file = %file.display(), error, "cannot use the manifest of a static pod");
                None
            });
            self.pods.extend(pod.or_else(|| earlier.remove(&file)).map(|pod| (file, pod)));
        }
        Ok(self.pods.values().cloned().collect())
    }

    /// Gives nothing for a file that is still empty.
    fn read_file(&self, file: &Path) -> Result<Option<Object>, String> {
        match fs::metadata(file).map_err(|error| error.to_string())?.len() {
            0 => Ok(None),
            1..=MOST_BYTES => {
                let text = fs::read(file).map_err(|error| error.to_string())?;
                parse(&text, &self.node).map(|pod| Some(Object::new(&pod))).map_err(|error| error.to_string())
            }
            _ => Err("it is larger than 3 MiB".into()),
        }
    }
}

/// Editors' backups are not, or each would be a second pod.
fn is_manifest(file: &Path) -> bool {
    let is_hidden = file.file_name().is_none_or(|name| name.as_encoded_bytes().starts_with(b"."));
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    !is_hidden && file.is_file() && ["yaml", "yml", "json"].iter().any(|known| extension == *known)
}

/// The pod as the API would have stored it. Its uid follows from what the manifest says, so a change makes a new pod.
fn parse(text: &[u8], node: &str) -> Result<Pod, DecodeError> {
    let documents = Document::read_all(text)?;
    let [document] = &documents[..] else { return Err(DecodeError::new("it must hold exactly one pod")) };
    if document.value["apiVersion"] != "v1" || document.value["kind"] != "Pod" {
        return Err(document.mistake("kind", "it must have `apiVersion: v1` and `kind: Pod`"));
    }
    let mut written = Pod::default();
    document.fill(&mut written)?;
    let Pod { metadata: given, spec, .. } = written;
    let uid = Digest::of(format!("{node} {}", document.value).as_bytes()).hex()[..32].to_owned();
    let mut pod = Pod { spec, ..Default::default() };
    let (meta, now) = (&mut pod.metadata, Time::now());
    meta.name = format!("{}-{node}", given.name);
    meta.namespace = if given.namespace.is_empty() { "default".into() } else { given.namespace };
    (meta.labels, meta.annotations) = (given.labels, given.annotations);
    meta.annotations.remove(MIRROR);
    meta.annotations.extend([(HASH.into(), uid.clone()), ("kubernetes.io/config.source".into(), "file".into())]);
    (meta.uid, meta.creation_timestamp) = (uid, Some(now));
    pod.spec.node_name = node.into();
    // No taint can drive it away, so its mirror must not be deleted for one either.
    let always = Toleration { operator: "Exists".into(), effect: "NoExecute".into(), ..Default::default() };
    pod.spec.tolerations.push(always);

    let strategy = coracle_kinds::strategy(Pod::RESOURCE);
    strategy.set_defaults(&mut pod);
    strategy.prepare_create(&mut pod, Context { user: &Default::default(), now });
    strategy.validate_create(&pod).map_err(|error| document.blame(error))?;
    Ok(pod)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(image: &str) -> String {
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: web}}\nspec: {{containers: [{{name: a, image: '{image}'}}]}}"
        )
    }

    #[test]
    fn a_pod_is_named_after_its_node_and_keeps_its_uid_until_it_says_something_else() {
        let pod = parse(manifest("a:1").as_bytes(), "n1").unwrap();
        assert_eq!(
            (&*pod.metadata.name, &*pod.metadata.namespace, &*pod.spec.restart_policy),
            ("web-n1", "default", "Always")
        );
        let is_same = |text: String, node| parse(text.as_bytes(), node).unwrap().metadata.uid == pod.metadata.uid;
        assert!(is_same(manifest("a:1") + " # why", "n1"));
        assert!(!is_same(manifest("a:2"), "n1") && !is_same(manifest("a:1"), "n2"));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let misspelt = manifest("a:1").replace("spec: {", "spec: {\n hostNetwrok: true,");
        for (text, line, cause) in [(manifest(""), 4, "spec.containers[0].image"), (misspelt, 5, "hostNetwrok")] {
            let error = parse(text.as_bytes(), "n1").unwrap_err().to_string();
            assert!(error.starts_with(&format!("line {line}: ")) && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_mistake_in_a_file_leaves_its_pod_as_it_was() {
        let folder = tempfile::tempdir().unwrap();
        let mut manifests = Manifests::new(folder.path(), "n1");
        for file in ["web.yaml", "web.yaml.bak", ".web.yaml"] {
            fs::write(folder.path().join(file), manifest("a:1")).unwrap();
        }
        let before = manifests.read().unwrap();
        fs::write(folder.path().join("web.yaml"), "kind: [").unwrap();
        assert_eq!((before.len(), manifests.read().unwrap()), (1, before));
        fs::remove_file(folder.path().join("web.yaml")).unwrap();
        assert_eq!(manifests.read().unwrap().len(), 0);
    }
}
