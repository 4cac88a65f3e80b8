//! Bootstrap tokens, as an administrator and a joining machine see them.

use std::fmt;
use std::str::FromStr;

use coracle_api::core::Secret;
use coracle_api::meta::DeleteOptions;
use coracle_api::{ApiError, Time};
use coracle_client::{Client, Selection};
use coracle_rules::bootstrap_token::{self, ID_LENGTH, NAMESPACE, SECRET_LENGTH, Token};
use rand::seq::IndexedRandom;

/// The group whose requests for a new node's certificate are approved.
const GROUP: &str = "system:bootstrappers:coracle";
const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
const PIN_LENGTH: usize = 64;

/// Written `ID.SECRET:PIN`. What stands before the colon is a bootstrap token as any Kubernetes program takes it.
#[derive(Clone, PartialEq, Eq)]
pub struct JoinToken {
    pub bearer: String,
    /// The fingerprint of the authority's key.
    pub pin: String,
}

impl FromStr for JoinToken {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (bearer, pin) =
            text.trim().split_once(':').ok_or("it lacks the part from the colon on, which pins the cluster")?;
        let pin = pin.trim_start_matches("sha256:").to_ascii_lowercase();
        let is_pin = pin.len() == PIN_LENGTH && pin.bytes().all(|digit| digit.is_ascii_hexdigit());
        let is_whole = is_pin && bootstrap_token::split(bearer).is_some();
        is_whole
            .then(|| Self { bearer: bearer.into(), pin })
            .ok_or("it is not whole, as `coracle token create` prints it")
    }
}

impl fmt::Display for JoinToken {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.bearer, self.pin)
    }
}

impl fmt::Debug for JoinToken {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("JoinToken").field("pin", &self.pin).finish_non_exhaustive()
    }
}

pub async fn create(
    client: &Client,
    pin: String,
    expiry: Option<Time>,
    description: &str,
) -> Result<JoinToken, ApiError> {
    let word =
        |length| (0..length).filter_map(|_| LETTERS.choose(&mut rand::rng())).map(|&it| char::from(it)).collect();
    let token = Token {
        id: word(ID_LENGTH),
        secret: word(SECRET_LENGTH),
        description: description.into(),
        expiry,
        authenticates: true,
        signs: true,
        extra_groups: GROUP.into(),
    };
    client.api(NAMESPACE).create(&token.to_secret()).await?;
    Ok(JoinToken { bearer: format!("{}.{}", token.id, token.secret), pin })
}

pub async fn list(client: &Client) -> Result<Vec<Token>, ApiError> {
    let secrets = client.api(NAMESPACE).list(&Selection::all().field("type", bootstrap_token::TYPE)).await?;
    Ok(secrets.iter().filter_map(Token::of).collect())
}

/// The id of a token that is given whole or by its id.
pub fn id_of(token: &str) -> &str {
    token.trim().split('.').next().unwrap_or_default()
}

pub async fn delete(client: &Client, id: &str) -> Result<(), ApiError> {
    client.api::<Secret>(NAMESPACE).delete(&bootstrap_token::secret_name(id), DeleteOptions::default()).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_read_as_people_paste_it_and_only_whole() {
        let (bearer, pin) = ("abcdef.0123456789abcdef", "0a".repeat(32));
        let whole = format!("{bearer}:{pin}");
        for text in [format!(" {whole}\r\n"), format!("{bearer}:sha256:{}", pin.to_uppercase())] {
            assert_eq!(text.parse::<JoinToken>().unwrap().to_string(), whole);
        }
        for text in [bearer, &whole[1..], &whole[..whole.len() - 1], ""] {
            assert!(text.parse::<JoinToken>().is_err(), "{text}");
        }
        assert!(!format!("{:?}", whole.parse::<JoinToken>()).contains(bearer));
    }
}
