//! Tells the API about a pod: its status, and at last that it can be deleted.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_api::core::Pod;
use coracle_api::meta::{DeleteOptions, Preconditions};
use coracle_api::{ApiError, Kind, Object};
use coracle_client::Backoff;
use coracle_rules::has_ended;
use tokio::task::JoinSet;

use super::{PodContext, unwind};
use crate::static_pods::is_static;

/// How long a status is held back while work that will change it is under way. Most pods start well within this, and
/// so cost one write.
const HOLD: Duration = Duration::from_secs(1);
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(10) };

#[derive(Clone, Copy)]
pub struct Progress {
    /// The API has the current status.
    pub is_reported: bool,
    pub is_busy: bool,
    pub is_released: bool,
}

#[derive(Default)]
pub struct Reporter {
    /// At most one.
    request: JoinSet<Result<Written, ApiError>>,
    unreported_since: Option<SystemTime>,
    failures: u32,
    retry_at: Option<SystemTime>,
    has_deleted: bool,
}

enum Written {
    Status(Object),
    /// Nothing changed, as when a webhook undoes the change. Trying again at once would never end.
    Ignored,
    Deletion,
}

impl Reporter {
    /// Starts the request that is due, or says when one will be. `pod` carries the current status.
    pub fn consider(
        &mut self,
        context: &PodContext,
        pod: Arc<Pod>,
        progress: Progress,
        now: SystemTime,
    ) -> Option<SystemTime> {
        if !self.request.is_empty() {
            return None;
        }
        self.unreported_since = (!progress.is_reported).then(|| self.unreported_since.unwrap_or(now).min(now));
        // The clock may have been set back.
        self.retry_at = self.retry_at.filter(|at| *at <= now + RETRY.longest);
        let is_doomed = pod.metadata.deletion_timestamp.is_some() && has_ended(&pod);
        let deletes = is_doomed && progress.is_released && !self.has_deleted;
        if progress.is_reported && !deletes {
            return None;
        }
        let held_until = self.unreported_since.filter(|_| progress.is_busy).map(|since| since + HOLD);
        if let Some(later) = held_until.max(self.retry_at).filter(|at| *at > now) {
            return Some(later);
        }
        let pods = context.node.client.api::<Pod>(context.namespace());
        let statics = &context.node.static_pods;
        if is_static(&pod) && deletes {
            statics.remove(&pod);
            self.has_deleted = true;
        } else if is_static(&pod) {
            self.request.spawn(std::future::ready(Ok(statics.report(&pod).map_or(Written::Ignored, Written::Status))));
        // A status that is refused again and again must not keep the pod for ever.
        } else if deletes && (progress.is_reported || self.failures > 5) {
            self.request.spawn(async move {
                let preconditions =
                    Some(Box::new(Preconditions { uid: Some(pod.metadata.uid.clone()), ..Default::default() }));
                let options = DeleteOptions { grace_period_seconds: Some(0), preconditions, ..Default::default() };
                pods.delete(&pod.metadata.name, options).await.map(|_| Written::Deletion)
            });
        } else {
            let statuses = context.node.client.collection(Pod::RESOURCE, context.namespace()).subresource("status");
            self.request.spawn(async move {
                let version = pod.metadata.resource_version.clone();
                let written = statuses.update(Box::new(Arc::unwrap_or_clone(pod))).await?;
                let has_changed = written.revision().to_string() != version;
                Ok(if has_changed { Written::Status(written) } else { Written::Ignored })
            });
        }
        None
    }

    /// Whether a new status would have to wait, if work is under way.
    pub fn is_holding_back(&self, now: SystemTime) -> bool {
        !self.request.is_empty() || self.unreported_since.is_some_and(|since| (since..since + HOLD).contains(&now))
    }

    /// Waits for the request in flight, if there is one, and gives the pod as it has written it.
    pub async fn written(&mut self) -> Option<Object> {
        let Some(ended) = self.request.join_next().await else { return std::future::pending().await };
        match unwind(ended) {
            Ok(Written::Status(object)) => {
                (self.failures, self.unreported_since) = (0, None);
                return Some(object);
            }
            Ok(Written::Deletion) => self.has_deleted = true,
            // The newer pod is on its way, or is here already.
            Err(error) if error.is_conflict() && self.failures == 0 => self.failures = 1,
            failed => {
                if let Some(error) = failed.err().filter(|error| !error.is_conflict() && !error.is_not_found()) {
                    tracing::warn!(%error, "cannot report on a pod");
                }
                self.retry_at = Some(SystemTime::now() + RETRY.delay(self.failures));
                self.failures = self.failures.saturating_add(1);
            }
        }
        None
    }

    pub fn pod_changed(&mut self) {
        self.retry_at = None;
    }
}
