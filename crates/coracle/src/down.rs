//! `coracle down`.

use anyhow::Result;
use coracle_admin::process::{self, Claim};

use crate::data_dir::DataDir;

pub async fn run(data_dir: &DataDir) -> Result<()> {
    let folder = data_dir.path();
    if !folder.try_exists()? {
        println!("There is no cluster in {}.", folder.display());
        return Ok(());
    }
    process::stop(folder)?;
    let _claim = Claim::take(folder)?;
    coracle_node::down(folder).await?;
    let (what, start) = (if data_dir.has_joined() { "node" } else { "cluster" }, data_dir.start_command());
    println!("The {what} and its pods are stopped. Its state stays in {}, and `{start}` resumes it.", folder.display());
    Ok(())
}
