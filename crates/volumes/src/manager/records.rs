//! One file for each volume that may be staged or published. It is written before the driver is asked, because the
//! mount table tells neither a volume's handle nor what a driver has done besides mounting.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use coracle_pki::files;

use super::paths::digest;
use super::state::{Volume, VolumeId};
use crate::error::{Doing, Result};

/// Every call blocks.
#[derive(Clone)]
pub struct Records(pub PathBuf);

impl Records {
    pub fn load(&self) -> Vec<Volume> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let read = |path: PathBuf| {
            let volume = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
            volume.inspect_err(|error| tracing::warn!(%error, file = %path.display(), "cannot read a record")).ok()
        };
        files.filter(|path| path.extension().is_some_and(|it| it == "json")).filter_map(read).collect()
    }

    /// What [`save`](Self::save) takes.
    pub fn content(volume: &Volume) -> Option<Vec<u8>> {
        volume.has_traces().then(|| serde_json::to_vec(volume).unwrap_or_default())
    }

    pub fn save(&self, id: &VolumeId, content: Option<Vec<u8>>) -> Result<()> {
        let path = self.0.join(digest(&[&id.driver, "^", &id.handle])).with_extension("json");
        match content {
            Some(content) => {
                files::make_folder(&self.0).and_then(|()| files::replace(&path, &content)).doing("write", &path)
            }
            None => match fs::remove_file(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed.doing("remove", &path),
            },
        }
    }
}
