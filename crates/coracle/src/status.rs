use std::process::ExitCode;

use anyhow::{Context, Result};
use coracle_admin::{process, status::Summary};
use coracle_client::Client;
use coracle_pki::Kubeconfig;

use crate::data_dir::DataDir;

pub async fn run(data_dir: &DataDir) -> Result<ExitCode> {
    let folder = data_dir.path().display();
    let Some(pid) = process::holder(data_dir.path())? else {
        println!("No cluster is running from {folder}. Start one with `coracle up`.");
        return Ok(ExitCode::FAILURE);
    };
    let kubeconfig = Kubeconfig::read(&data_dir.kubeconfig())?;
    let summary = Summary::gather(&Client::https(&kubeconfig)?).await;
    let summary = summary.with_context(|| format!("process {pid} runs, but {} does not answer", kubeconfig.server))?;
    print!("Cluster: {}, process {pid}\nData:    {folder}\n{summary}", kubeconfig.server);
    Ok(ExitCode::SUCCESS)
}
