//! The `Impersonate-*` headers, by which a caller acts as someone else.

use std::sync::Arc;

use coracle_api::{ApiError, authentication::UserInfo, names};
use coracle_pki::Identity;
use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;

use super::Gateway;
use crate::{Caller, access::Attributes, apart::apart};

const AUTHENTICATION: &str = "authentication.k8s.io";

impl Gateway {
    /// The caller needs the verb `impersonate` on each thing that it claims to be.
    pub(super) async fn impersonate(&self, caller: Arc<Caller>, headers: &HeaderMap) -> Result<Arc<Caller>, ApiError> {
        if !headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
            return Ok(caller);
        }
        apart(self.act_as_claimed(caller, headers)).await
    }

    async fn act_as_claimed(&self, caller: Arc<Caller>, headers: &HeaderMap) -> Result<Arc<Caller>, ApiError> {
        let mut user = claimed(headers)?;
        if user == UserInfo::default() {
            return Ok(caller);
        }
        if user.username.is_empty() {
            return Err(ApiError::bad_request("impersonating a group, a uid or an extra needs Impersonate-User"));
        }
        let account = service_account(&user.username);
        let mut claims = vec![match account {
            Some((namespace, name)) => Attributes { namespace, ..claim("", "serviceaccounts", name) },
            None => claim("", "users", &user.username),
        }];
        claims.extend(user.groups.iter().map(|group| claim("", "groups", group)));
        for (subresource, values) in &user.extra {
            let extra = |value| Attributes { subresource, ..claim(AUTHENTICATION, "userextras", value) };
            claims.extend(values.items.iter().map(String::as_str).map(extra));
        }
        claims.extend((!user.uid.is_empty()).then(|| claim(AUTHENTICATION, "uids", &user.uid)));
        for claim in &claims {
            self.pipeline.authorize(&caller.user, claim).await?;
        }
        if let Some((namespace, name)) = account.filter(|_| user.groups.is_empty()) {
            user.groups = Identity::service_account(namespace, name).groups;
        }
        Ok(Caller { impersonator: Some(caller), ..Caller::new(user) }.into())
    }
}

fn claim<'a>(group: &'a str, resource: &'a str, name: &'a str) -> Attributes<'a> {
    let version = if group.is_empty() { "" } else { "v1" };
    Attributes { verb: "impersonate", group, version, resource, name: name.into(), ..Attributes::default() }
}

fn claimed(headers: &HeaderMap) -> Result<UserInfo, ApiError> {
    let text = |value: &HeaderValue| String::from_utf8(value.as_bytes().into()).map_err(ApiError::bad_request);
    let mut user = UserInfo::default();
    for (name, value) in headers {
        match name.as_str().strip_prefix("impersonate-").unwrap_or_default() {
            "user" if user.username.is_empty() => user.username = text(value)?,
            "uid" if user.uid.is_empty() => user.uid = text(value)?,
            "group" => user.groups.push(text(value)?),
            other if let Some(key) = other.strip_prefix("extra-") => {
                let key = percent_decode_str(key).decode_utf8_lossy();
                user.extra.entry(key.into()).or_default().items.push(text(value)?);
            }
            _ => {}
        }
    }
    Ok(user)
}

fn service_account(user: &str) -> Option<(&str, &str)> {
    let (namespace, name) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    (names::is_dns_label(namespace) && names::is_dns_subdomain(name)).then_some((namespace, name))
}
