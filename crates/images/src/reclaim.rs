//! Making room by removing images that could be pulled again.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use crate::error::Context;
use crate::{Image, ImageStore, Origin, Result};

/// What was removed.
#[derive(Debug, Default)]
pub struct Reclaimed {
    pub images: Vec<Image>,
    pub bytes: u64,
}

/// Shares of a disk, in percent: above `high`, images are removed until `low` is reached.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    pub high: u8,
    pub low: u8,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { high: 85, low: 80 }
    }
}

impl Thresholds {
    /// How many bytes have to go from the disk that holds `folder`.
    pub fn excess_at(self, folder: &Path) -> Result<u64> {
        let disk = rustix::fs::statvfs(folder).doing("measure the disk of the images")?;
        Ok(self.excess(disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize))
    }

    fn excess(self, capacity: u64, available: u64) -> u64 {
        let (used, share) = (capacity.saturating_sub(available), |percent| capacity / 100 * u64::from(percent));
        if self.high < 100 && used > share(self.high) { used.saturating_sub(share(self.low)) } else { 0 }
    }
}

impl ImageStore {
    /// How many bytes have to go from the store's disk.
    pub fn excess(&self, thresholds: Thresholds) -> Result<u64> {
        thresholds.excess_at(self.root())
    }

    /// Removes pulled images that nobody has used for `idle`, the longest unused first, until `bytes` are freed.
    pub fn reclaim(&self, bytes: u64, idle: Duration) -> Result<Reclaimed> {
        let (mut reclaimed, mut counted) = (Reclaimed::default(), HashSet::new());
        if bytes == 0 {
            return Ok(reclaimed);
        }
        // While an image is being added, no layer can be deleted, and the name of an import may be about to be written.
        let Some(lock) = self.try_exclude_adding()? else { return Ok(reclaimed) };
        let (mut kept, held) = (self.list()?, self.held()?);
        let is_spare = |image: &&Image| image.origin == Origin::Pulled && held.iter().all(|it| it.id != image.id);
        let aged = kept.iter().filter(is_spare).filter_map(|image| Some((self.last_use(image)?, image.clone())));
        // A use that lies ahead was dated before the clock was set back.
        let mut spare: Vec<_> = aged.filter(|(used, _)| used.elapsed().unwrap_or(idle) >= idle).collect();
        spare.sort_by_key(|(used, _)| *used);
        for (_, image) in spare {
            if reclaimed.bytes >= bytes {
                break;
            }
            self.remove_name(&image.name)?;
            kept.retain(|other| other.name != image.name);
            let is_needed = |layer| kept.iter().chain(&held).any(|other| other.layers.contains(layer));
            let freed = image.layers.iter().filter(|layer| !is_needed(*layer) && counted.insert(**layer));
            reclaimed.bytes += freed.map(|layer| bytes_on_disk(&self.layer_path(*layer))).sum::<u64>();
            reclaimed.images.push(image);
        }
        drop(lock);
        self.collect_garbage();
        Ok(reclaimed)
    }
}

fn bytes_on_disk(root: &Path) -> u64 {
    let (mut unvisited, mut bytes) = (vec![root.to_owned()], 0);
    while let Some(folder) = unvisited.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(file) = entry.metadata() else { continue };
            bytes += file.blocks() * 512 / if file.is_dir() { 1 } else { file.nlink().max(1) };
            unvisited.extend(file.is_dir().then(|| entry.path()));
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn above_the_high_threshold_room_is_made_down_to_the_low_one() {
        assert_eq!([150, 140, 0].map(|available| Thresholds::default().excess(1000, available)), [0, 60, 200]);
        assert_eq!(Thresholds { high: 100, low: 80 }.excess(1099, 0), 0);
    }
}
