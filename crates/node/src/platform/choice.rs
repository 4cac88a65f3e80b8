//! Which runtime a node uses.

use std::fs;

use coracle_images::ImageStore;
use coracle_runtime::Embedded;

use super::*;
use crate::config::{cri_socket, images_folder, registries_file, runtime_folder};

/// Refuses a runtime that cannot be reached, or is not the one in which the node has pods.
pub fn check_runtime(config: &Config) -> Result<(), Error> {
    let chosen = config.settings.cri.as_ref();
    if let Some(earlier) = cri_socket(&config.data_dir).filter(|it| Some(it) != chosen) {
        return Err(Error::OtherRuntime(format!("--cri {}", earlier.display())));
    }
    let Some(socket) = chosen else { return Ok(()) };
    if coracle_runtime::holds_pods(&runtime_folder(&config.data_dir))? {
        return Err(Error::OtherRuntime("the embedded runtime".into()));
    }
    let reached = std::os::unix::net::UnixStream::connect(socket);
    reached.map(drop).map_err(Error::io(format_args!("reach the container runtime at {}", socket.display())))
}

pub async fn open_runtime(config: &Config) -> Result<Containers, Error> {
    let folder = runtime_folder(&config.data_dir);
    if let Some(socket) = &config.settings.cri {
        // It is how `down` knows that this data folder has had a node.
        fs::create_dir_all(&folder).map_err(Error::io(format_args!("make {}", folder.display())))?;
        return Box::pin(cri::open(socket, config)).await;
    }
    let runtime = Arc::new(Embedded::open(&folder).await?);
    let images = ImageStore::open(&images_folder(&config.data_dir))?;
    let images = Arc::new(images.with_registries(&registries_file(&config.data_dir)));
    Ok((Box::new(Host { data_dir: config.data_dir.clone() }), runtime, images))
}
