//! Root file systems and images made of the host's own programs, so that tests need no registry.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use serde_json::json;
use tempfile::TempDir;

/// A small root file system in a temporary folder, which is removed when this is dropped.
pub struct RootFs {
    folder: TempDir,
}

impl RootFs {
    /// Puts each program into `/bin`, along with the shared libraries that it needs.
    ///
    /// A program is a name to look up in `PATH`, or an absolute path.
    pub fn with_programs(programs: &[&str]) -> Self {
        let root = Self { folder: tempfile::tempdir().expect("making a folder") };
        for (name, mode) in [("", 0o755), ("bin", 0o755), ("dev", 0o755), ("proc", 0o555), ("tmp", 0o1777)] {
            let folder = root.path().join(name);
            fs::create_dir_all(&folder).expect("making a folder");
            fs::set_permissions(folder, Permissions::from_mode(mode)).expect("setting a folder's mode");
        }
        root.add_file("/etc/passwd", "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n");
        root.add_file("/etc/group", "root:x:0:\nnogroup:x:65534:\n");
        for program in programs.iter().map(|name| find_program(name)) {
            root.copy(&program, &Path::new("/bin").join(program.file_name().expect("a program has a name")));
            for library in shared_libraries(&program) {
                root.copy(&library, &library);
            }
        }
        root
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file at `path`, as seen from inside.
    pub fn add_file(&self, path: &str, content: &str) {
        fs::write(self.make_room(Path::new(path)), content).expect("writing a file");
    }

    /// Writes an image of one layer in the format of `docker save`. `command` becomes its `Cmd`.
    pub fn write_archive(&self, archive: &Path, reference: &str, command: &[&str]) {
        self.try_write_archive(archive, reference, command)
            .unwrap_or_else(|error| panic!("writing {}: {error}", archive.display()));
    }

    fn try_write_archive(&self, archive: &Path, reference: &str, command: &[&str]) -> io::Result<()> {
        let mut layer = tar::Builder::new(Vec::new());
        layer.follow_symlinks(false);
        layer.sparse(false);
        layer.append_dir_all(".", self.path())?;
        let layer = layer.into_inner()?;
        let config = serde_json::to_vec(&json!({
            "architecture": architecture(),
            "os": "linux",
            "config": {"Env": ["PATH=/bin"], "Cmd": command},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]},
        }))?;
        let config_name = format!("{}.json", sha256(&config));
        let manifest = json!([{"Config": config_name, "RepoTags": [reference], "Layers": ["layer.tar"]}]);
        let manifest = serde_json::to_vec(&manifest)?;

        let mut archive = tar::Builder::new(File::create(archive)?);
        for (name, content) in [("layer.tar", layer), (&config_name, config), ("manifest.json", manifest)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, name, content.as_slice())?;
        }
        archive.finish()
    }

    fn copy(&self, source: &Path, inside: &Path) {
        let target = self.make_room(inside);
        if !target.exists() {
            fs::copy(source, target).unwrap_or_else(|error| panic!("copying {}: {error}", source.display()));
        }
    }

    /// The host's path for `inside`, with the folders that lead to it made.
    fn make_room(&self, inside: &Path) -> PathBuf {
        let path = self.path().join(inside.strip_prefix("/").unwrap_or(inside));
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("making a folder");
        path
    }
}

fn find_program(name: &str) -> PathBuf {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("the program {name} is not on PATH"))
}

/// The libraries that `program` loads, with the loader itself. A static program has none.
fn shared_libraries(program: &Path) -> Vec<PathBuf> {
    let listing = Command::new("ldd").arg(program).env_remove("LD_LIBRARY_PATH").output().expect("running ldd");
    let listing = String::from_utf8_lossy(&listing.stdout);
    listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect()
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// This machine's architecture as images name it.
pub(crate) fn architecture() -> &'static str {
    match env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "loongarch64" => "loong64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        same => same,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_run_with_nothing_but_the_root_file_system() {
        crate::isolated(|_| {
            let root = RootFs::with_programs(&["sh", "cat"]);
            root.add_file("/srv/greeting", "hello");
            let host = File::open("/").unwrap();
            rustix::process::chroot(root.path()).unwrap();
            let output = Command::new("/bin/sh")
                .args(["-c", "/bin/cat srv/greeting"])
                .current_dir("/")
                .stdin(std::process::Stdio::inherit())
                .output();
            rustix::process::fchdir(host).and_then(|()| rustix::process::chroot(".")).unwrap();
            assert_eq!(output.unwrap().stdout, b"hello");
        });
    }

    #[test]
    fn an_archive_names_its_layer_by_digest() {
        let folder = tempfile::tempdir().unwrap();
        let archive = folder.path().join("image.tar");
        RootFs::with_programs(&[]).write_archive(&archive, "example.test/empty:1", &["sh"]);
        tar::Archive::new(File::open(archive).unwrap()).unpack(folder.path()).unwrap();

        let read = |name: &str| fs::read(folder.path().join(name)).unwrap();
        let manifest: serde_json::Value = serde_json::from_slice(&read("manifest.json")).unwrap();
        let config: serde_json::Value = serde_json::from_slice(&read(manifest[0]["Config"].as_str().unwrap())).unwrap();
        assert_eq!(manifest[0]["RepoTags"][0], "example.test/empty:1");
        assert_eq!(config["rootfs"]["diff_ids"][0], format!("sha256:{}", sha256(&read("layer.tar"))));
    }
}
