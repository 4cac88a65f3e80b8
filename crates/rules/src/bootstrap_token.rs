//! The Secrets that hold bootstrap tokens. The server stops accepting one at the moment at which it is due for deletion.

use coracle_api::{Time, core::Secret};

pub const NAMESPACE: &str = "kube-system";
pub const TYPE: &str = "bootstrap.kubernetes.io/token";
pub const ID_LENGTH: usize = 6;
pub const SECRET_LENGTH: usize = 16;

/// It is written `ID.SECRET`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Token {
    pub id: String,
    pub secret: String,
    pub description: String,
    pub expiry: Option<Time>,
    pub authenticates: bool,
    /// Whether `cluster-info` is signed with it.
    pub signs: bool,
    /// Separated by commas.
    pub extra_groups: String,
}

impl Token {
    pub fn of(secret: &Secret) -> Option<Self> {
        let field = |key: &str| secret.data.get(key).map_or("".into(), |it| String::from_utf8_lossy(it)).into_owned();
        let token = Self {
            id: field("token-id"),
            secret: field("token-secret"),
            description: field("description"),
            expiry: expiry(secret),
            authenticates: field("usage-bootstrap-authentication") == "true",
            signs: field("usage-bootstrap-signing") == "true",
            extra_groups: field("auth-extra-groups"),
        };
        let is_token = secret.r#type == TYPE && secret.metadata.name == secret_name(&token.id);
        (is_token && secret.metadata.deletion_timestamp.is_none() && !token.secret.is_empty()).then_some(token)
    }

    pub fn to_secret(&self) -> Secret {
        let fields = [
            ("token-id", self.id.clone()),
            ("token-secret", self.secret.clone()),
            ("description", self.description.clone()),
            ("expiration", self.expiry.map(|time| time.to_string()).unwrap_or_default()),
            ("usage-bootstrap-authentication", self.authenticates.to_string()),
            ("usage-bootstrap-signing", self.signs.to_string()),
            ("auth-extra-groups", self.extra_groups.clone()),
        ];
        let data = fields.into_iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| (key.into(), text.into()));
        let mut secret = Secret { r#type: TYPE.into(), data: data.collect(), ..Secret::default() };
        secret.metadata.name = secret_name(&self.id);
        secret
    }

    pub fn is_valid(&self, now: Time) -> bool {
        self.expiry.is_none_or(|expiry| now < expiry)
    }
}

/// The id and the secret, if the text has the form of a token.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let is_word = |word: &str, length| word.len() == length && word.chars().all(is_letter_or_digit);
    text.split_once('.').filter(|(id, secret)| is_word(id, ID_LENGTH) && is_word(secret, SECRET_LENGTH))
}

pub fn is_letter_or_digit(letter: char) -> bool {
    letter.is_ascii_lowercase() || letter.is_ascii_digit()
}

pub fn secret_name(id: &str) -> String {
    format!("bootstrap-token-{id}")
}

/// `None` if the token lasts for ever. An expiry that cannot be read has passed.
pub fn expiry(secret: &Secret) -> Option<Time> {
    let text = secret.data.get("expiration").filter(|text| !text.is_empty())?;
    Some(String::from_utf8_lossy(text).parse().unwrap_or(Time::from_seconds(0)))
}
