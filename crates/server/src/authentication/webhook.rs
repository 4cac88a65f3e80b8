//! The server that is asked about tokens which nothing else accepts.

use std::{iter, path::Path, time::Duration};

use coracle_api::authentication::TokenReviewStatus;
use serde_json::json;

use super::{Holder, Rejection};
use crate::{
    Caller,
    access::{
        memo::{Kept, Memo},
        reviewer::Reviewer,
    },
    tokens::ISSUER,
};

const TIMEOUT: Duration = Duration::from_secs(30);
const LIFETIME: Duration = Duration::from_mins(2);

pub struct TokenWebhook {
    reviewer: Reviewer,
    answers: Memo<Result<Holder, Rejection>, String>,
}

impl TokenWebhook {
    pub fn at(kubeconfig: &Path) -> Result<Self, String> {
        Ok(Self { reviewer: Reviewer::new(kubeconfig, TIMEOUT)?, answers: Memo::default() })
    }

    pub async fn holder(&self, token: &str, audiences: &[String]) -> Result<Holder, Rejection> {
        let question = Vec::from_iter(iter::once(token.as_bytes()).chain(audiences.iter().map(String::as_bytes)));
        self.answers.recall(&question, self.ask(token, audiences)).await.map_err(|error| error.to_string())?
    }

    async fn ask(&self, token: &str, wanted: &[String]) -> Result<Kept<Result<Holder, Rejection>>, String> {
        let spec = json!({"token": token, "audiences": wanted});
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec});
        let status: TokenReviewStatus =
            self.reviewer.ask(&review).await.inspect_err(|error| tracing::warn!("cannot check a token: {error}"))?;
        let bytes = coracle_api::json::to_vec(&status).len() * 2;

        // A webhook that names no audiences knows nothing of them, and vouches only for use at this server.
        let TokenReviewStatus { authenticated, user, audiences, error } = status;
        let is_meant = |it: &&String| if audiences.is_empty() { *it == ISSUER } else { audiences.contains(it) };
        let audiences = Vec::from_iter(wanted.iter().filter(is_meant).cloned());
        let value = if authenticated && !audiences.is_empty() && !user.username.is_empty() {
            Ok(Holder { caller: Caller::new(user).into(), audiences })
        } else {
            Err(Some(error.replace(token, "TOKEN")).filter(|error| !error.is_empty()))
        };
        Ok(Kept { value, lifetime: LIFETIME, bytes })
    }
}
