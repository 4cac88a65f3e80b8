//! Bootstrap tokens, `ID.SECRET`, each of which is a Secret in `kube-system`.

use coracle_api::{Time, core::Secret};
use coracle_pki::Identity;
use coracle_rules::bootstrap_token::{self, Token, is_letter_or_digit};
use subtle::ConstantTimeEq;

use crate::{Caller, catalog::Catalog};

const GROUP: &str = "system:bootstrappers";
const MAX_GROUP_SUFFIX_BYTES: usize = 256;

pub fn holder(catalog: &Catalog, token: &str, now: Time) -> Option<Caller> {
    let (id, password) = bootstrap_token::split(token)?;
    let secret: Secret = catalog.get(bootstrap_token::NAMESPACE, &bootstrap_token::secret_name(id)).ok()??;
    let matches = |token: &Token| bool::from(token.secret.as_bytes().ct_eq(password.as_bytes()));
    let token = Token::of(&secret).filter(|token| matches(token) && token.authenticates && token.is_valid(now))?;
    let mut groups = Vec::from_iter(token.extra_groups.split(',').filter(|_| !token.extra_groups.is_empty()));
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
