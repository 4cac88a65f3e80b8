//! The Container Device Interface: files that say what a name such as `vendor.example/gpu=0` means for a container.
//!
//! They are read when a container starts, since drivers write them just before.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::Edits;

/// A later folder overrides an earlier one.
pub const FOLDERS: [&str; 2] = ["/etc/cdi", "/var/run/cdi"];
const MOST_FILE_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    kind: String,
    devices: Vec<Device>,
    /// For any container that has one of the devices.
    #[serde(default)]
    container_edits: Edits,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Device {
    name: String,
    #[serde(default)]
    container_edits: Edits,
}

/// The edits for these devices, in their order. Blocks.
pub fn resolve(names: &[String], folders: &[impl AsRef<Path>]) -> Result<Edits, String> {
    let mut edits = Edits::default();
    if names.is_empty() {
        return Ok(edits);
    }
    let mut unreadable = String::new();
    let by_folder: Vec<_> = folders.iter().rev().map(|folder| read_folder(folder.as_ref(), &mut unreadable)).collect();
    let (mut seen_names, mut seen_files) = (BTreeSet::new(), BTreeSet::new());
    for name in names.iter().filter(|name| seen_names.insert(*name)) {
        let (kind, wanted) = name.split_once('=').ok_or_else(|| format!("{name:?} is not the name of a CDI device"))?;
        let found = by_folder.iter().map(|specs| definitions(specs, kind, wanted)).find(|found| !found.is_empty());
        match found.as_deref().unwrap_or_default() {
            [] => return Err(format!("unresolvable CDI device {name}: no file defines it{unreadable}")),
            [(file, spec, device)] => {
                if seen_files.insert(*file) {
                    edits.extend(spec.container_edits.clone());
                }
                edits.extend(device.container_edits.clone());
            }
            [(one, ..), (other, ..), ..] => {
                return Err(format!(
                    "the CDI device {name} is defined in both {} and {}",
                    one.display(),
                    other.display()
                ));
            }
        }
    }
    Ok(edits)
}

fn definitions<'a>(specs: &'a [(PathBuf, Spec)], kind: &str, name: &str) -> Vec<(&'a Path, &'a Spec, &'a Device)> {
    let of_kind = specs.iter().filter(|(_, spec)| spec.kind == kind);
    of_kind.filter_map(|(file, spec)| Some((&**file, spec, spec.devices.iter().find(|it| it.name == name)?))).collect()
}

/// One vendor's broken file must not stop another's devices, so it is only noted in `unreadable`.
fn read_folder(folder: &Path, unreadable: &mut String) -> Vec<(PathBuf, Spec)> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "json" || it == "yaml"));
    let mut specs = Vec::new();
    for file in BTreeSet::from_iter(files) {
        match read(&file) {
            Ok(spec) => specs.push((file, spec)),
            Err(error) => {
                let cause = error.to_string();
                *unreadable += &format!("; cannot read {}: {}", file.display(), cause.lines().next().unwrap_or(""));
            }
        }
    }
    specs
}

fn read(file: &Path) -> Result<Spec, Box<dyn std::error::Error>> {
    let facts = fs::metadata(file)?;
    if !facts.is_file() || facts.len() > MOST_FILE_BYTES {
        return Err("it is not a file of at most 16 MiB".into());
    }
    let text = fs::read_to_string(file)?;
    let is_json = file.extension().is_some_and(|it| it == "json");
    Ok(if is_json { serde_json::from_str(&text)? } else { serde_saphyr::from_str(&text)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_resolve_to_the_edits_of_their_devices_and_files() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let device = |name: &str, env: &str| format!(r#"{{"name": "{name}", "containerEdits": {{"env": ["{env}"]}}}}"#);
        let json =
            |devices: &str| format!(r#"{{"cdiVersion": "0.6.0", "kind": "a.test/gpu", "devices": [{devices}]}}"#);
        let yaml = format!(
            "kind: a.test/gpu\ncontainerEdits: {{env: [ALL=1]}}\ndevices:\n- {}\n- {}\n- {}",
            device("0", "G=0"),
            device("1", "G=1"),
            device("2", "G=old")
        );
        for (folder, file, text) in [
            (0, "static.yaml", yaml),
            (1, "new.json", json(&[device("2", "G=new"), device("twice", "")].join(","))),
            (1, "other.json", json(&device("twice", ""))),
            (1, "odd.json", json(r#"{"name": "odd", "containerEdits": {"intelRdt": {}}}"#)),
            (1, "draft.tmp", json(&device("draft", ""))),
        ] {
            fs::write(folders[folder].path().join(file), text).unwrap();
        }
        for (names, expected) in [
            ("0 1 0", "ALL=1 G=0 G=1"),
            ("2", "G=new"),
            ("twice", "is defined in both"),
            ("odd", "unknown field `intelRdt`"),
            ("draft", "unresolvable CDI device a.test/gpu=draft"),
        ] {
            let names: Vec<_> = names.split(' ').map(|name| format!("a.test/gpu={name}")).collect();
            match resolve(&names, &folders) {
                Ok(edits) => assert_eq!(edits.env.join(" "), expected),
                Err(error) => assert!(error.contains(expected), "{error}"),
            }
        }
    }
}
