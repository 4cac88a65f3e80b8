//! What a backend is told of a request.

use std::net::IpAddr;

use coracle_streams::proxying::{drop_hop_by_hop, listed};
use http::header::{self, HeaderMap, HeaderName, HeaderValue, InvalidHeaderValue};
use http::request::Parts;
use http::uri::Authority;

/// A client's connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    /// The port that it came to.
    pub port: u16,
    pub is_secure: bool,
}

/// The host and port that a request names. There is none if it names several, or something else.
pub fn authority(request: &Parts) -> Option<Authority> {
    let mut hosts = request.headers.get_all(header::HOST).into_iter();
    let named = match (request.uri.authority(), hosts.next(), hosts.next()) {
        (_, _, Some(_)) => return None,
        (Some(authority), ..) => authority.clone(),
        (None, Some(host), None) => host.as_bytes().try_into().ok()?,
        // Health checks of load balancers often speak HTTP/1.0, which needs no host.
        (None, None, None) => (request.version == http::Version::HTTP_10).then(|| Authority::from_static("unknown"))?,
    };
    Some(named).filter(|named| !named.as_str().contains('@'))
}

/// Rewrites a request's headers for the next hop.
pub fn pass_on(headers: &mut HeaderMap, authority: &Authority, peer: Peer) -> Result<(), InvalidHeaderValue> {
    // After an upgrade to HTTP/2 a client could send the backend requests that no rule has seen.
    let is_http2 = |protocol: &str| protocol.get(..2).is_some_and(|start| start.eq_ignore_ascii_case("h2"));
    let has = |name, token: &str| listed(headers, name).any(|it| it.eq_ignore_ascii_case(token));
    let may_upgrade = has(header::CONNECTION, "upgrade") && !listed(headers, header::UPGRADE).any(is_http2);
    let upgrade = headers.get(header::UPGRADE).filter(|_| may_upgrade).cloned();
    let takes_trailers = has(header::TE, "trailers");
    drop_hop_by_hop(headers);
    if let Some(protocol) = upgrade {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, protocol);
    }
    if takes_trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
    // HTTP/2 may split this header, and HTTP/1 may not.
    let cookies = Vec::from_iter(headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes));
    if cookies.len() > 1 {
        let joined = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))?;
        headers.insert(header::COOKIE, joined);
    }

    for name in Vec::from_iter(headers.keys().filter(|name| is_a_proxys_word(name)).cloned()) {
        headers.remove(name);
    }
    let (client, scheme) = (peer.address.to_string(), if peer.is_secure { "https" } else { "http" });
    let node = if peer.address.is_ipv6() { format!("\"[{client}]\"") } else { client.clone() };
    let origin = [
        ("host", authority.as_str()),
        ("forwarded", &format!("for={node};host=\"{authority}\";proto={scheme}")),
        ("x-forwarded-for", &client),
        ("x-forwarded-host", authority.as_str()),
        ("x-forwarded-port", &authority.port_u16().unwrap_or(peer.port).to_string()),
        ("x-forwarded-proto", scheme),
        ("x-real-ip", &client),
    ];
    for (name, value) in origin {
        headers.insert(name, value.try_into()?);
    }
    Ok(())
}

/// Backends trust these, so a client cannot set them. CGI and its heirs read `_` as `-`, and `Proxy` as `HTTP_PROXY`.
fn is_a_proxys_word(name: &HeaderName) -> bool {
    let name = name.as_str().replace('_', "-");
    name.starts_with("x-forwarded-") || matches!(&*name, "forwarded" | "x-real-ip" | "proxy")
}

#[cfg(test)]
mod tests {
    use http::Request;

    use super::*;

    fn request(uri: &str, headers: &[(&str, &str)]) -> Parts {
        let request = headers.iter().fold(Request::get(uri), |request, (name, value)| request.header(*name, *value));
        request.body(()).unwrap().into_parts().0
    }

    fn passed_on(sent: &[(&str, &str)]) -> Vec<String> {
        let (mut headers, authority) = (request("/", sent).headers, Authority::from_static("shop.test:8443"));
        pass_on(&mut headers, &authority, Peer { address: "fd00::1".parse().unwrap(), port: 443, is_secure: true })
            .unwrap();
        let mut lines =
            Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())));
        lines.sort();
        lines
    }

    #[test]
    fn a_client_cannot_say_where_it_comes_from() {
        let sent = [
            ("x-forwarded-for", "10.0.0.1"),
            ("x_forwarded_for", "10.0.0.1"),
            ("x-forwarded-user", "admin"),
            ("connection", "x-real-ip, x-private"),
            ("x-private", "1"),
            ("cookie", "a=1"),
            ("cookie", "b=2"),
            ("authorization", "Bearer kept"),
        ];
        let expected = [
            "authorization: Bearer kept",
            "cookie: a=1; b=2",
            "forwarded: for=\"[fd00::1]\";host=\"shop.test:8443\";proto=https",
            "host: shop.test:8443",
            "x-forwarded-for: fd00::1",
            "x-forwarded-host: shop.test:8443",
            "x-forwarded-port: 8443",
            "x-forwarded-proto: https",
            "x-real-ip: fd00::1",
        ];
        assert_eq!(passed_on(&sent), expected);
    }

    #[test]
    fn every_upgrade_but_one_to_http2_is_passed_on() {
        let upgrades = |protocols| {
            let lines = passed_on(&[("connection", "keep-alive, Upgrade"), ("upgrade", protocols)]);
            lines.iter().any(|line| line.starts_with("upgrade"))
        };
        assert_eq!(["websocket", "h2c", "websocket, H2C"].map(upgrades), [true, false, false]);
    }

    #[test]
    fn a_request_must_name_one_host() {
        let named = |uri, hosts: &[&str]| {
            let headers = Vec::from_iter(hosts.iter().map(|host| ("host", *host)));
            authority(&request(uri, &headers)).map(|it| it.to_string())
        };
        assert_eq!(named("/", &["a:80"]).as_deref(), Some("a:80"));
        assert_eq!(named("http://b/", &["a"]).as_deref(), Some("b"));
        for hosts in [&[][..], &["a", "b"], &["a@b"], &["a/b"], &["a\"b"]] {
            assert_eq!(named("/", hosts), None, "{hosts:?}");
        }
    }
}
