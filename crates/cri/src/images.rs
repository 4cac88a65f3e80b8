//! The runtime's images. The node has a record of each that it has pulled, which says whose login has fetched it and
//! when it was last used. Images without one belong to someone else: any pod may use them, and they are never removed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use coracle_images::{Credential, Digest, Image, ImageConfig, Origin, Reference};
use coracle_runtime::{Error, Result};
use parking_lot::Mutex;

use crate::client::{
    Client, ENDLESS, IMAGE_DISKS, IMAGE_STATUS, LIST_CONTAINERS, LIST_IMAGES, PULL_IMAGE, REMOVE_IMAGE,
};
use crate::messages::{ImageRequest, ImageSpec, ListContainers, Login, StoredImage};
use crate::records::{self, Folder};

pub struct CriImages {
    client: Client,
    folder: Folder,
    /// The ids of the images of each pod, in hex. They cover the time before it has a container.
    held: Mutex<BTreeMap<String, BTreeSet<String>>>,
    /// The names that are being pulled with a login, for which the runtime may have an image that lacks its record.
    unsettled: Mutex<Vec<Reference>>,
    recording: Mutex<()>,
}

/// Counts a name as unsettled for as long as it lives.
struct Unsettled<'a>(&'a Mutex<Vec<Reference>>, &'a Reference);

impl Drop for Unsettled<'_> {
    fn drop(&mut self) {
        let mut names = self.0.lock();
        if let Some(position) = names.iter().position(|name| name == self.1) {
            names.swap_remove(position);
        }
    }
}

impl CriImages {
    pub(crate) fn new(client: Client, folder: Folder) -> Self {
        Self { client, folder, held: Mutex::default(), unsettled: Mutex::default(), recording: Mutex::default() }
    }

    /// Of its settings an image shows only its user. The runtime applies the others.
    pub async fn get(&self, name: &Reference) -> Result<Option<Image>> {
        let image = self.stored(name).await?.map(|stored| self.describe(name, &stored)).transpose()?;
        Ok(image.filter(|image| image.origin == Origin::Pulled || !self.unsettled.lock().contains(name)))
    }

    pub async fn list(&self) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for stored in self.client.call(&LIST_IMAGES, ()).await?.items {
            let names = if stored.repo_tags.is_empty() { &stored.repo_digests } else { &stored.repo_tags };
            for name in names.iter().filter_map(|name| name.parse().ok()) {
                images.push(self.describe(&name, &stored)?);
            }
        }
        Ok(images)
    }

    pub async fn pull(&self, name: &Reference, credential: &Credential) -> Result<Image> {
        let login = match credential.clone() {
            Credential::Anonymous => None,
            Credential::Basic { username, password } => Some(Login { username, password }),
        };
        let before = self.client.call(&LIST_IMAGES, ()).await?.items;
        let is_another_pull = self.unsettled.lock().contains(name);
        let _unsettled = login.as_ref().map(|_| {
            self.unsettled.lock().push(name.clone());
            Unsettled(&self.unsettled, name)
        });
        let pulled = self.client.call_within(ENDLESS, &PULL_IMAGE, ImageRequest { login, ..naming(name) }).await?;
        let stored = self.stored(&pulled.id).await?.ok_or_else(|| Error::NotFound(format!("image {name}")))?;
        let _recording = self.recording.lock();
        let mut image = self.describe(name, &stored)?;
        let is_new =
            image.origin == Origin::Imported && (is_another_pull || before.iter().all(|it| it.id != stored.id));
        // One that anybody may use stays so.
        if is_new || !image.is_open_to(&Credential::Anonymous) {
            image.origin = Origin::Pulled;
            image.open_to(credential);
            records::save(&self.folder.image(image.id), &image)?;
        }
        Ok(image)
    }

    pub fn hold(&self, image: &Image, pod_uid: &str) {
        self.held.lock().entry(pod_uid.into()).or_default().insert(image.id.hex());
        // It only orders removals, and an image of someone else has no record.
        let _ = File::open(self.folder.image(image.id)).and_then(|record| record.set_modified(SystemTime::now()));
    }

    pub fn release(&self, pod_uid: &str) {
        self.held.lock().remove(pod_uid);
    }

    /// A folder on the disk that holds the images.
    pub async fn disk(&self) -> Result<Option<PathBuf>> {
        let disks = self.client.call(&IMAGE_DISKS, ()).await?.items;
        Ok(disks.into_iter().find_map(|it| Some(it.disk?.mount_point.into())))
    }

    /// Removes pulled images that nobody has used for `idle`, the longest unused first, until `bytes` are freed.
    /// Gives how many were.
    pub async fn reclaim(&self, bytes: u64, idle: Duration) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let containers = self.client.call(&LIST_CONTAINERS, ListContainers::default()).await?.items;
        let used =
            containers.into_iter().flat_map(|it| [it.image_ref, it.image_id, it.image.unwrap_or_default().image]);
        let used = BTreeSet::from_iter(used);
        let mut spare = Vec::new();
        for stored in self.client.call(&LIST_IMAGES, ()).await?.items {
            let id = id_of(&stored)?;
            let is_used = [&stored.id].into_iter().chain(&stored.repo_digests).any(|name| used.contains(name));
            let last_use = self.folder.image(id).metadata().and_then(|record| record.modified()).ok();
            let last_use = last_use.filter(|at| !is_used && !stored.pinned && at.elapsed().unwrap_or(idle) >= idle);
            spare.extend(last_use.map(|at| (at, id, stored)));
        }
        spare.sort_by_key(|(last_use, ..)| *last_use);
        let mut freed = 0;
        for (_, id, stored) in spare {
            if freed < bytes && self.held.lock().values().all(|held| !held.contains(&id.hex())) {
                self.client.call(&REMOVE_IMAGE, naming(&stored.id)).await?;
                records::remove(&self.folder.image(id))?;
                tracing::info!(
                    image = stored.repo_tags.first().unwrap_or(&stored.id),
                    "removed an unused image to make room"
                );
                freed += stored.size;
            }
        }
        Ok(freed)
    }

    async fn stored(&self, name: &impl ToString) -> Result<Option<StoredImage>> {
        Ok(self.client.find(&IMAGE_STATUS, naming(name)).await?.and_then(|report| report.image))
    }

    fn describe(&self, name: &Reference, stored: &StoredImage) -> Result<Image> {
        let id = id_of(stored)?;
        let mut image = records::load(&self.folder.image(id))?.unwrap_or_else(|| {
            let mut foreign = Image::without_layers(name.clone(), ImageConfig::default());
            foreign.origin = Origin::Imported;
            foreign
        });
        let repository = format!("{}/{}@", name.registry(), name.repository());
        let asked_for = stored.repo_digests.iter().filter(|pinned| **pinned == name.to_string());
        let digest = asked_for.chain(&stored.repo_digests).find_map(|pinned| pinned.strip_prefix(&repository));
        image.digest = digest.and_then(|digest| digest.to_owned().try_into().ok());
        image.config.user = stored.uid.as_ref().map_or_else(|| stored.username.clone(), |uid| uid.value.to_string());
        (image.name, image.id, image.size) = (name.clone(), id, stored.size);
        Ok(image)
    }
}

fn naming(name: &impl ToString) -> ImageRequest {
    ImageRequest { image: Some(ImageSpec { image: name.to_string(), ..Default::default() }), login: None }
}

/// CRI-O leaves the algorithm out.
fn id_of(stored: &StoredImage) -> Result<Digest> {
    let id = format!("sha256:{}", stored.id.trim_start_matches("sha256:")).try_into();
    id.map_err(|_| Error::Failed(format!("the runtime's image id {:?} is no SHA-256 digest", stored.id)))
}
