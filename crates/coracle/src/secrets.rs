//! `coracle secrets`.

use anyhow::{Result, ensure};
use coracle_admin::process::{self, Claim};

use crate::{cli::Secrets, data_dir::DataDir};

pub fn run(data_dir: &DataDir, Secrets::RotateKey: Secrets) -> Result<()> {
    let folder = data_dir.path();
    ensure!(data_dir.kubeconfig().try_exists()?, "there is no cluster in {}", folder.display());
    ensure!(
        process::holder(folder)?.is_none(),
        "the cluster is running; stop `coracle up`, which leaves its pods running, then rotate the key and start it again"
    );
    let _claim = Claim::take(folder)?;
    coracle_server::Home::new(folder).rotate_key()?;
    println!("Every Secret is encrypted with a new key, and the former key is gone. Make a new backup.");
    Ok(())
}
