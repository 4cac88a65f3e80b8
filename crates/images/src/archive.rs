//! Importing what `docker save`, `podman save`, `skopeo copy` and their like write.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use tar::EntryType;

use crate::compression::decompress;
use crate::error::Context;
use crate::manifest::{self, Configuration, Descriptor, Document, Index, MAX_INDEX_DEPTH, Manifest};
use crate::store::Adding;
use crate::unpack::normalize;
use crate::{Digest, Error, Image, ImageStore, Origin, Reference, Result};

const OCI_INDEX: &str = "index.json";
const DOCKER_INDEX: &str = "manifest.json";
/// Where a name may be, best first.
const NAME_ANNOTATIONS: [&str; 2] = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
const MAX_MEMBERS: usize = 100_000;

impl ImageStore {
    /// Imports every image of an OCI or Docker archive, which may be compressed with gzip or zstd. `name` replaces
    /// the names in an archive of one image, and is needed if that has none.
    pub fn import(&self, archive: &mut dyn Read, name: Option<&Reference>) -> Result<Vec<Image>> {
        // The members come in any order, and the index is often the last.
        let mut file = self.scratch_file()?;
        let copy = decompress(archive).and_then(|mut plain| io::copy(&mut plain, &mut file));
        let archive = copy.and_then(|_| Archive::scan(file)).doing("read the archive")?;

        let mut contents = archive.contents()?;
        if let Some(name) = name {
            contents.dedup_by(|a, b| a.configuration.path == b.configuration.path);
            let [only] = contents.as_mut_slice() else {
                return Err(Error::InvalidImage("one name was given, but the archive has several images".into()));
            };
            only.names = vec![name.clone()];
        }
        if contents.iter().any(|content| content.names.is_empty()) {
            return Err(Error::InvalidImage("an image in the archive has no name, so one must be given".into()));
        }

        let adding = Arc::new(self.start_adding()?);
        let mut images = Vec::new();
        for content in contents {
            images.extend(self.import_one(&archive, content, &adding)?);
        }
        self.publish(&images, adding)?;
        Ok(images)
    }

    fn import_one(&self, archive: &Archive, content: Content, adding: &Adding) -> Result<Vec<Image>> {
        let configuration = Configuration::parse(&archive.document(&content.configuration)?, content.layers.len())?;
        let mut size = 0;
        for (position, member) in content.layers.iter().enumerate() {
            let mut blob = archive.open(&member.path)?;
            size += blob.limit();
            self.unpack_layer(&configuration.layers[..=position], &mut blob, member.digest, adding)?;
        }
        let named = |name| Image {
            name,
            id: configuration.id,
            digest: content.digest,
            config: configuration.run.clone(),
            size,
            origin: Origin::Imported,
            logins: Vec::new(),
            layers: configuration.chain_ids(),
        };
        Ok(content.names.into_iter().map(named).collect())
    }
}

/// One image of an archive, in either format.
struct Content {
    names: Vec<Reference>,
    digest: Option<Digest>,
    configuration: Member,
    layers: Vec<Member>,
}

struct Member {
    path: PathBuf,
    digest: Option<Digest>,
}

impl Member {
    fn blob(descriptor: &Descriptor) -> Self {
        Self { path: Path::new("blobs/sha256").join(descriptor.digest.hex()), digest: Some(descriptor.digest) }
    }

    fn unverified(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), digest: None }
    }
}

enum Location {
    Bytes {
        offset: u64,
        length: u64,
    },
    /// Docker stores a repeated layer as a link to the first.
    Link(PathBuf),
}

struct Archive {
    file: File,
    members: HashMap<PathBuf, Location>,
}

impl Archive {
    fn scan(mut file: File) -> io::Result<Self> {
        file.rewind()?;
        let mut members = HashMap::new();
        for entry in tar::Archive::new(&file).entries_with_seek()? {
            let entry = entry?;
            let path = normalize(&entry.path()?);
            let location = match (entry.header().entry_type(), entry.link_name()?) {
                (EntryType::Regular, _) => Location::Bytes { offset: entry.raw_file_position(), length: entry.size() },
                (EntryType::Symlink, Some(target)) => Location::Link(normalize(&path.with_file_name(&*target))),
                (EntryType::Link, Some(target)) => Location::Link(normalize(&target)),
                _ => continue,
            };
            members.insert(path, location);
            if members.len() > MAX_MEMBERS {
                return Err(io::Error::other(format!("it has more than {MAX_MEMBERS} files")));
            }
        }
        Ok(Self { file, members })
    }

    fn open(&self, path: &Path) -> Result<io::Take<&File>> {
        let location = match self.members.get(&normalize(path)) {
            Some(Location::Link(target)) => self.members.get(target),
            location => location,
        };
        let Some(&Location::Bytes { offset, length }) = location else {
            return Err(Error::InvalidImage(format!("the archive has no file {path:?}")));
        };
        (&self.file).seek(SeekFrom::Start(offset)).doing("read the archive")?;
        Ok((&self.file).take(length))
    }

    fn document(&self, member: &Member) -> Result<Vec<u8>> {
        let mut reader = self.open(&member.path)?;
        manifest::check_document_size(reader.limit(), &member.path.to_string_lossy())?;
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).doing("read the archive")?;
        member.digest.map_or(Ok(()), |digest| digest.verify(Digest::of(&bytes)))?;
        Ok(bytes)
    }

    fn contents(&self) -> Result<Vec<Content>> {
        // Recent versions of Docker write both, and only the OCI index has the digests that a pod may name.
        let contents = if self.members.contains_key(Path::new(OCI_INDEX)) {
            self.oci_contents()?
        } else if self.members.contains_key(Path::new(DOCKER_INDEX)) {
            self.docker_contents()?
        } else {
            let reason = format!("this is no image archive: it has neither {OCI_INDEX} nor {DOCKER_INDEX}");
            return Err(Error::InvalidImage(reason));
        };
        if contents.is_empty() {
            return Err(Error::InvalidImage("the archive has no image for this machine's platform".into()));
        }
        Ok(contents)
    }

    fn oci_contents(&self) -> Result<Vec<Content>> {
        let index: Index = manifest::parse(&self.document(&Member::unverified(OCI_INDEX))?, OCI_INDEX)?;
        let content = |entry: &Descriptor| {
            let manifest = self.manifest(entry.clone())?;
            // The second annotation often holds a bare tag, which names no repository.
            let names = NAME_ANNOTATIONS.iter().filter_map(|key| entry.annotations.get(*key));
            let names = names.filter(|name| name.contains(['/', ':'])).take(1);
            Ok(Content {
                names: names.map(|name| name.parse()).collect::<Result<_>>()?,
                digest: Some(entry.digest),
                configuration: Member::blob(&manifest.config),
                layers: manifest.layers.iter().map(Member::blob).collect(),
            })
        };
        index.manifests.iter().filter(|entry| entry.may_run_here()).map(content).collect()
    }

    fn manifest(&self, mut entry: Descriptor) -> Result<Manifest> {
        for _ in 0..MAX_INDEX_DEPTH {
            match Document::parse(&self.document(&Member::blob(&entry))?)? {
                Document::Manifest(manifest) => return Ok(manifest),
                Document::Index(inner) => entry = inner,
            }
        }
        Err(manifest::nested_too_deeply())
    }

    fn docker_contents(&self) -> Result<Vec<Content>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Entry {
            config: PathBuf,
            repo_tags: Option<Vec<Reference>>,
            layers: Option<Vec<PathBuf>>,
        }
        let entries: Vec<Entry> = manifest::parse(&self.document(&Member::unverified(DOCKER_INDEX))?, DOCKER_INDEX)?;
        let content = |entry: Entry| {
            // The configuration is named after its digest, and holds those of the layers.
            let digest = entry.config.file_stem().and_then(|stem| Digest::from_hex(stem.to_str()?));
            Content {
                names: entry.repo_tags.unwrap_or_default(),
                digest: None,
                configuration: Member { path: entry.config, digest },
                layers: entry.layers.into_iter().flatten().map(Member::unverified).collect(),
            }
        };
        Ok(entries.into_iter().map(content).collect())
    }
}
