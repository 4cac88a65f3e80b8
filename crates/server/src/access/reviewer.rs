//! A server to which TokenReviews or SubjectAccessReviews are sent.

use std::{path::Path, time::Duration};

use coracle_api::{Described, json};
use coracle_pki::Kubeconfig;
use serde_json::Value;

use super::require;
use crate::outbound::{Failure, Outbound, Settings};

pub struct Reviewer {
    client: Outbound,
    url: String,
    timeout: Duration,
}

impl Reviewer {
    pub fn new(kubeconfig: &Path, timeout: Duration) -> Result<Self, String> {
        let config = Kubeconfig::read(kubeconfig).map_err(|cause| cause.to_string())?;
        require(config.server.starts_with("https://"), "its server is not an https:// URL")?;
        let settings = Settings {
            ca_bundle: config.authority_pem.as_bytes(),
            credential: config.credential.as_ref(),
            bearer_token: config.token.as_deref(),
            server_name: None,
        };
        Ok(Self { client: Outbound::new(settings).map_err(|cause| cause.to_string())?, url: config.server, timeout })
    }

    /// Returns the status of the answer. An error never quotes the answer, which may repeat a token.
    pub async fn ask<Status: Described>(&self, review: &Value) -> Result<Status, String> {
        let failed = |cause: &dyn std::fmt::Display| format!("calling {} failed: {cause}", self.url);
        let answer = match self.client.post_json(&self.url, review.to_string().into(), self.timeout).await {
            Err(Failure::Refused(status, _)) => return Err(failed(&status)),
            answer => answer.map_err(|cause| failed(&cause))?,
        };
        let status = json::parse(&answer).and_then(|review| json::from_value(&review["status"]));
        status.map_err(|_| failed(&"its answer is not a review with a status"))
    }
}
