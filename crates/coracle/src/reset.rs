//! `coracle reset`: removes what Coracle has made on this machine, and nothing else.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use coracle_admin::process::{self, Claim, LOCK_FILE};

use crate::data_dir::DataDir;

/// What Coracle puts into a data folder. `registries.yaml` and backups there are the user's.
const FOLDERS: [&str; 12] = [
    "before-restore",
    "cni",
    "cri",
    "disks",
    "images",
    "keys",
    "membership",
    "mounts",
    "restore.new",
    "restore.ready",
    "runtime",
    "store",
];
const FILES: [&str; 3] = ["audit.log", "kubeconfig", "kubeconfig.new"];

pub async fn run(data_dir: &DataDir, is_confirmed: bool) -> Result<()> {
    let folder = data_dir.path();
    // Without the lock file it is some other folder, whose `images` are not ours.
    if !folder.join(LOCK_FILE).try_exists()? {
        println!("There is no cluster in {}.", folder.display());
        return Ok(());
    }
    if !is_confirmed {
        confirm(folder)?;
    }
    process::stop(folder)?;
    let _claim = Claim::take(folder)?;
    coracle_node::reset(folder).await?;
    for entry in fs::read_dir(folder)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        remove_if_ours(&name.to_string_lossy(), &path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    // Last, so that a reset which was interrupted can be repeated.
    fs::remove_file(folder.join(LOCK_FILE))?;
    let is_left = fs::remove_dir(folder).is_err() && fs::read_dir(folder)?.next().is_some();
    println!("All that Coracle made on this machine is removed.");
    if is_left {
        println!("{} stays, with the files in it that are not Coracle's.", folder.display());
    }
    Ok(())
}

fn remove_if_ours(name: &str, path: &Path) -> Result<()> {
    let is_old_log = name.strip_prefix("audit.log.").is_some_and(|number| number.parse::<u32>().is_ok());
    if FOLDERS.contains(&name) {
        coracle_node::remove_tree(path)?;
    } else if FILES.contains(&name) || is_old_log {
        fs::remove_file(path)?;
    }
    Ok(())
}

fn confirm(folder: &Path) -> Result<()> {
    let what = format!("the pods on this machine, and the objects, keys, images and volumes in {}", folder.display());
    ensure!(io::stdin().is_terminal(), "this would delete {what}; pass --yes to do so");
    print!("This deletes {what}. Go on? [y/N] ");
    io::stdout().flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was deleted");
    Ok(())
}
