//! Volumes that are a path of the host.

use std::fs::{self, DirBuilder, FileType, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;

use crate::error::{Doing, Error, Result};

/// Checks that `path` is what the volume's `type` says, and creates it where the type asks for that.
pub(crate) fn prepare(path: &str, kind: &str) -> Result<()> {
    let (expected, matches): (_, fn(&FileType) -> bool) = match kind {
        "" => ("path", |_| true),
        "Directory" | "DirectoryOrCreate" => ("directory", FileType::is_dir),
        "File" | "FileOrCreate" => ("file", FileType::is_file),
        "Socket" => ("socket file", FileType::is_socket),
        "CharDevice" => ("character device", FileType::is_char_device),
        "BlockDevice" => ("block device", FileType::is_block_device),
        other => return Err(Error::BadField(format!("unknown hostPath type {other:?}"))),
    };
    let place = Path::new(path);
    if !place.exists() {
        match kind {
            // Without a type, upstream's runtimes create a missing path as a folder.
            "" | "DirectoryOrCreate" => DirBuilder::new().recursive(true).mode(0o755).create(place),
            "FileOrCreate" => OpenOptions::new().create(true).append(true).mode(0o644).open(place).map(drop),
            _ => Ok(()),
        }
        .doing("create", place)?;
    }
    if fs::metadata(place).is_ok_and(|found| matches(&found.file_type())) {
        Ok(())
    } else {
        Err(Error::HostPathType { path: path.to_owned(), expected })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_decides_what_is_created_and_accepted() {
        let host = tempfile::tempdir().unwrap();
        for (name, kind, accepted) in [
            ("a/b", "Directory", false),
            ("a/b", "DirectoryOrCreate", true),
            ("a/b", "Directory", true),
            ("a/b", "FileOrCreate", false),
            ("absent/f", "FileOrCreate", false),
            ("f", "FileOrCreate", true),
            ("f", "File", true),
            ("f", "", true),
            ("f", "Socket", false),
            ("/dev/null", "CharDevice", true),
            ("/dev/null", "BlockDevice", false),
        ] {
            let result = prepare(host.path().join(name).to_str().unwrap(), kind);
            assert_eq!(result.is_ok(), accepted, "{name} as {kind}: {result:?}");
        }
    }
}
