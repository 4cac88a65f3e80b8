use std::{
    fs::File,
    io::{self, Read, Write},
};

use anyhow::{Context, Result};
use coracle_images::ImageStore;

use crate::{cli::Image, data_dir::DataDir};

pub fn run(data_dir: &DataDir, command: Image) -> Result<()> {
    let (store, mut out) = (open(data_dir)?, io::stdout());
    match command {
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
