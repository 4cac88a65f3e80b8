//! The folder of a cluster's state.

use std::{
    env,
    path::{Path, PathBuf, absolute},
};

use anyhow::{Context, Result};

/// Absolute, because pod supervisors run in another folder.
pub struct DataDir(PathBuf);

impl DataDir {
    pub fn new(chosen: Option<PathBuf>) -> Result<Self> {
        let path = chosen.or_else(default).context("there is no home folder; choose a folder with --data-dir")?;
        Ok(Self(absolute(path).context("--data-dir is not a usable path")?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.0.join("kubeconfig")
    }

    pub fn has_joined(&self) -> bool {
        coracle_membership::Member::has_joined(&self.0)
    }

    /// The command that runs this folder's cluster or node.
    pub fn start_command(&self) -> &'static str {
        if self.has_joined() { "coracle join" } else { "coracle up" }
    }

    /// The path of the kubeconfig as a shell needs it written.
    pub fn kubeconfig_for_shell(&self) -> String {
        let path = self.kubeconfig().display().to_string();
        let is_plain = path.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-".contains(letter));
        if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
    }
}

fn default() -> Option<PathBuf> {
    if rustix::process::geteuid().is_root() {
        return Some("/var/lib/coracle".into());
    }
    let chosen = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("coracle"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_printed_path_is_one_word_to_a_shell() {
        let for_shell = |path: &str| super::DataDir(path.into()).kubeconfig_for_shell();
        assert_eq!(for_shell("/var/lib/coracle"), "/var/lib/coracle/kubeconfig");
        assert_eq!(for_shell("/it's $HOME"), r"'/it'\''s $HOME/kubeconfig'");
    }
}
