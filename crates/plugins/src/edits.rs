//! What a container needs in order to use a device. The fields are those of CDI, of which plugins' answers are a part.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// An edit that is not listed here fails its file, so that no container runs with half of a device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Edits {
    /// `NAME=value` entries.
    pub env: Vec<String>,
    pub device_nodes: Vec<DeviceNode>,
    pub mounts: Vec<Mount>,
    pub hooks: Vec<Hook>,
    pub additional_gids: Vec<u32>,
}

impl Edits {
    pub fn extend(&mut self, more: Self) {
        self.env.extend(more.env);
        self.device_nodes.extend(more.device_nodes);
        self.mounts.extend(more.mounts);
        self.hooks.extend(more.hooks);
        self.additional_gids.extend(more.additional_gids);
    }
}

/// What is left out is taken from the host's file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceNode {
    pub path: PathBuf,
    /// Empty means `path`.
    pub host_path: PathBuf,
    /// `c`, `u`, `b` or `p`.
    pub r#type: String,
    pub major: u32,
    pub minor: u32,
    pub file_mode: Option<u32>,
    /// Some of `rwm`. Empty means all.
    pub permissions: String,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mount {
    pub host_path: PathBuf,
    pub container_path: PathBuf,
    pub r#type: String,
    pub options: Vec<String>,
}

/// A program of the host that is run at some stage of a container's life, as OCI defines them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    pub hook_name: String,
    pub path: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<String>,
    /// In seconds.
    pub timeout: Option<u64>,
}
