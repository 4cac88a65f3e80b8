//! What only some hosts can do for a container.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use crate::labels::{app_armor, se_linux};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Features {
    pub app_armor: bool,
    pub se_linux: bool,
    pub user_namespaces: bool,
}

impl Features {
    /// Looked up once.
    pub fn of_host() -> Self {
        static FOUND: LazyLock<Features> = LazyLock::new(|| {
            let most = fs::read_to_string("/proc/sys/user/max_user_namespaces");
            Features {
                app_armor: app_armor::is_enabled(),
                se_linux: se_linux::is_enabled(),
                user_namespaces: most.is_ok_and(|most| most.trim() != "0"),
            }
        });
        *FOUND
    }
}

/// How many huge pages the host has set aside, for each size that it knows, in bytes.
pub fn huge_page_pools() -> BTreeMap<u64, u64> {
    let pool = |entry: fs::DirEntry| {
        let kibibytes: u64 =
            entry.file_name().to_str()?.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse().ok()?;
        Some((kibibytes << 10, fs::read_to_string(entry.path().join("nr_hugepages")).ok()?.trim().parse().ok()?))
    };
    fs::read_dir("/sys/kernel/mm/hugepages").into_iter().flatten().flatten().filter_map(pool).collect()
}
