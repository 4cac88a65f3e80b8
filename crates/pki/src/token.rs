//! JSON Web Tokens signed with ES256.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use rcgen::PublicKeyData;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, UnparsedPublicKey,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Error;

const ALGORITHM: &str = "ES256";

/// Why a token could not be made or was refused.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("the token is not a JSON Web Token")]
    Malformed,
    #[error("the token was not signed by this cluster")]
    Signature,
    #[error("the token's claims are invalid: {0}")]
    Claims(#[from] serde_json::Error),
    #[error("the system gave no random numbers to sign a token with")]
    Random,
}

/// The key that signs service account tokens.
#[derive(Clone)]
pub struct TokenKey {
    key: Arc<EcdsaKeyPair>,
    id: String,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
}

impl TokenKey {
    pub(crate) fn new(key: &rcgen::KeyPair) -> Result<Self, Error> {
        let id = BASE64.encode(digest(&SHA256, &key.subject_public_key_info()));
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.serialized_der(), &SystemRandom::new())
            .map(|key| Self { key: key.into(), id })
            .map_err(|_| Error::unusable("token key", "it is not a P-256 key"))
    }

    /// Makes a token with these claims.
    pub fn sign(&self, claims: &impl Serialize) -> Result<String, TokenError> {
        self.sign_payload(&serde_json::to_vec(claims)?)
    }

    /// Returns the claims of a token that this key signed. Expiry, issuer and audience are the caller's to check.
    pub fn verify<Claims: DeserializeOwned>(&self, token: &str) -> Result<Claims, TokenError> {
        Ok(serde_json::from_slice(&self.verified_payload(token)?)?)
    }

    /// The public key as a JSON Web Key Set.
    pub fn jwks(&self) -> serde_json::Value {
        // An uncompressed point: a tag byte, then both coordinates.
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
        let (x, y) = (BASE64.encode(x), BASE64.encode(y));
        json!({"keys": [{"use": "sig", "kty": "EC", "kid": self.id, "crv": "P-256", "alg": ALGORITHM, "x": x, "y": y}]})
    }

    fn sign_payload(&self, payload: &[u8]) -> Result<String, TokenError> {
        let header = json!({"alg": ALGORITHM, "kid": self.id}).to_string();
        let message = format!("{}.{}", BASE64.encode(header), BASE64.encode(payload));
        let signature = self.key.sign(&SystemRandom::new(), message.as_bytes()).map_err(|_| TokenError::Random)?;
        Ok(format!("{message}.{}", BASE64.encode(signature)))
    }

    fn verified_payload(&self, token: &str) -> Result<Vec<u8>, TokenError> {
        let decode = |part| BASE64.decode(part).map_err(|_| TokenError::Malformed);
        let (message, signature) = token.rsplit_once('.').ok_or(TokenError::Malformed)?;
        let (header, payload) = message.split_once('.').ok_or(TokenError::Malformed)?;
        let header: Header = serde_json::from_slice(&decode(header)?).map_err(|_| TokenError::Malformed)?;
        if header.alg != ALGORITHM || header.kid.is_some_and(|id| id != self.id) {
            return Err(TokenError::Signature);
        }
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, self.key.public_key())
            .verify(message.as_bytes(), &decode(signature)?)
            .map_err(|_| TokenError::Signature)?;
        decode(payload)
    }
}

/// The token in the value of an `Authorization` header, if it is of the bearer scheme.
pub fn bearer_token(header: &[u8]) -> Option<&str> {
    let mut words = str::from_utf8(header).ok()?.split_ascii_whitespace();
    words.next().filter(|scheme| scheme.eq_ignore_ascii_case("bearer")).and(words.next())
}

impl fmt::Debug for TokenKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenKey").field("id", &self.id).finish_non_exhaustive()
    }
}

/// A JSON web signature of `text` by a bootstrap token, with the payload left out.
pub fn detached_signature(token_id: &str, token_secret: &str, text: &str) -> String {
    let header = BASE64.encode(serde_json::json!({"alg": "HS256", "kid": token_id}).to_string());
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, token_secret.as_bytes());
    let tag = ring::hmac::sign(&key, format!("{header}.{}", BASE64.encode(text)).as_bytes());
    format!("{header}..{}", BASE64.encode(tag))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::Keys;

    #[test]
    fn a_token_gives_back_its_claims() {
        let key = Keys::generate().unwrap().tokens;
        let claims = json!({"sub": "system:serviceaccount:default:web", "exp": i64::MAX});
        assert_eq!(key.verify::<Value>(&key.sign(&claims).unwrap()).unwrap(), claims);
    }

    #[test]
    fn a_token_that_was_changed_or_is_foreign_is_refused() {
        let key = Keys::generate().unwrap().tokens;
        let token = key.sign(&json!({"sub": "ann"})).unwrap();
        let [header, payload, signature] = token.split('.').collect::<Vec<_>>().try_into().unwrap();
        for token in [
            format!("{header}.{}.{signature}", BASE64.encode(r#"{"sub":"root"}"#)),
            format!("{}.{payload}.", BASE64.encode(r#"{"alg":"none"}"#)),
            format!("{header}.{payload}."),
            Keys::generate().unwrap().tokens.sign(&json!({"sub": "ann"})).unwrap(),
        ] {
            assert!(matches!(key.verify::<Value>(&token), Err(TokenError::Signature)), "{token}");
        }
        for token in ["", "..", "abcdef.0123456789abcdef", "é.é.é"] {
            assert!(matches!(key.verify::<Value>(token), Err(TokenError::Malformed)), "{token}");
        }
    }

    #[test]
    fn the_published_key_verifies_tokens() {
        let key = Keys::generate().unwrap().tokens;
        let (token, jwks) = (key.sign(&json!({})).unwrap(), key.jwks());
        let coordinate = |name: &str| BASE64.decode(jwks["keys"][0][name].as_str().unwrap()).unwrap();
        let point = [vec![4], coordinate("x"), coordinate("y")].concat();
        let (message, signature) = token.rsplit_once('.').unwrap();
        let published = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point);
        assert!(published.verify(message.as_bytes(), &BASE64.decode(signature).unwrap()).is_ok());
    }
}
