//! What `coracle up` does for its user once the parts are started.

use anyhow::{Context, Result};
use coracle_admin::{
    example,
    manifests::{self, Manifest},
};
use coracle_client::Client;
use coracle_images::{HostImage, ImageStore};
use tokio::task::spawn_blocking;

use crate::{data_dir::DataDir, systemd};

/// Applies what was asked for and says what to do next. This node's images and name are given if the example is wanted.
pub async fn welcome(
    client: Client,
    manifests: Vec<Manifest>,
    example: Option<(ImageStore, String)>,
    data_dir: &DataDir,
    url: &str,
) -> Result<()> {
    manifests::apply(&client, manifests).await?;
    let kubeconfig = data_dir.kubeconfig_for_shell();
    println!("Coracle is up at {url}. To use it, as the user who started it:\n");
    println!("    export KUBECONFIG={kubeconfig}\n    kubectl get pods --all-namespaces\n");
    println!("Ctrl-C stops Coracle and leaves its pods running. `coracle down` stops them too.");
    systemd::notify_ready();
    if let Some((images, node)) = example {
        let import =
            move || images.import_from_host(&example::IMAGE.parse()?, &HostImage::of_running_program("/coracle")?);
        spawn_blocking(import).await?.context("cannot make the example's image")?;
        println!("\nThe example web server answers at http://{}", example::deploy(&client, &node).await?.ip());
    }
    Ok(())
}
