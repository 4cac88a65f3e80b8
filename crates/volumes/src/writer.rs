//! Replaces the files of a volume in one step.
//!
//! Programs watch for this layout, so it is upstream's: the files are in a hidden folder, `..data` links to that
//! folder, and each visible name links into `..data`. Renaming a new link over `..data` swaps everything at once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, fchown, symlink};
use std::path::{Component, Path, PathBuf};

use crate::error::{Doing, Error, Result};

const DATA: &str = "..data";
const NEXT_DATA: &str = "..data_tmp";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub content: Vec<u8>,
    pub mode: u32,
    pub owner: Option<u32>,
}

/// Files by their path within the volume.
pub type Files = BTreeMap<String, File>;

/// Makes `volume` hold exactly `files`, readable by `group`. Nothing is touched if it already does.
pub(crate) fn write(volume: &Path, files: &Files, group: Option<u32>) -> Result<()> {
    let visible = files.keys().map(|path| first_name(path)).collect::<Result<BTreeSet<_>>>()?;
    let mut current = fs::read_link(volume.join(DATA)).ok();
    if !current.as_ref().is_some_and(|folder| holds(&volume.join(folder), files, group)) {
        let next = PathBuf::from(format!("..{}", current.as_deref().map_or(0, generation) + 1));
        // A crash may have left either of the two behind.
        let _ = fs::remove_dir_all(volume.join(&next));
        let _ = fs::remove_file(volume.join(NEXT_DATA));
        fill(&volume.join(&next), files, group)?;
        symlink(&next, volume.join(NEXT_DATA)).doing("link", volume)?;
        fs::rename(volume.join(NEXT_DATA), volume.join(DATA)).doing("update", volume)?;
        current = Some(next);
    }
    for name in &visible {
        let link = volume.join(name);
        if link.symlink_metadata().is_err() {
            symlink(Path::new(DATA).join(name), &link).doing("link", &link)?;
        }
    }
    remove_stale(volume, &visible, current.as_deref())
}

/// The visible name under which `path` appears, if the path stays inside the volume and clear of the hidden names.
fn first_name(path: &str) -> Result<&str> {
    let mut names = Path::new(path).components().filter(|part| *part != Component::CurDir);
    match names.next() {
        Some(Component::Normal(first)) if names.all(|part| matches!(part, Component::Normal(_))) => first.to_str(),
        _ => None,
    }
    .filter(|first| !first.starts_with(".."))
    .ok_or_else(|| Error::BadPath(path.to_owned()))
}

fn generation(folder: &Path) -> u64 {
    folder.to_string_lossy().trim_start_matches('.').parse().unwrap_or(0)
}

fn mode_for(file: &File, group: Option<u32>) -> u32 {
    file.mode & 0o777 | group.map_or(0, |_| 0o440)
}

fn holds(folder: &Path, files: &Files, group: Option<u32>) -> bool {
    let same = |(path, file): (&String, &File)| {
        let path = folder.join(path);
        fs::metadata(&path).is_ok_and(|found| found.mode() & 0o777 == mode_for(file, group))
            && fs::read(&path).is_ok_and(|content| content == file.content)
    };
    files.iter().all(same) && count_files(folder) == files.len()
}

fn count_files(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| if entry.path().is_dir() { count_files(&entry.path()) } else { 1 }).sum()
}

fn fill(folder: &Path, files: &Files, group: Option<u32>) -> Result<()> {
    make_folder(folder, 0o755, group)?;
    for (name, file) in files {
        let mut path = folder.to_owned();
        for parent in Path::new(name).parent().into_iter().flat_map(Path::components) {
            path.push(parent);
            make_folder(&path, 0o755, group)?;
        }
        let path = folder.join(name);
        let mut out = fs::File::create(&path).doing("create", &path)?;
        out.write_all(&file.content).doing("write", &path)?;
        fchown(&out, file.owner, group).doing("change the owner of", &path)?;
        out.set_permissions(Permissions::from_mode(mode_for(file, group))).doing("change the mode of", &path)?;
    }
    Ok(())
}

/// Makes a folder with exactly `mode`, whatever the umask. One that exists is left as it is.
pub(crate) fn make_folder(path: &Path, mode: u32, group: Option<u32>) -> Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        made => made.doing("create", path).and_then(|()| share_folder(path, mode, group)),
    }
}

/// Gives a folder its mode and hands it, with all that is made in it later, to `group`.
pub(crate) fn share_folder(path: &Path, mode: u32, group: Option<u32>) -> Result<()> {
    if group.is_some() {
        chown(path, None, group).doing("change the group of", path)?;
    }
    let mode = mode | group.map_or(0, |_| 0o2000);
    fs::set_permissions(path, Permissions::from_mode(mode)).doing("change the mode of", path)
}

/// Removes earlier generations and links to files that are gone. Anything else is the mount point of a nested volume.
fn remove_stale(volume: &Path, visible: &BTreeSet<&str>, current: Option<&Path>) -> Result<()> {
    for entry in fs::read_dir(volume).doing("list", volume)? {
        let entry = entry.doing("list", volume)?;
        let (name, path) = (entry.file_name(), entry.path());
        let name = name.to_string_lossy();
        if name == DATA || visible.contains(&*name) || current == Some(Path::new(&*name)) {
            continue;
        }
        if path.is_symlink() {
            fs::remove_file(&path).doing("remove", &path)?;
        } else if name.starts_with("..") {
            fs::remove_dir_all(&path).doing("remove", &path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(entries: &[(&str, &str)]) -> Files {
        let file = |content: &str| File { content: content.into(), mode: 0o600, owner: None };
        entries.iter().map(|(path, content)| (path.to_string(), file(content))).collect()
    }

    fn names(folder: &Path) -> BTreeSet<String> {
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    #[test]
    fn an_update_leaves_only_the_new_files_and_other_mount_points() {
        let volume = tempfile::tempdir().unwrap();
        write(volume.path(), &files(&[("a", "1"), ("deep/er/b", "2")]), None).unwrap();
        assert_eq!(fs::read_to_string(volume.path().join("deep/er/b")).unwrap(), "2");
        fs::create_dir(volume.path().join("nested")).unwrap();

        write(volume.path(), &files(&[("a", "1")]), None).unwrap();
        assert_eq!(names(volume.path()), ["..2", "..data", "a", "nested"].map(String::from).into());
    }

    #[test]
    fn unchanged_files_are_not_swapped() {
        let volume = tempfile::tempdir().unwrap();
        for _ in 0..2 {
            write(volume.path(), &files(&[("a", "1"), ("./b/c", "2")]), None).unwrap();
        }
        assert_eq!(fs::read_link(volume.path().join(DATA)).unwrap(), Path::new("..1"));
    }

    #[test]
    fn what_a_crash_left_behind_is_replaced() {
        let volume = tempfile::tempdir().unwrap();
        fs::create_dir_all(volume.path().join("..1/half")).unwrap();
        symlink("..1", volume.path().join(NEXT_DATA)).unwrap();
        write(volume.path(), &files(&[("a", "1")]), None).unwrap();
        assert_eq!(names(&volume.path().join(DATA)), ["a".to_owned()].into());
    }

    #[test]
    fn the_group_can_read_every_file() {
        let volume = tempfile::tempdir().unwrap();
        let group = rustix::process::getgid().as_raw();
        write(volume.path(), &files(&[("a", "1")]), Some(group)).unwrap();
        assert_eq!(fs::metadata(volume.path().join("a")).unwrap().mode() & 0o777, 0o640);
    }

    #[test]
    fn paths_that_leave_the_volume_or_hide_in_it_are_refused() {
        let volume = tempfile::tempdir().unwrap();
        for path in ["", ".", "/etc/x", "../x", "a/../../x", "..data", "..1/x"] {
            assert!(matches!(write(volume.path(), &files(&[(path, "")]), None), Err(Error::BadPath(_))), "{path}");
        }
        assert!(names(volume.path()).is_empty());
    }
}
