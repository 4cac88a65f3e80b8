//! `coracle why`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use coracle_admin::{process, why};
use coracle_client::Client;
use coracle_pki::Kubeconfig;

use crate::{cli::Why, data_dir::DataDir};

pub async fn run(data_dir: Option<PathBuf>, options: Why) -> Result<()> {
    let kubeconfig = Kubeconfig::read(&options.kubeconfig.map_or_else(|| own_kubeconfig(data_dir), Ok)?)?;
    let namespace = options.namespace.as_deref().or(kubeconfig.namespace.as_deref()).unwrap_or("default");
    let report = why::explain(&Client::https(&kubeconfig)?, namespace, &options.object).await;
    print!("{}", report.with_context(|| format!("asking {}", kubeconfig.server))?);
    Ok(())
}

fn own_kubeconfig(data_dir: Option<PathBuf>) -> Result<PathBuf> {
    let data_dir = DataDir::new(data_dir)?;
    ensure!(
        !data_dir.has_joined(),
        "this machine is a node, and sees only its own pods. Ask on a server, or pass an administrator's --kubeconfig"
    );
    ensure!(
        process::holder(data_dir.path())?.is_some(),
        "no cluster is running from {}. Start one with `coracle up`, or name another with --kubeconfig",
        data_dir.path().display()
    );
    Ok(data_dir.kubeconfig())
}
