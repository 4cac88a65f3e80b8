//! Adding a layer to the store, whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::compression::decompress;
use crate::digest::HashingReader;
use crate::error::Context;
use crate::manifest::Layer;
use crate::store::{Adding, sync_folder};
use crate::unpack::unpack;
use crate::{Digest, ImageStore, Result};

/// Above this many files and folders, one sync of the file system is quicker than one for each. Below it, that would
/// make a small image wait for whatever else the machine has written.
const MAX_SINGLE_SYNCS: usize = 128;

impl ImageStore {
    /// Unpacks `blob` as the last layer of `stack`, whose other layers are in place. `blob_digest` is checked unless
    /// the caller has no digest or has checked it already.
    pub(crate) fn unpack_layer(
        &self,
        stack: &[Layer],
        blob: &mut dyn Read,
        blob_digest: Option<Digest>,
        adding: &Adding,
    ) -> Result<()> {
        let Some((layer, below)) = stack.split_last() else { return Ok(()) };
        let below: Vec<_> = below.iter().rev().map(|layer| self.layer_path(layer.chain_id)).collect();
        let unpack_verified = |blob: &mut dyn Read, folder: &Path| {
            let action = format_args!("unpack the layer {}", layer.diff_id);
            let mut archive = HashingReader::new(decompress(blob).doing(action)?);
            unpack(&mut archive, folder, &below).doing(action)?;
            archive.verify(layer.diff_id)
        };
        self.add_layer(layer.chain_id, adding, |folder| match blob_digest {
            Some(digest) => {
                let mut blob = HashingReader::new(blob);
                unpack_verified(&mut blob, folder)?;
                blob.verify(digest)
            }
            None => unpack_verified(blob, folder),
        })
    }

    /// Makes the layer `id` from what `fill` writes in a folder, unless it is there already.
    pub(crate) fn add_layer(&self, id: Digest, adding: &Adding, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if self.has_layer(id) {
            return Ok(());
        }
        let action = format_args!("store the layer {id}");
        // The private folder around the draft keeps it out of reach, whatever mode it is given.
        let scratch = self.scratch_folder(adding).doing(action)?;
        let draft = scratch.path().join("layer");
        create_public_folder(&draft).doing(action)?;
        fill(&draft)?;
        sync_tree(&draft).doing(action)?;
        let target = self.layer_path(id);
        match fs::rename(&draft, &target) {
            // Another process was quicker.
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
            renamed => renamed.doing(action)?,
        }
        target.parent().map_or(Ok(()), sync_folder).doing(action)
    }
}

/// Makes a folder that any user of a container can enter, whatever this process's umask.
pub(crate) fn create_public_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

fn sync_tree(root: &Path) -> io::Result<()> {
    match few_files_and_folders(root)? {
        Some(paths) => paths.iter().try_for_each(|path| File::open(path)?.sync_all()),
        None => Ok(rustix::fs::syncfs(File::open(root)?)?),
    }
}

/// Links and devices are left out: they are stored with their folder.
fn few_files_and_folders(root: &Path) -> io::Result<Option<Vec<PathBuf>>> {
    let mut found = vec![root.to_owned()];
    let mut unvisited = found.clone();
    while let Some(folder) = unvisited.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let kind = entry.file_type()?;
            if kind.is_dir() {
                unvisited.push(entry.path());
            }
            if kind.is_dir() || kind.is_file() {
                found.push(entry.path());
            }
            if found.len() > MAX_SINGLE_SYNCS {
                return Ok(None);
            }
        }
    }
    Ok(Some(found))
}
