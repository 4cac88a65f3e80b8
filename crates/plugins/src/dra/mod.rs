//! Dynamic resource allocation: a claim is prepared for the first pod that uses it, and unprepared after the last.

mod drivers;
pub mod protocol;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

pub use self::drivers::Drivers;
use self::protocol::{Claim, Device};
use crate::state_file::StateFile;

pub struct ClaimPreparer {
    pub drivers: Arc<Drivers>,
    /// By the claim's uid. The claim may be gone from the API by the time that it is unprepared.
    records: StateFile<BTreeMap<String, Record>>,
    turns: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    claim: Claim,
    pods: BTreeSet<String>,
    /// Each driver that has been asked, with what it has answered.
    devices: BTreeMap<String, Vec<Device>>,
    /// Drivers are asked again after a restart of the node, which may have been a reboot.
    #[serde(skip)]
    is_prepared: bool,
}

impl ClaimPreparer {
    pub fn open(kubelet_folder: &Path) -> io::Result<Self> {
        let records = StateFile::open(kubelet_folder.join("coracle-claims.json"))?;
        Ok(Self { drivers: Arc::default(), records, turns: Mutex::default() })
    }

    /// Has each of `drivers` prepare the claim for the pod with this uid, unless they have.
    pub async fn prepare(&self, pod: &str, claim: &Claim, drivers: BTreeSet<&str>) -> Result<(), String> {
        let _turn = self.turn(&claim.uid).await;
        let known = self.records.lock().get(&claim.uid).cloned();
        let mut record = known.unwrap_or_else(|| Record { claim: claim.clone(), ..Default::default() });
        let is_new_user = record.pods.insert(pod.into());
        if record.is_prepared {
            return if is_new_user { self.store(record).await } else { Ok(()) };
        }
        // Nothing is recorded while a driver is missing, or the pod could not be deleted until it comes.
        let endpoints: Vec<_> = drivers.iter().map(|driver| self.drivers.get(driver)).collect::<Result<_, _>>()?;
        for driver in &drivers {
            record.devices.entry((*driver).into()).or_default();
        }
        // Before the calls, since one that fails or is cut short may have done part of its work.
        self.store(record.clone()).await?;
        for (driver, endpoint) in drivers.into_iter().zip(endpoints) {
            record.devices.insert(driver.into(), endpoint.prepare(claim).await?);
        }
        self.store(Record { is_prepared: true, ..record }).await
    }

    /// For a pod whose containers have all ended.
    pub async fn release(&self, pod: &str) -> Result<(), String> {
        let used = |(uid, record): (&String, &Record)| record.pods.contains(pod).then(|| uid.clone());
        let uids: Vec<_> = self.records.lock().iter().filter_map(used).collect();
        for uid in uids {
            let _turn = self.turn(&uid).await;
            let Some(mut record) = self.records.lock().get(&uid).cloned() else { continue };
            if record.pods.iter().any(|user| user != pod) {
                record.pods.remove(pod);
                self.store(record).await?;
                continue;
            }
            self.records.lock().insert(uid.clone(), Record { is_prepared: false, ..record.clone() });
            for driver in record.devices.keys() {
                self.drivers.get(driver)?.unprepare(&record.claim).await?;
            }
            self.records.lock().remove(&uid);
            self.records.save().await?;
        }
        Ok(())
    }

    /// The devices of the pod's claim of this name, each with its driver. An empty `request` takes all.
    pub fn devices(&self, pod: &str, claim: &str, request: &str) -> Vec<(String, Device)> {
        // A request with alternatives is answered under `request/alternative`.
        let is_wanted =
            |name: &String| name == request || name.split_once('/').is_some_and(|(main, _)| main == request);
        let answers = |it: &&Device| request.is_empty() || it.requests.is_empty() || it.requests.iter().any(is_wanted);
        let (records, mut found) = (self.records.lock(), Vec::new());
        let own = records.values().filter(|record| record.claim.name == claim && record.pods.contains(pod));
        for (driver, devices) in own.flat_map(|record| &record.devices) {
            found.extend(devices.iter().filter(answers).map(|device| (driver.clone(), device.clone())));
        }
        found
    }

    /// The uids of the pods that use claims.
    pub fn pods(&self) -> Vec<String> {
        self.records.lock().values().flat_map(|record| record.pods.clone()).collect()
    }

    async fn store(&self, record: Record) -> Result<(), String> {
        self.records.lock().insert(record.claim.uid.clone(), record);
        self.records.save().await
    }

    /// The calls about one claim never overlap, and a slow one holds up no other claim.
    async fn turn(&self, uid: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.turns.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(uid).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(uid.into(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }
}
