//! Seeds, most of which are the cases of other crates' tests.

#[path = "../../kinds/tests/it/tree.rs"]
#[expect(dead_code, reason = "only the way in which a case changes its base is needed")]
mod tree;

use std::{fs, path::Path};

use coracle_api::yaml;
use serde_json::{Value, json};

/// A longer seed slows the fuzzer and shows it nothing new.
const MAX_SEED_BYTES: usize = 4096;

/// The file at a path below `crates`, or all files below it, in order.
pub fn files(path: &Path) -> Vec<Vec<u8>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    let Ok(entries) = fs::read_dir(&path) else { return fs::read(path).into_iter().collect() };
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.sort();
    paths.iter().flat_map(|path| files(path)).collect()
}

pub fn documents(path: &str) -> Vec<Value> {
    let documents = files(Path::new(path)).into_iter().map(|file| yaml::parse(&file).expect("a case file is YAML").0);
    let documents = Vec::from_iter(documents);
    assert!(!documents.is_empty(), "there are no cases at {path}");
    documents
}

/// The named cases of a file of the `merge` crate.
pub fn merge_cases(name: &str) -> Vec<Value> {
    let file = documents(&format!("merge/tests/it/cases/{name}.yaml")).remove(0);
    file.as_object().expect("cases have names").values().cloned().collect()
}

pub fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

/// Each group of values as one input, with a value on each line.
pub fn lines(groups: impl IntoIterator<Item = Vec<Value>>) -> Vec<Vec<u8>> {
    let inputs = groups.into_iter().map(|values| String::from_iter(values.iter().map(|value| format!("{value}\n"))));
    inputs.filter(|input| input.len() <= MAX_SEED_BYTES).map(String::into_bytes).collect()
}

/// For each case of each kind: its definition if it is a custom one, what is stored if it is an update, and what is sent.
pub fn writes() -> Vec<Vec<Value>> {
    let changed = |mut object: Value, changes: &Value| {
        changes.as_object().into_iter().flatten().for_each(|(path, value)| tree::set(&mut object, path, value));
        object
    };
    let mut writes = Vec::new();
    for file in documents("kinds/tests/cases") {
        for case in file["cases"].as_array().into_iter().flatten() {
            // Those of updates may name a part that only defaulting makes, which cannot be removed here.
            let removes = |changes: &Value| changes.as_object().is_some_and(|it| it.values().any(Value::is_null));
            if !case["update"].is_null() && (removes(&case["stored"]) || removes(&case["set"])) {
                continue;
            }
            let stored = changed(file["base"].clone(), &case["stored"]);
            let sent = changed(stored.clone(), &case["set"]);
            let before = file.get("version").map(definition).into_iter().chain(case.get("update").map(|_| stored));
            writes.push(before.chain([sent]).collect());
        }
    }
    writes
}

/// The last object of each write.
pub fn objects() -> impl Iterator<Item = Value> {
    writes().into_iter().filter_map(|mut objects| objects.pop())
}

/// That of the kind `Thing` in `example.com/v1`.
pub fn definition(version: &Value) -> Value {
    let mut version = version.clone();
    (version["name"], version["served"], version["storage"]) = ("v1".into(), true.into(), true.into());
    let names = json!({"plural": "things", "kind": "Thing"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]},
    })
}
