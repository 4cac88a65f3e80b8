//! Limits on huge pages, which have a controller that not every host offers.

use std::sync::LazyLock;

use anyhow::{Result, ensure};

use super::{Cgroup, Hierarchy};
use crate::{HugePages, folder, huge_page_pools};

static SIZES: LazyLock<Vec<u64>> = LazyLock::new(|| huge_page_pools().into_keys().collect());

impl Cgroup {
    pub(super) fn limit_huge_pages(&self, limits: &HugePages) -> Result<()> {
        let suffix = if self.hierarchy == Hierarchy::V2 { "max" } else { "limit_in_bytes" };
        let file = |size, counter| self.file(&format!("hugetlb.{}.{counter}{suffix}", size_name(size)));
        for (size, _) in limits.iter().filter(|(_, bytes)| **bytes > 0) {
            let name = size_name(*size);
            ensure!(file(*size, "").exists(), "this node has no hugetlb cgroup controller for pages of {name}");
        }
        // With a limit on reservations too, a mapping that is too large fails at once and not with SIGBUS later.
        for (size, counter) in SIZES.iter().flat_map(|size| [(size, ""), (size, "rsvd.")]) {
            let file = file(*size, counter);
            if file.exists() {
                folder::write(&file, limits.get(size).unwrap_or(&0).to_string())?;
            }
        }
        Ok(())
    }
}

/// As the kernel and CRI name a size of page.
pub fn size_name(bytes: u64) -> String {
    let (shift, unit) =
        [(30, "GB"), (20, "MB")].into_iter().find(|(shift, _)| bytes >> shift > 0).unwrap_or((10, "KB"));
    format!("{}{unit}", bytes >> shift)
}
