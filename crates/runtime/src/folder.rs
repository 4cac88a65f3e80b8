//! The files of a sandbox, from which a new main process learns what the last one knew.
//!
//! ```text
//! <sandbox>/sandbox.json
//! <sandbox>/users.json                    the host's ids for a user namespace
//! <sandbox>/socket                        there for as long as the sandbox holds cgroups or mounts
//! <sandbox>/shm/
//! <sandbox>/containers/<id>/planned.json  renamed to started.json by the supervisor
//! <sandbox>/containers/<id>/exit.json
//! <sandbox>/containers/<id>/upper/, work/
//! <sandbox>/containers/<id>/hooks.json, config.json, rootfs/   only with hooks
//! ```
//!
//! Nothing is synced: what a power cut tears describes processes that it ended too.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ContainerId;

#[derive(Clone)]
pub struct SandboxFolder(pub PathBuf);

impl SandboxFolder {
    pub fn record(&self) -> PathBuf {
        self.0.join("sandbox.json")
    }

    pub fn users(&self) -> PathBuf {
        self.0.join("users.json")
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("socket")
    }

    pub fn shared_memory(&self) -> PathBuf {
        self.0.join("shm")
    }

    pub fn containers(&self) -> PathBuf {
        self.0.join("containers")
    }

    pub fn container(&self, id: &ContainerId) -> ContainerFolder {
        ContainerFolder(self.containers().join(&id.0))
    }

    pub fn container_ids(&self) -> Result<Vec<ContainerId>> {
        Ok(names_in(&self.containers())?.into_iter().map(ContainerId).collect())
    }
}

pub struct ContainerFolder(pub PathBuf);

impl ContainerFolder {
    pub fn planned(&self) -> PathBuf {
        self.0.join("planned.json")
    }

    pub fn started(&self) -> PathBuf {
        self.0.join("started.json")
    }

    pub fn exit(&self) -> PathBuf {
        self.0.join("exit.json")
    }

    pub fn hooks(&self) -> PathBuf {
        self.0.join("hooks.json")
    }

    pub fn root(&self) -> PathBuf {
        self.0.join("rootfs")
    }

    pub fn upper(&self) -> PathBuf {
        self.0.join("upper")
    }

    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }
}

pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, serde_json::to_vec(value)?)
}

/// Changes a record, which a crash leaves either old or new.
pub fn update<T: Serialize + DeserializeOwned>(path: &Path, change: impl FnOnce(&mut T)) -> Result<()> {
    let mut record = load(path)?.with_context(|| format!("{} is missing or damaged", path.display()))?;
    change(&mut record);
    let draft = path.with_extension("new");
    save(&draft, &record)?;
    fs::rename(draft, path).with_context(|| format!("cannot replace {}", path.display()))
}

/// Gives `None` for a file that is missing or torn.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = unless_missing(fs::read(path)).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))
}

pub fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

pub fn remove(folder: &Path) -> Result<()> {
    unless_missing(fs::remove_dir_all(folder)).map(drop).with_context(|| format!("cannot remove {}", folder.display()))
}

/// The names of the folders within `folder`.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let list = || -> io::Result<_> {
        let mut names = Vec::new();
        for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        Ok(names)
    };
    list().with_context(|| format!("cannot list {}", folder.display()))
}

pub fn unless_missing<T>(result: std::result::Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
