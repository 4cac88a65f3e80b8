//! Reading a log that is rotated meanwhile: `PATH` becomes `PATH.<time>`, and a new `PATH` is begun.

use std::cmp::Reverse;
use std::io::{self, ErrorKind, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

const BLOCK_BYTES: usize = 64 << 10;

pub struct LogFiles {
    path: PathBuf,
    file: File,
    /// The file after this one. Once it exists, nothing more is added to this one.
    successor: Option<File>,
    /// Where to stop in this file, if there is a fixed end.
    end: Option<u64>,
    block: Vec<u8>,
}

impl LogFiles {
    pub async fn open(path: PathBuf) -> io::Result<Self> {
        let file = match open_if_present(&path).await? {
            Some(file) => file,
            // In the middle of a rotation.
            None => File::open(rotated(&path).await?.first().unwrap_or(&path)).await?,
        };
        Ok(Self { path, file, successor: None, end: None, block: vec![0; BLOCK_BYTES] })
    }

    /// Moves to the start of the last `records` complete records, before the fixed end if there is one.
    pub async fn skip_to_last(&mut self, records: u64) -> io::Result<()> {
        let mut line_ends_to_pass = records;
        let mut position = match self.end {
            Some(end) => end,
            None => self.file.metadata().await?.len(),
        };
        'search: while position > 0 {
            let block = &mut self.block[..position.min(BLOCK_BYTES as u64) as usize];
            self.file.seek(SeekFrom::Start(position - block.len() as u64)).await?;
            self.file.read_exact(block).await?;
            for byte in block.iter().rev() {
                if *byte == b'\n' {
                    let Some(fewer) = line_ends_to_pass.checked_sub(1) else { break 'search };
                    line_ends_to_pass = fewer;
                }
                position -= 1;
            }
        }
        self.file.seek(SeekFrom::Start(position)).await.map(drop)
    }

    pub async fn stop_at_present_end(&mut self) -> io::Result<()> {
        self.end = Some(self.file.metadata().await?.len());
        Ok(())
    }

    /// The next bytes, or none if all that was written has been read.
    pub async fn read(&mut self) -> io::Result<&[u8]> {
        if let Some(end) = self.end {
            let remaining = end.saturating_sub(self.file.stream_position().await?);
            let count = (&mut self.file).take(remaining).read(&mut self.block).await?;
            return Ok(&self.block[..count]);
        }
        loop {
            let count = self.file.read(&mut self.block).await?;
            if count > 0 {
                return Ok(&self.block[..count]);
            }
            if let Some(successor) = self.successor.take() {
                self.file = successor;
                continue;
            }
            // If there is one, this file is read once more: it may have grown just before its rotation.
            self.successor = self.find_successor().await?;
            if self.successor.is_none() {
                return Ok(&[]);
            }
        }
    }

    /// The newest file is opened before the others are listed, so that no rotation slips past. If this file has been
    /// dropped already, the oldest one is next.
    async fn find_successor(&self) -> io::Result<Option<File>> {
        let own = self.file.metadata().await?.ino();
        let mut newer = open_if_present(&self.path).await?;
        if let Some(newest) = &newer
            && newest.metadata().await?.ino() == own
        {
            return Ok(None);
        }
        for path in rotated(&self.path).await? {
            match open_if_present(&path).await? {
                Some(file) if file.metadata().await?.ino() == own => break,
                file => newer = file.or(newer),
            }
        }
        Ok(newer)
    }
}

/// The newest first. The supervisors of earlier releases count `PATH.1`, `PATH.2` and so on instead.
async fn rotated(path: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = match tokio::fs::read_dir(path.parent().unwrap_or(path)).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut found = Vec::new();
    while let Some(entry) = entries.next_entry().await? {
        found.extend(Some(entry.path()).filter(|other| other.with_extension("") == path));
    }
    let number = |file: &Path| file.extension()?.to_str()?.parse::<u32>().ok();
    found.sort_by_cached_key(|file| (number(file), Reverse(file.clone())));
    Ok(found)
}

async fn open_if_present(path: &Path) -> io::Result<Option<File>> {
    match File::open(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}
