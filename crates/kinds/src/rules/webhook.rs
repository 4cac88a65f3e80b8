//! Where the server sends its calls to a webhook: to a URL or to a Service.

use std::sync::LazyLock;

use regex::Regex;

use super::names::{dns_subdomain, is_alphanumeric_or};
use super::net::port_number;
use crate::check::{Checker, Omitted, Verdict, must};

pub const DEFAULT_PORT: i32 = 443;

/// A reference to a Service, for which each group has a type of its own.
pub struct WebhookService<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub port: Option<i32>,
    pub path: Option<&'a str>,
}

impl WebhookService<'_> {
    /// Upstream blames a missing name on the namespace, and the reverse. The message says which it is.
    fn check(&self, at: &Checker) {
        for (value, what, field) in [(self.name, "name", "namespace"), (self.namespace, "namespace", "name")] {
            if value.is_empty() {
                at.field(field).missing(format_args!("the service's {what} is missing"));
            }
        }
        at.field("port").check(self.port, port_number);
        at.field("path").check(self.path, service_path);
    }
}

pub fn check_client_config(url: Option<&str>, service: Option<WebhookService>, at: &Checker) {
    match (url, service) {
        (Some(url), None) => check_url(url, &at.field("url")),
        (None, Some(service)) => service.check(&at.field("service")),
        _ => at.missing("exactly one of url or service is required"),
    }
}

fn service_path(path: &str) -> Verdict {
    if matches!(path, "" | "/") {
        return Ok(());
    }
    let steps = path.strip_prefix('/').ok_or("must start with a '/'")?;
    let mut steps = steps.strip_suffix('/').unwrap_or(steps).split('/');
    Ok(steps.try_for_each(dns_subdomain).map_err(|rule| format!("each segment {rule}"))?)
}

/// The URL is never quoted, because it may hold a password.
fn check_url(url: &str, at: &Checker) {
    let Some(url) = Url::parse(url) else {
        return at.missing("must be a valid URL of the form https://host[/path]");
    };
    let rules = [
        must(url.scheme.eq_ignore_ascii_case("https"), "'https' is the only allowed URL scheme"),
        must(!url.host.is_empty(), "must name a host, as in https://host[/path]"),
        must(!url.has_user, "may not hold a user name or a password"),
        must(url.query.is_empty(), "may not have a query"),
        must(url.fragment.is_empty(), "may not have a fragment"),
    ];
    rules.into_iter().filter_map(Result::err).for_each(|rule| at.invalid(Omitted, rule));
}

/// The parts of a URL as it is written. A parser for browsers would repair what must be refused.
struct Url<'a> {
    scheme: &'a str,
    has_user: bool,
    /// With its port.
    host: &'a str,
    query: &'a str,
    fragment: &'a str,
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        static PARTS: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"^(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://([^/?#]*@)?([^/?#]*))?([^?#]*)\??([^#]*)#?(.*)$";
            Regex::new(pattern).expect("the pattern is valid")
        });
        let parts = PARTS.captures(text)?;
        let [scheme, user, host, path, query, fragment] =
            [1, 2, 3, 4, 5, 6].map(|group| parts.get(group).map_or("", |part| part.as_str()));
        let has_bad_scheme = scheme.is_empty() && path.split('/').next().is_some_and(|step| step.contains(':'));
        let is_valid = !text.contains(|letter: char| letter.is_ascii_control())
            && !has_bad_scheme
            && is_host(host)
            && [user, host, path, fragment].into_iter().all(has_whole_escapes);
        is_valid.then_some(Self { scheme, has_user: !user.is_empty(), host, query, fragment })
    }
}

fn is_host(host: &str) -> bool {
    let port = match host.strip_prefix('[') {
        Some(address) => {
            address.rsplit_once(']').and_then(|(_, rest)| rest.strip_prefix(':').or(rest.is_empty().then_some("")))
        }
        None => Some(host.rsplit_once(':').map_or("", |(_, port)| port)),
    };
    let ascii: String = host.chars().filter(char::is_ascii).collect();
    port.is_some_and(|port| port.bytes().all(|byte| byte.is_ascii_digit()))
        && (ascii.is_empty() || is_alphanumeric_or(&ascii, b"-._~!$&'()*+,;=:[]<>\"%"))
}

fn has_whole_escapes(text: &str) -> bool {
    let starts_with_byte = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(starts_with_byte)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::{Findings, Reason};

    #[test]
    fn a_url_is_accepted_refused_or_unreadable() {
        let accepted = ["https://a", "HTTPS://a.b:8443/c%20d/", "https://[fd00::1]:1/a?", "https://é.example/a b"];
        let refused = ["", "a b", "http://a", "https:///a", "https:a", "https://u@a", "https://a?b", "https://a#b"];
        let unreadable = ["https://a:b", "https://a b", "https://[::1", "https://a/%z", ":a", "1:a", "https://a/\n"];
        for (urls, reason) in
            [(&accepted[..], None), (&refused, Some(Reason::Invalid)), (&unreadable, Some(Reason::Required))]
        {
            for url in urls {
                let found = Findings::of(|at| check_url(url, at));
                assert_eq!(found.causes.first().map(|cause| cause.reason), reason, "{url}");
            }
        }
    }

    #[test]
    fn a_service_path_is_made_of_subdomains() {
        ["", "/", "/a.b/c/"].iter().for_each(|path| assert_eq!(service_path(path), Ok(()), "{path}"));
        ["a", "//", "/a//b", "/A", "/a/.."].iter().for_each(|path| assert!(service_path(path).is_err(), "{path}"));
    }
}
