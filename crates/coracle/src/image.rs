//! `coracle image`.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result};
use coracle_images::{Credential, ImageStore, Reference};

use crate::{cli::Image, data_dir::DataDir};

pub async fn run(data_dir: &DataDir, command: Image) -> Result<()> {
    let (store, mut out) = (open(data_dir)?, io::stdout());
    if let Some(socket) = coracle_node::cri_socket(data_dir.path()) {
        eprintln!("This node uses the images at {}, not these. Manage those with crictl.", socket.display());
    }
    match command {
        Image::Pull { names, username } => {
            let store = store.with_registries(&coracle_node::registries_file(data_dir.path()));
            let credential = username.map(login).transpose()?.unwrap_or_default();
            for name in names {
                let image = pull(&store, &name, &credential).await?;
                writeln!(out, "Pulled {name} ({:.1} MB)", image.size as f64 / 1e6)?;
            }
        }
        Image::Prune => {
            let reclaimed = store.reclaim(u64::MAX, Duration::ZERO)?;
            reclaimed.images.iter().try_for_each(|image| writeln!(out, "Removed {}", image.name))?;
            writeln!(out, "Freed {:.1} MB", reclaimed.bytes as f64 / 1e6)?;
        }
        Image::Import { file, name } => {
            let failed = || format!("cannot import {}", file.display());
            let mut archive: Box<dyn Read> = if file.as_os_str() == "-" {
                Box::new(io::stdin())
            } else {
                Box::new(File::open(&file).with_context(failed)?)
            };
            for image in store.import(&mut archive, name.as_ref()).with_context(failed)? {
                writeln!(out, "Imported {}", image.name)?;
            }
        }
        Image::List => {
            let images = store.list()?;
            let width = images.iter().map(|image| image.name.to_string().len()).fold("NAME".len(), usize::max);
            writeln!(out, "{:width$}   {:19}   SIZE", "NAME", "ID")?;
            for image in images {
                let (name, id, megabytes) = (image.name.to_string(), image.id.to_string(), image.size as f64 / 1e6);
                writeln!(out, "{name:width$}   {id:.19}   {megabytes:.1} MB")?;
            }
        }
        Image::Remove { names } => {
            for name in names {
                store.remove(&name)?;
                writeln!(out, "Removed {name}")?;
            }
        }
    }
    Ok(())
}

pub fn open(data_dir: &DataDir) -> Result<ImageStore> {
    Ok(ImageStore::open(&coracle_node::images_folder(data_dir.path()))?)
}

/// The password is never an argument, which every user of the machine could read.
fn login(username: String) -> Result<Credential> {
    let line = io::stdin().lines().next().context("--username needs the password on standard input")?;
    Ok(Credential::Basic { username, password: line? })
}

/// Keeps one line up to date on a terminal, and elsewhere adds one now and then.
async fn pull(store: &ImageStore, name: &Reference, credential: &Credential) -> Result<coracle_images::Image> {
    let (pause, wipe, end) = if io::stderr().is_terminal() { (200, "\r\x1b[K", "") } else { (5000, "", "\n") };
    let mut pulling = pin!(store.pull(name, credential));
    loop {
        let outcome = tokio::time::timeout(Duration::from_millis(pause), &mut pulling).await;
        eprint!("{wipe}");
        match outcome {
            Ok(outcome) => return Ok(outcome?),
            Err(_) => eprint!("Pulling: {}{end}", store.progress(name, credential)),
        }
    }
}
