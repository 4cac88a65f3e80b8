//! The node's half of expanding a volume, and what the claim's status says of it.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::{PersistentVolumeClaim, PersistentVolumeClaimCondition};
use coracle_api::{Kind, Quantity, Time};
use coracle_client::{Selection, reference_to};
use coracle_rules::storage::{self, STORAGE};

use super::spec::{Binding, Spec};
use super::state::Timer;
use super::{Failure, Manager};
use crate::{DriverError, Request};

const PENDING: &str = "NodeResizePending";
const IN_PROGRESS: &str = "NodeResizeInProgress";
const INFEASIBLE: &str = "NodeResizeInfeasible";
const ERROR: &str = "NodeResizeError";
const FILE_SYSTEM_PENDING: &str = "FileSystemResizePending";
const CONDITIONS: [&str; 4] = ["Resizing", FILE_SYSTEM_PENDING, "ControllerResizeError", ERROR];
const NOT_REQUIRED: &str = "volume.kubernetes.io/node-expansion-not-required";

/// How often a claim is read where the server does not let a node watch it, as upstream's does not.
const UNWATCHED_PERIOD: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq, Eq)]
enum Need {
    None,
    /// The claim waits for a node to grow the volume to this size.
    Awaited(Quantity),
    /// Another node has done that, and this one has the volume too.
    CatchUp(Quantity),
}

fn need(Binding { claim, volume }: &Binding, reached: Quantity) -> Need {
    let (status, capacity) = (&claim.status, storage::capacity(volume));
    let shown = status.capacity.get(STORAGE).copied().unwrap_or_default();
    let is_shared = claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteMany");
    match status.allocated_resource_statuses.get(STORAGE).map(String::as_str) {
        Some(PENDING | IN_PROGRESS) => {
            Need::Awaited(status.allocated_resources.get(STORAGE).map_or(capacity, |it| *it))
        }
        // Older resizers set only the condition.
        None if shown < capacity && status.conditions.iter().any(|it| it.r#type == FILE_SYSTEM_PENDING) => {
            Need::Awaited(capacity)
        }
        None if shown > reached && is_shared && !claim.metadata.annotations.contains_key(NOT_REQUIRED) => {
            Need::CatchUp(shown)
        }
        _ => Need::None,
    }
}

/// Writes how the attempt to reach `size` ended.
fn conclude(claim: &mut PersistentVolumeClaim, size: Quantity, result: &Result<(), DriverError>, now: Time) {
    // A user who asks for another size after a failure gives this one up, so that the controller can start again.
    let is_given_up = storage::request(claim) != size;
    let status = &mut claim.status;
    let Err(error) = result else {
        status.capacity.insert(STORAGE.into(), size);
        if status.allocated_resources.get(STORAGE).is_none_or(|allocated| *allocated <= size) {
            status.allocated_resource_statuses.remove(STORAGE);
            status.conditions.retain(|it| !CONDITIONS.contains(&it.r#type.as_str()));
        }
        return;
    };
    if let Some(stage) = status.allocated_resource_statuses.get_mut(STORAGE).filter(|it| *it == IN_PROGRESS) {
        match error {
            DriverError::InUse(_) => *stage = PENDING.into(),
            DriverError::Infeasible(_) => *stage = INFEASIBLE.into(),
            DriverError::Failed(_) if is_given_up => *stage = INFEASIBLE.into(),
            DriverError::Failed(_) | DriverError::Unfinished(_) => {}
        }
    }
    if matches!(error, DriverError::Failed(_) | DriverError::Infeasible(_)) {
        let message = format!("failed to expand pvc with {error}");
        match status.conditions.iter_mut().find(|it| it.r#type == ERROR) {
            Some(condition) => condition.message = message,
            None => status.conditions.push(PersistentVolumeClaimCondition {
                r#type: ERROR.into(),
                status: "True".into(),
                last_transition_time: Some(now),
                message,
                ..Default::default()
            }),
        }
    }
}

impl Manager {
    /// Finishes an expansion that waits for this mount, and watches for later ones. A failure does not hold up the pod.
    pub(super) async fn follow_claim(self: &Arc<Self>, spec: &Spec) {
        let Some(name) = &spec.claim else { return };
        if self.change(&spec.id, |volume| volume.growth.claim.is_none()) {
            let informers = self.informers.in_namespace(&spec.pod.metadata.namespace);
            let claim = informers.cache_objects(PersistentVolumeClaim::RESOURCE, Selection::named(name), |_| Some(()));
            let (manager, id) = (Arc::downgrade(self), spec.id.clone());
            claim.on_change(move |_, _| {
                if let Some(manager) = manager.upgrade() {
                    manager.change(&id, |volume| volume.growth.timer.wake());
                    manager.queue.add(id.clone());
                }
            });
            self.change(&spec.id, |volume| (volume.growth.claim, volume.growth.reached) = (Some(claim), spec.capacity));
        }
        self.expand(spec).await;
    }

    pub(super) async fn expand(&self, spec: &Spec) {
        let mut before = self.change(&spec.id, |volume| {
            let is_watched = volume.growth.claim.as_ref().is_some_and(|claim| claim.is_synced());
            let next = if is_watched { Timer::default() } else { Timer::after(UNWATCHED_PERIOD) };
            std::mem::replace(&mut volume.growth.timer, next)
        });
        if let Err(failure) = self.try_expand(spec).await {
            self.warn(spec, "VolumeResizeFailed", failure.about(&spec.name, "NodeExpandVolume"));
            before.back_off();
            self.change(&spec.id, |volume| volume.growth.timer = before);
        }
    }

    async fn try_expand(&self, spec: &Spec) -> Result<(), Failure> {
        let (Some(name), namespace) = (&spec.claim, &spec.pod.metadata.namespace) else { return Ok(()) };
        let binding = Binding::fetch(&self.client, namespace, name).await?;
        let (reached, blocked) = self.change(&spec.id, |volume| (volume.growth.reached, volume.growth.blocked));
        let need = need(&binding, reached);
        let (Need::Awaited(size) | Need::CatchUp(size)) = need else { return Ok(()) };
        if blocked == Some(size) {
            return Ok(());
        }
        let tell = |is_good, reason, message: String| {
            for subject in [reference_to(&*spec.pod), reference_to(&binding.claim)] {
                let record = if is_good { coracle_client::Recorder::normal } else { coracle_client::Recorder::warning };
                record(&self.recorder, subject, reason, message.clone());
            }
        };
        if spec.request.read_only {
            tell(false, "FileSystemResizeFailed", format!("Volume {} cannot grow while it is read-only", spec.name));
            return Ok(());
        }
        let driver = self.driver(&spec.id.driver).await?;
        driver.abilities().await?;
        let secrets = self.secrets(&spec.secrets.expand).await?;
        let (claims, is_awaited) = (self.client.api::<PersistentVolumeClaim>(namespace), need == Need::Awaited(size));
        let unwritten = |error| format!("cannot update the status of PVC {namespace}/{name}: {error}");
        let begin = |claim: &mut PersistentVolumeClaim| {
            let stage = claim.status.allocated_resource_statuses.get_mut(STORAGE);
            stage.filter(|it| *it == PENDING).into_iter().for_each(|it| *it = IN_PROGRESS.into());
        };
        if is_awaited {
            claims.modify_status(name, begin).await.map_err(unwritten)?;
        }
        let at = self.change(&spec.id, |volume| volume.place(spec.target.clone()));
        let result = driver.expand(&at, &Request { bytes: size.value(), secrets, ..spec.request.clone() }).await;
        if is_awaited {
            claims.modify_status(name, |claim| conclude(claim, size, &result, Time::now())).await.map_err(unwritten)?;
        }
        match result {
            Ok(()) => {
                self.change(&spec.id, |volume| volume.growth.reached = size);
                let message = format!("MountVolume.NodeExpandVolume succeeded for volume {:?}", spec.name);
                tell(true, "FileSystemResizeSuccessful", format!("{message} {}", self.node_name));
            }
            Err(DriverError::InUse(cause)) => {
                self.change(&spec.id, |volume| volume.growth.blocked = Some(size));
                let message = format!("Volume {} will grow when it is next mounted: {cause}", spec.name);
                tell(false, "FileSystemResizeRequired", message);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::spec::tests::parse;
    use super::*;

    fn size(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    fn claim(mode: &str, status: &str) -> PersistentVolumeClaim {
        parse(&format!(
            "spec: {{accessModes: [{mode}], resources: {{requests: {{storage: 2Gi}}}}}}, status: {{{status}}}"
        ))
    }

    #[test]
    fn the_node_grows_a_volume_only_once_the_controller_has_handed_over() {
        let at =
            |stage| format!("allocatedResources: {{storage: 2Gi}}, allocatedResourceStatuses: {{storage: {stage}}}");
        let legacy = "capacity: {storage: 1Gi}, conditions: [{type: FileSystemResizePending}]";
        for (mode, status, expected) in [
            ("ReadWriteOnce", at(PENDING), Need::Awaited(size("2Gi"))),
            ("ReadWriteOnce", at(IN_PROGRESS), Need::Awaited(size("2Gi"))),
            ("ReadWriteOnce", at(INFEASIBLE), Need::None),
            ("ReadWriteOnce", at("ControllerResizeInProgress"), Need::None),
            ("ReadWriteOnce", legacy.into(), Need::Awaited(size("3Gi"))),
            ("ReadWriteOnce", "capacity: {storage: 2Gi}".into(), Need::None),
            ("ReadWriteMany", "capacity: {storage: 2Gi}".into(), Need::CatchUp(size("2Gi"))),
        ] {
            let binding = Binding { claim: claim(mode, &status), volume: parse("spec: {capacity: {storage: 3Gi}}") };
            assert_eq!(need(&binding, size("1Gi")), expected, "{mode} {status}");
        }
    }

    #[test]
    fn the_status_tells_whether_asking_for_less_is_the_way_out() {
        for (attempted, result, stage, has_error) in [
            ("2Gi", Ok(()), None, false),
            ("2Gi", Err(DriverError::Unfinished(String::new())), Some(IN_PROGRESS), false),
            ("2Gi", Err(DriverError::InUse(String::new())), Some(PENDING), false),
            ("2Gi", Err(DriverError::failed("")), Some(IN_PROGRESS), true),
            ("9Gi", Err(DriverError::failed("")), Some(INFEASIBLE), true),
            ("2Gi", Err(DriverError::Infeasible(String::new())), Some(INFEASIBLE), true),
        ] {
            let mut claim = claim("ReadWriteOnce", "allocatedResourceStatuses: {storage: NodeResizeInProgress}");
            conclude(&mut claim, size(attempted), &result, Time::from_seconds(1));
            let status = claim.status;
            assert_eq!(status.allocated_resource_statuses.get(STORAGE).map(String::as_str), stage, "{result:?}");
            assert_eq!((!status.conditions.is_empty(), !status.capacity.is_empty()), (has_error, result.is_ok()));
        }
    }
}
