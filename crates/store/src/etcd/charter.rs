//! How a cluster comes to be in etcd: founded by its first server, or restored from a backup.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use coracle_api::Revision;
use coracle_pki::{SecretKeys, files};
use prost::Message;

use super::EtcdConfig;
use super::layout::Layout;
use super::members::Members;
use super::messages::{Condition, Entry, Step, TRANSACT, Transaction};
use crate::backend::EMPTY;
use crate::key_set::KeySet;
use crate::{Backup, OpenError};

const FORMAT: u32 = 1;
/// etcd takes 128 steps and 1.5 MiB in a transaction.
const BATCH_STEPS: usize = 100;
const BATCH_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);
/// What the keys are sealed for.
const KEYS: &str = "keys";

#[derive(Message)]
struct Charter {
    #[prost(uint32, tag = "1")]
    format: u32,
    /// The store's revision when the charter was written. It is 0 while a restore is under way.
    #[prost(uint64, tag = "2")]
    revision: u64,
}

/// An etcd, and a place in it that may hold a cluster.
pub struct Site {
    pub(super) members: Members,
    pub(super) layout: Layout,
    wrapping: Option<SecretKeys>,
}

/// The cluster that a site holds.
pub struct Tenant {
    pub(super) chartered_at: i64,
    /// The store's revisions are etcd's plus this, since a restored cluster must go on where it was.
    pub(super) offset: i64,
    keys: Entry,
    revision: Revision,
}

enum Holding {
    Nothing,
    PartOfRestore,
    Cluster(Tenant),
}

impl Site {
    pub async fn connect(config: &EtcdConfig) -> Result<Self, OpenError> {
        let read_key = |path: &Path| SecretKeys::parse(path, &files::read(path)?);
        let wrapping = config.encryption_key.as_deref().map(read_key).transpose()?;
        Ok(Self { members: Members::connect(config).await?, layout: Layout::new(&config.prefix), wrapping })
    }

    async fn holding(&self) -> Result<Holding, OpenError> {
        let Layout { charter, keys, head, .. } = &self.layout;
        let then = vec![Step::get(charter), Step::get(keys), Step::stat(head)];
        let [charter, keys, head] =
            self.members.call(&TRANSACT, Transaction { then, ..Transaction::default() }).await?.found();
        let Some(entry) = charter else { return Ok(Holding::Nothing) };
        let damaged = || OpenError::Etcd(format!("{} is damaged; restore the cluster from a backup", entry.key));
        match Charter::decode(&*entry.value).map_err(|_| damaged())? {
            Charter { format: found, .. } if found > FORMAT => Err(OpenError::Etcd(format!(
                "the cluster has format {found}, and this program reads only up to {FORMAT}; use a newer Coracle"
            ))),
            Charter { revision: 0, .. } => Ok(Holding::PartOfRestore),
            Charter { revision, .. } => {
                let (offset, (keys, head)) =
                    (revision.cast_signed() - entry.mod_revision, keys.zip(head).ok_or_else(damaged)?);
                let revision = Revision((head.mod_revision + offset).cast_unsigned());
                Ok(Holding::Cluster(Tenant { chartered_at: entry.mod_revision, offset, keys, revision }))
            }
        }
    }

    pub async fn tenant(&self) -> Result<Option<Tenant>, OpenError> {
        match self.holding().await? {
            Holding::Nothing => Ok(None),
            Holding::PartOfRestore => {
                Err(OpenError::Etcd("a restore is under way, or was cut short and must be run again".into()))
            }
            Holding::Cluster(tenant) => Ok(Some(tenant)),
        }
    }

    /// Makes an empty cluster with these keys, unless another server is first. Returns whichever there is then.
    pub async fn found(&self, keys: &KeySet) -> Result<Tenant, OpenError> {
        let conditions = vec![Condition::written_at(&self.layout.charter, 0)];
        let founding = Transaction { conditions, then: self.opening(keys, EMPTY)?, ..Transaction::default() };
        self.members.call(&TRANSACT, founding).await?;
        self.tenant().await?.ok_or_else(|| OpenError::Etcd("the cluster was deleted as soon as it was made".into()))
    }

    /// The steps that make the cluster ready for servers.
    fn opening(&self, keys: &KeySet, revision: Revision) -> Result<Vec<Step>, OpenError> {
        let charter = Charter { format: FORMAT, revision: revision.0 }.encode_to_vec();
        Ok(vec![
            Step::put(&self.layout.charter, charter),
            self.put_keys(keys)?,
            Step::put(&self.layout.head, Bytes::new()),
        ])
    }

    fn put_keys(&self, keys: &KeySet) -> Result<Step, OpenError> {
        let plain = keys.encode_to_vec();
        let sealed = self.wrapping.as_ref().map(|wrapping| wrapping.seal(KEYS, &plain)).transpose()?;
        Ok(Step::put(&self.layout.keys, sealed.unwrap_or(plain)))
    }

    /// Reads the cluster's keys, and encrypts them with the current encryption key if they are not.
    pub async fn keys(&self, tenant: &Tenant) -> Result<KeySet, OpenError> {
        let Some(wrapping) = &self.wrapping else {
            let keys = KeySet::decode(&*tenant.keys.value).map_err(|_| {
                OpenError::Etcd("the cluster's keys are encrypted; give their key with --etcd-encryption-key".into())
            })?;
            tracing::warn!("whoever can read etcd has the cluster's keys and Secrets; see --etcd-encryption-key");
            return Ok(keys);
        };
        let wrong = || OpenError::Etcd(format!("{} does not decrypt the cluster's keys", wrapping.path().display()));
        let plain = wrapping.unseal(KEYS, &tenant.keys.value).map_err(|_| wrong())?;
        let keys = KeySet::decode(&*plain.bytes).map_err(|_| wrong())?;
        if plain.is_stale {
            let conditions = vec![Condition::written_at(&self.layout.keys, tenant.keys.mod_revision)];
            let sealing = Transaction { conditions, then: vec![self.put_keys(&keys)?], ..Transaction::default() };
            self.members.call(&TRANSACT, sealing).await?;
        }
        Ok(keys)
    }

    /// Replaces whatever the site holds, at revisions beyond both `floor` and its own.
    pub async fn restore(&self, backup: &Backup, floor: Revision, overwrite: bool) -> Result<(), OpenError> {
        let (Layout { charter, .. }, mut conditions, mut floor) = (&self.layout, Vec::new(), floor);
        match self.holding().await {
            Ok(Holding::Nothing) => conditions.push(Condition::written_at(charter, 0)),
            Ok(Holding::PartOfRestore) => {}
            Ok(Holding::Cluster(_)) if !overwrite => return Err(OpenError::Occupied { place: "etcd".into() }),
            Ok(Holding::Cluster(tenant)) => floor = floor.max(tenant.revision),
            Err(error) if !overwrite => return Err(error),
            Err(_) => {}
        }
        // The charter sorts first. It goes on its own, since a transaction may not both write and delete a key.
        let unfinished = Step::put(charter, Charter { format: FORMAT, revision: 0 }.encode_to_vec());
        let rest = Step::delete_all((format!("{charter}\0"), self.layout.everything().1));
        let began = self.apply(conditions, vec![unfinished, rest]).await?;
        let apply = |steps| self.apply(vec![Condition::written_at(charter, began)], steps);

        let (mut batch, mut bytes) = (Vec::new(), 0);
        for item in backup.items() {
            if batch.len() == BATCH_STEPS || (bytes + item.bytes.len() > BATCH_BYTES && !batch.is_empty()) {
                apply(std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
            bytes += item.key.len() + item.bytes.len();
            batch.push(Step::put(&self.layout.object(&item.collection, &item.key), item.bytes.clone()));
        }
        apply(batch).await?;
        apply(self.opening(backup.keys(), backup.revision_after_restore(floor))?).await.map(drop)
    }

    async fn apply(&self, conditions: Vec<Condition>, then: Vec<Step>) -> Result<i64, OpenError> {
        let transaction = Transaction { conditions, then, ..Transaction::default() };
        let outcome = self.members.call_once(&TRANSACT, transaction, TIMEOUT).await?;
        let disturbed = || OpenError::Etcd("a server or another restore has written to the cluster meanwhile".into());
        outcome.succeeded.then_some(outcome.header.revision).ok_or_else(disturbed)
    }
}
