//! Images made from files of this machine, for when there is no registry.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use elf::endian::AnyEndian;
use elf::{ElfStream, ParseError, abi};

use crate::digest::Hasher;
use crate::error::Context;
use crate::layers::create_public_folder;
use crate::unpack::normalize;
use crate::{Digest, Image, ImageConfig, ImageStore, Origin, Reference, Result};

const OWN_PROGRAM: &str = "/proc/self/exe";
const LIBRARY_FOLDER: &str = "/lib";

/// The recipe for an image of one layer.
#[derive(Clone, Debug, Default)]
pub struct HostImage {
    pub files: Vec<HostFile>,
    pub config: ImageConfig,
}

/// A file to copy. Every user of the container can read it, and run it if its owner on the host can.
#[derive(Clone, Debug)]
pub struct HostFile {
    pub source: PathBuf,
    /// Its path in the image.
    pub target: PathBuf,
}

impl HostImage {
    /// The running program at `path` as the entry point, with its loader and the libraries that it has mapped.
    pub fn of_running_program(path: &str) -> Result<Self> {
        let mut files = vec![HostFile { source: OWN_PROGRAM.into(), target: path.into() }];
        let loader = read_elf(Path::new(OWN_PROGRAM), loader_path)?;
        files.extend(loader.map(|loader| HostFile { source: loader.clone(), target: loader }));
        for source in mapped_code().doing("list the libraries of this program")? {
            // The kernel shows where links lead, but the loader asks for a library by the name inside it.
            if let Some(name) = read_elf(&source, library_name)? {
                files.push(HostFile { source, target: Path::new(LIBRARY_FOLDER).join(name) });
            }
        }
        let env = vec![format!("LD_LIBRARY_PATH={LIBRARY_FOLDER}")];
        Ok(Self { files, config: ImageConfig { entrypoint: vec![path.to_owned()], env, ..ImageConfig::default() } })
    }

    /// The identity and size of the layer. It goes by the files' metadata, as a build tool does, because hashing a
    /// large program would slow every start.
    fn fingerprint(&self) -> Result<(Digest, u64)> {
        let (mut hasher, mut size) = (Hasher::default(), 0);
        for HostFile { source, target } in &self.files {
            let file = fs::metadata(source).doing(format_args!("read {}", source.display()))?;
            let facts = (target, file.ino(), file.len(), file.mode(), file.mtime(), file.mtime_nsec());
            hasher.update(format!("{facts:?}").as_bytes());
            size += file.len();
        }
        Ok((hasher.finish(), size))
    }
}

impl ImageStore {
    /// Makes the image and names it `name`. Nothing is written if that is already so.
    pub fn import_from_host(&self, name: &Reference, recipe: &HostImage) -> Result<Image> {
        let (layer, size) = recipe.fingerprint()?;
        let image = Image {
            name: name.clone(),
            id: Digest::of(&serde_json::to_vec(&(layer, &recipe.config)).doing("write the configuration")?),
            digest: None,
            config: recipe.config.clone(),
            size,
            origin: Origin::Imported,
            logins: Vec::new(),
            layers: vec![layer],
        };
        if self.get(name)?.as_ref() != Some(&image) {
            let adding = Arc::new(self.start_adding()?);
            self.add_layer(layer, &adding, |folder| {
                let copy = |file: &HostFile| copy(file, folder).doing(format_args!("copy {}", file.source.display()));
                recipe.files.iter().try_for_each(copy)
            })?;
            self.publish(std::slice::from_ref(&image), adding)?;
        }
        Ok(image)
    }
}

fn copy(file: &HostFile, layer: &Path) -> io::Result<()> {
    let mut target = layer.to_owned();
    for part in &normalize(&file.target) {
        if !target.exists() {
            create_public_folder(&target)?;
        }
        target.push(part);
    }
    fs::copy(&file.source, &target)?;
    let is_program = fs::metadata(&target)?.mode() & 0o100 != 0;
    fs::set_permissions(&target, Permissions::from_mode(if is_program { 0o755 } else { 0o644 }))
}

/// The files that this process has mapped as code.
fn mapped_code() -> io::Result<BTreeSet<PathBuf>> {
    let maps = fs::read("/proc/self/maps")?;
    let code_path = |line: &[u8]| {
        let permissions = line.split(|byte| *byte == b' ').nth(1)?;
        let path = &line[line.iter().position(|byte| *byte == b'/')?..];
        // After an upgrade of the system, the file that took its place will do.
        let path = Path::new(OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)));
        (permissions.contains(&b'x') && path.exists()).then(|| path.to_owned())
    };
    Ok(maps.split(|byte| *byte == b'\n').filter_map(code_path).collect())
}

type Elf = ElfStream<AnyEndian, File>;

fn read_elf(path: &Path, read: fn(&mut Elf) -> Result<Option<PathBuf>, ParseError>) -> Result<Option<PathBuf>> {
    let action = format_args!("read {}", path.display());
    Elf::open_stream(File::open(path).doing(action)?).and_then(|mut elf| read(&mut elf)).doing(action)
}

fn loader_path(elf: &mut Elf) -> Result<Option<PathBuf>, ParseError> {
    string_in(elf, ".interp", 0)
}

fn library_name(elf: &mut Elf) -> Result<Option<PathBuf>, ParseError> {
    let entry = elf.dynamic()?.and_then(|table| table.iter().find(|entry| entry.d_tag == abi::DT_SONAME));
    entry.map_or(Ok(None), |entry| string_in(elf, ".dynstr", entry.d_val().try_into()?))
}

fn string_in(elf: &mut Elf, section: &str, offset: usize) -> Result<Option<PathBuf>, ParseError> {
    let Some(&header) = elf.section_header_by_name(section)? else { return Ok(None) };
    let strings = elf::string_table::StringTable::new(elf.section_data(&header)?.0);
    Ok(Some(OsStr::from_bytes(strings.get_raw(offset)?).into()))
}
