//! `coracle status`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use coracle_admin::{process, status::Summary};
use coracle_client::Client;
use coracle_membership::Member;
use coracle_pki::Kubeconfig;

use crate::data_dir::DataDir;

pub async fn run(data_dir: &DataDir) -> Result<ExitCode> {
    let folder = data_dir.path().display();
    let Some(pid) = process::holder(data_dir.path())? else {
        println!("No cluster is running from {folder}. Start it with `{}`.", data_dir.start_command());
        return Ok(ExitCode::FAILURE);
    };
    if data_dir.has_joined() {
        let member = Member::stored(data_dir.path())?;
        let (name, servers) = (&member.name, member.known_servers()?.join(", "));
        let summary = Summary::gather_node(&member.client, name).await;
        let summary =
            summary.with_context(|| format!("process {pid} runs the node {name}, but no server answers it"))?;
        print!("Cluster: {servers}\nNode:    {name}, process {pid}. Only it is shown\nData:    {folder}\n{summary}");
        return Ok(ExitCode::SUCCESS);
    }
    let kubeconfig = Kubeconfig::read(&data_dir.kubeconfig())?;
    let summary = Summary::gather(&Client::https(&kubeconfig)?).await;
    let summary = summary.with_context(|| format!("process {pid} runs, but {} does not answer", kubeconfig.server))?;
    print!("Cluster: {}, process {pid}\nData:    {folder}\n{summary}", kubeconfig.server);
    Ok(ExitCode::SUCCESS)
}
