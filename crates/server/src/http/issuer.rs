//! What others need to verify the tokens of service accounts without asking this server.

use coracle_api::json;
use serde_json::json;

use super::{
    Gateway,
    response::{self, Response},
};
use crate::tokens::ISSUER;

const KEYS_PATH: &str = "/openid/v1/jwks";

impl Gateway {
    /// `None` for any path but those of the discovery document and the keys.
    pub(super) fn issuer(&self, path: &str) -> Option<Response> {
        let (media_type, document) = match path.trim_end_matches('/') {
            KEYS_PATH => ("application/jwk-set+json", self.pipeline.keys.tokens.jwks()),
            "/.well-known/openid-configuration" => {
                let discovery = json!({
                    "issuer": ISSUER,
                    "jwks_uri": format!("https://{}{KEYS_PATH}", self.pipeline.config.address),
                    "response_types_supported": ["id_token"],
                    "subject_types_supported": ["public"],
                    "id_token_signing_alg_values_supported": ["ES256"],
                });
                (json::MEDIA_TYPE, discovery)
            }
            _ => return None,
        };
        Some(response::whole(media_type, document.to_string()))
    }
}
