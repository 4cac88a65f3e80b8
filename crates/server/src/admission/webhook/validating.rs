//! Validating webhooks, which are all asked at once.

use coracle_api::ApiError;
use futures_util::future::join_all;

use super::{Configurations, hooks, review::Phase};
use crate::admission::Attempt;

impl Attempt<'_> {
    pub(in crate::admission) async fn ask_validating_webhooks(&self) -> Result<(), ApiError> {
        let configurations = self.call.pipeline.validating_webhooks();
        if configurations.is_empty() { Ok(()) } else { Box::pin(self.ask_all(&configurations)).await }
    }

    async fn ask_all(&self, configurations: &Configurations) -> Result<(), ApiError> {
        let mut concerned = Vec::new();
        for hook in hooks(configurations) {
            concerned.extend(hook.concern(self).await?.map(|(_, view)| (hook, view)));
        }
        let mut verdicts = Vec::new();
        for (index, (hook, view)) in concerned.iter().enumerate() {
            verdicts.push(async move {
                match hook.ask(Phase::Validating, view).await {
                    Ok(response) => hook.heed(&self.call, response).map(drop),
                    Err(cause) => hook.fail(
                        &self.call,
                        &cause,
                        &format!("validating.webhook.admission.k8s.io/round_0_index_{index}"),
                    ),
                }
            });
        }
        self.call.unless_abandoned(join_all(verdicts)).await?.into_iter().collect()
    }
}
