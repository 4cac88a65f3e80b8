//! Carries out the steps that stage and publish a volume, and those that undo them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::{Secret, SecretReference};
use coracle_api::storage::{CSIDriver, CSIDriverSpec};
use coracle_rules::storage::attachment_name;
use serde_json::json;
use tokio::time::Instant;

use super::records::Records;
use super::spec::Spec;
use super::state::{Progress, Timer, VolumeId};
use super::{Failure, Manager, paths};
use crate::layout::make_private_folders;
use crate::own::{LOCAL, NFS};
use crate::{Abilities, Driver, DriverError, DriverResult, Place, Properties, Request, TokenSpec, Volumes};
use crate::{blocking, mounting, ownership};

const REPUBLISH_PERIOD: Duration = Duration::from_secs(60);

/// What the calls for one use of a volume have in common.
struct Round<'a> {
    spec: &'a Spec,
    driver: Arc<dyn Driver>,
    abilities: Abilities,
    policy: CSIDriverSpec,
    request: Request,
}

impl Manager {
    pub(super) async fn set_up(self: &Arc<Self>, spec: &Spec) -> Result<(), Failure> {
        let round = self.begin(spec).await?;
        if self.change_use(&spec.id, &spec.target, |it| it.is_cut_off) {
            self.tear_down(&spec.id, &spec.target).await?;
        }
        let is_staged = self.change(&spec.id, |volume| volume.staged == Progress::Done);
        if round.abilities.stages && !spec.is_inline && !is_staged {
            self.stage(&round).await.map_err(|failure| Failure { operation: "MountDevice", ..failure })?;
        }
        self.publish(&round).await?;
        if round.abilities.expands {
            self.follow_claim(spec).await;
        }
        Ok(())
    }

    /// The volume stays as it is if this fails.
    pub(super) async fn republish(&self, spec: &Spec) -> Result<(), Failure> {
        self.change_use(&spec.id, &spec.target, |it| it.republish_at = Some(Instant::now() + REPUBLISH_PERIOD));
        self.publish(&self.begin(spec).await?).await
    }

    async fn begin<'a>(&self, spec: &'a Spec) -> Result<Round<'a>, Failure> {
        let policy = self.policy(spec).await?;
        let mut request = spec.request.clone();
        if !spec.is_inline && policy.attach_required != Some(false) {
            request.attachment = self.attachment(&spec.id).await?;
        }
        let driver = self.driver(&spec.id.driver).await?;
        let abilities = driver.abilities().await?;
        request.group = group(spec).filter(|_| abilities.applies_group);
        Ok(Round { spec, driver, abilities, policy, request })
    }

    /// How the driver wants to be called.
    async fn policy(&self, spec: &Spec) -> Result<CSIDriverSpec, String> {
        let name = spec.id.driver.as_str();
        let policy = if self.own.get(name).is_some() {
            let fs_group_policy = Some(if name == NFS { "None" } else { "File" }.into());
            CSIDriverSpec { attach_required: Some(false), fs_group_policy, ..Default::default() }
        } else {
            let found = self.client.api::<CSIDriver>("").get_opt(name).await;
            found.map_err(|error| format!("cannot read CSIDriver {name}: {error}"))?.unwrap_or_default().spec
        };
        let (modes, mode) = (&policy.volume_lifecycle_modes, lifecycle(spec));
        if !modes.iter().any(|it| it == mode) && (spec.is_inline || !modes.is_empty()) {
            return Err(format!("volume mode {mode:?} not supported by driver {name}: no CSIDriver lists it"));
        }
        Ok(policy)
    }

    async fn stage(&self, Round { spec, driver, request, .. }: &Round<'_>) -> Result<(), Failure> {
        let id = &spec.id;
        let request = Request { secrets: self.secrets(&spec.secrets.stage).await?, ..request.clone() };
        let (before, at) = self.change(id, |volume| {
            if volume.staged == Progress::Absent {
                volume.staging.clone_from(&spec.staging);
            }
            (std::mem::replace(&mut volume.staged, Progress::Uncertain), volume.place(PathBuf::new()))
        });
        self.save(id).await?;
        let (path, description) = (at.staging.clone(), json!({"driverName": id.driver, "volumeHandle": id.handle}));
        blocking(move || paths::prepare(&path, &description.to_string()).and_then(|()| make_private_folders(&path)))
            .await?;
        let result = driver.stage(&at, &request).await;
        if result.is_ok() {
            self.change(id, |volume| (volume.staged, volume.growth.blocked) = (Progress::Done, None));
        } else if before == Progress::Absent && self.left_nothing(id, &result, &at.staging).await {
            self.change(id, |volume| (volume.staged, volume.staging) = Default::default());
            self.save(id).await?;
        }
        Ok(result?)
    }

    async fn publish(&self, round: &Round<'_>) -> Result<(), Failure> {
        let (spec, id, target) = (round.spec, &round.spec.id, &round.spec.target);
        let mut request = Request { secrets: self.secrets(&spec.secrets.publish).await?, ..round.request.clone() };
        request.attributes.extend(self.pod_attributes(spec, &round.policy).await?);
        let before = self.change_use(id, target, |it| it.published);
        if before == Progress::Absent {
            self.change_use(id, target, |it| it.published = Progress::Uncertain);
            self.save(id).await?;
        }
        let (pod, path) = (Volumes::at(&self.root).of(&spec.pod.metadata.uid)?, target.clone());
        let description = self.describe(spec);
        let prepare = move || pod.claim().and_then(|()| paths::prepare(&path, &description)).map(|()| path);
        let was_mounted = blocking(move || prepare().map(|path| mounting::is_mount_point(&path))).await?;
        let result = round.driver.publish(&self.change(id, |volume| volume.place(target.clone())), &request).await;
        if before == Progress::Absent && self.left_nothing(id, &result, target).await {
            self.change_use(id, target, |it| it.published = Progress::Absent);
            self.save(id).await?;
        }
        result?;
        // After a restart of the node alone, the pod's containers have been choosing modes for themselves.
        let is_adopted = before == Progress::Uncertain && was_mounted;
        if !(is_adopted && self.change_use(id, target, |it| it.has_group)) {
            self.apply_group(round).await?;
        }
        let republish_at = (round.policy.requires_republish == Some(true)).then(|| Instant::now() + REPUBLISH_PERIOD);
        self.change_use(id, target, |it| (it.published, it.republish_at) = (Progress::Done, republish_at));
        Ok(())
    }

    /// Whether a call is known to have been refused, so that there is nothing to undo. If so `path` is removed.
    ///
    /// CSI drivers may fail to undo what they never did, which would keep a pod for ever.
    async fn left_nothing(&self, id: &VolumeId, result: &DriverResult<()>, path: &Path) -> bool {
        let is_refused = result.as_ref().is_err_and(|error| !matches!(error, DriverError::Unfinished(_)));
        is_refused && self.own.get(&id.driver).is_none() && clear(path).await.is_ok()
    }

    async fn apply_group(&self, Round { spec, abilities, policy, request, .. }: &Round<'_>) -> Result<(), Failure> {
        let is_wanted = match policy.fs_group_policy.as_deref() {
            _ if abilities.applies_group || request.is_block || request.read_only => false,
            Some("None") => false,
            Some("File") => true,
            _ => spec.is_exclusive && !request.fs_type.is_empty(),
        };
        let Some(group) = group(spec).filter(|_| is_wanted) else { return Ok(()) };
        let is_held = self.change(&spec.id, |volume| volume.uses.values().any(|it| it.published == Progress::Done));
        if is_held && spec.id.driver == LOCAL {
            let message = format!("Another pod has volume {}, so fsGroup {group} is not applied to it", spec.name);
            self.warn(spec, "AlreadyMountedVolume", message);
            return Ok(());
        }
        let change_policy = spec.pod.spec.security_context.as_ref().and_then(|it| it.fs_group_change_policy.as_deref());
        let (target, trusts_root) = (spec.target.clone(), change_policy == Some("OnRootMismatch"));
        blocking(move || ownership::hand_over(&target, group, trusts_root)).await?;
        if !self.change_use(&spec.id, &spec.target, |it| std::mem::replace(&mut it.has_group, true)) {
            self.save(&spec.id).await?;
        }
        Ok(())
    }

    fn describe(&self, spec: &Spec) -> String {
        let VolumeId { driver, handle } = &spec.id;
        let description = json!({
            "specVolID": spec.name, "driverName": driver, "volumeHandle": handle, "nodeName": self.node_name,
            "attachmentID": attachment_name(driver, handle, &self.node_name), "volumeLifecycleMode": lifecycle(spec),
        });
        description.to_string()
    }

    async fn pod_attributes(&self, spec: &Spec, policy: &CSIDriverSpec) -> Result<Properties, String> {
        let (pod, mut attributes) = (&spec.pod, Vec::new());
        if policy.pod_info_on_mount == Some(true) {
            attributes.extend([
                ("pod.name", pod.metadata.name.clone()),
                ("pod.namespace", pod.metadata.namespace.clone()),
                ("pod.uid", pod.metadata.uid.clone()),
                ("serviceAccount.name", pod.spec.service_account_name.clone()),
                ("ephemeral", spec.is_inline.to_string()),
            ]);
        }
        if !policy.token_requests.is_empty() {
            let mut tokens = self.change_use(&spec.id, &spec.target, |it| std::mem::take(&mut it.tokens));
            let mut granted = serde_json::Map::new();
            for wanted in &policy.token_requests {
                let wanted =
                    TokenSpec { audience: wanted.audience.clone(), expiration_seconds: wanted.expiration_seconds };
                let token = tokens.granted(&self.client, pod, &wanted).await;
                let token = token.map_err(|error| format!("failed to fetch token: {error}"))?;
                granted.insert(wanted.audience, coracle_api::json::to_value(token).unwrap_or_default());
            }
            self.change_use(&spec.id, &spec.target, |it| it.tokens = tokens);
            attributes.push(("serviceAccount.tokens", json!(granted).to_string()));
        }
        Ok(attributes.into_iter().map(|(key, value)| (format!("csi.storage.k8s.io/{key}"), value)).collect())
    }

    pub(super) async fn secrets(&self, reference: &Option<Box<SecretReference>>) -> Result<Properties, String> {
        let Some(SecretReference { name, namespace }) = reference.as_deref() else { return Ok(Properties::new()) };
        let secret = self.client.api::<Secret>(namespace).get(name).await;
        let secret = secret.map_err(|error| format!("cannot read secret {namespace}/{name}: {error}"))?;
        let text = |(key, bytes): (String, Vec<u8>)| match String::from_utf8(bytes) {
            Ok(text) => Ok((key, text)),
            Err(_) => Err(format!("{key:?} in secret {namespace}/{name} is not UTF-8, which CSI requires")),
        };
        secret.data.into_iter().map(text).collect()
    }

    pub(super) async fn tear_down(&self, id: &VolumeId, target: &Path) -> Result<(), Failure> {
        if self.change_use(id, target, |it| it.published) == Progress::Absent {
            return Ok(());
        }
        self.change_use(id, target, |it| it.published = Progress::Uncertain);
        let at = self.change(id, |volume| volume.place(target.into()));
        self.driver(&id.driver).await?.unpublish(&at).await?;
        clear(target).await?;
        self.change_use(id, target, |it| (it.published, it.is_cut_off) = (Progress::Absent, false));
        // A record that is behind only causes calls to be repeated, and a full disk must not keep a pod.
        self.save_or_warn(id).await;
        Ok(())
    }

    pub(super) async fn unstage(&self, id: &VolumeId) -> Result<(), Failure> {
        let at: Place = self.change(id, |volume| {
            volume.staged = Progress::Uncertain;
            volume.place(PathBuf::new())
        });
        self.driver(&id.driver).await?.unstage(&at).await?;
        clear(&at.staging).await?;
        self.change(id, |volume| {
            (volume.staged, volume.staging, volume.unstaging) = (Progress::Absent, PathBuf::new(), Timer::default());
        });
        self.save_or_warn(id).await;
        Ok(())
    }

    async fn save(&self, id: &VolumeId) -> crate::Result<()> {
        let (records, content, id) = (self.records.clone(), self.change(id, |it| Records::content(it)), id.clone());
        blocking(move || records.save(&id, content)).await
    }

    async fn save_or_warn(&self, id: &VolumeId) {
        if let Err(error) = self.save(id).await {
            tracing::warn!(%error, volume = id.handle, "cannot record the state of a volume");
        }
    }
}

async fn clear(path: &Path) -> crate::Result<()> {
    let path = path.to_owned();
    blocking(move || paths::clear(&path)).await
}

fn group(spec: &Spec) -> Option<u32> {
    u32::try_from(spec.pod.spec.security_context.as_ref()?.fs_group?).ok()
}

fn lifecycle(spec: &Spec) -> &'static str {
    if spec.is_inline { "Ephemeral" } else { "Persistent" }
}
