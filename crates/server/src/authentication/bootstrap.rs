//! Bootstrap tokens, `ID.SECRET`, each of which is a Secret in `kube-system`.

use coracle_api::{Time, core::Secret};
use coracle_pki::Identity;
use coracle_rules::bootstrap_token;
use subtle::ConstantTimeEq;

use crate::{Caller, catalog::Catalog};

const GROUP: &str = "system:bootstrappers";
const MAX_GROUP_SUFFIX_BYTES: usize = 256;

pub fn holder(catalog: &Catalog, token: &str, now: Time) -> Option<Caller> {
    let is_word = |text: &str, length| text.len() == length && text.chars().all(is_letter_or_digit);
    let (id, password) = token.split_once('.').filter(|(id, password)| is_word(id, 6) && is_word(password, 16))?;
    let secret: Secret = catalog.get(bootstrap_token::NAMESPACE, &format!("bootstrap-token-{id}")).ok()??;
    let field = |key: &str| secret.data.get(key).map_or(&[][..], Vec::as_slice);
    let holds = bool::from(field("token-secret").ct_eq(password.as_bytes()))
        && field("token-id") == id.as_bytes()
        && field("usage-bootstrap-authentication") == b"true"
        && secret.r#type == bootstrap_token::TYPE
        && secret.metadata.deletion_timestamp.is_none()
        && bootstrap_token::expiry(&secret).is_none_or(|expiry| now < expiry);

    let extra = str::from_utf8(field("auth-extra-groups")).ok().filter(|_| holds)?;
    let mut groups = Vec::from_iter(extra.split(',').filter(|_| !extra.is_empty()));
    if !groups.iter().all(|group| is_extra_group(group)) {
        return None;
    }
    groups.push(GROUP);
    groups.sort_unstable();
    groups.dedup();
    Some(Caller::authenticated(Identity::new(&format!("system:bootstrap:{id}"), &groups)))
}

/// Whoever may write such a Secret must not gain any other group by it.
fn is_extra_group(group: &str) -> bool {
    group.strip_prefix(GROUP).and_then(|rest| rest.strip_prefix(':')).is_some_and(|suffix| {
        suffix.len() <= MAX_GROUP_SUFFIX_BYTES
            && suffix.ends_with(is_letter_or_digit)
            && suffix.chars().all(|letter| is_letter_or_digit(letter) || matches!(letter, ':' | '-'))
    })
}

fn is_letter_or_digit(letter: char) -> bool {
    letter.is_ascii_lowercase() || letter.is_ascii_digit()
}
