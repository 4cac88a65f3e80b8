//! The log's file, and its older parts `FILE.1`, `FILE.2` and so on.

use std::{
    fs::{self, File},
    io::{self, Write},
    num::NonZeroU32,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

#[derive(Clone, Debug)]
pub struct Destination {
    /// `-` is standard output.
    pub path: PathBuf,
    /// A file is set aside before a line would make it larger than this.
    pub max_bytes: u64,
    pub max_backups: NonZeroU32,
}

pub struct LogFile {
    destination: Destination,
    /// With its size. It is opened again after any failure.
    open: Option<(File, u64)>,
}

impl LogFile {
    pub fn open(destination: Destination) -> io::Result<Self> {
        let open = (destination.path != Path::new("-")).then(|| open(&destination.path)).transpose()?;
        Ok(Self { destination, open })
    }

    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let Destination { path, max_bytes, .. } = &self.destination;
        if path == Path::new("-") {
            return io::stdout().write_all(line);
        }
        let (mut file, mut size) = self.open.take().map_or_else(|| open(path), Ok)?;
        // What is not a regular file, such as a pipe, is never renamed.
        if size > 0 && size + line.len() as u64 > *max_bytes && file.metadata()?.is_file() {
            self.rotate()?;
            (file, size) = open(path)?;
        }
        if let Err(cause) = file.write_all(line) {
            // Half a line would spoil the next one too.
            _ = file.set_len(size);
            return Err(cause);
        }
        self.open = Some((file, size + line.len() as u64));
        Ok(())
    }

    fn rotate(&self) -> io::Result<()> {
        let Destination { path, max_backups, .. } = &self.destination;
        let part = |number: u32| if number == 0 { path.clone() } else { path.with_added_extension(number.to_string()) };
        let last = (0..max_backups.get()).find(|number| !part(*number).exists()).unwrap_or(max_backups.get());
        (0..last).rev().try_for_each(|number| fs::rename(part(number), part(number + 1)))
    }
}

fn open(path: &Path) -> io::Result<(File, u64)> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    let size = file.metadata()?.len();
    Ok((file, size))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files that are left after these lines, the log being opened anew for each.
    fn after(lines: &[&str], max_backups: u32) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let max_backups = max_backups.try_into().unwrap();
        let destination = Destination { path: folder.path().join("audit.log"), max_bytes: 4, max_backups };
        for line in lines {
            LogFile::open(destination.clone()).unwrap().append(line.as_bytes()).unwrap();
        }
        let show =
            |path: PathBuf| format!("{}={}", path.file_name().unwrap().display(), fs::read_to_string(&path).unwrap());
        let mut files = Vec::from_iter(fs::read_dir(folder.path()).unwrap().map(|file| show(file.unwrap().path())));
        files.sort();
        files
    }

    #[test]
    fn a_full_file_is_set_aside_and_the_oldest_is_dropped() {
        let lines = ["aa", "bb", "cc", "dd", "too long", "ee"];
        assert_eq!(after(&lines, 2), ["audit.log.1=too long", "audit.log.2=ccdd", "audit.log=ee"]);
        assert_eq!(after(&lines, 1), ["audit.log.1=too long", "audit.log=ee"]);
    }
}
