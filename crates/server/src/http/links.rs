//! Makes the redirects and the links of a proxied page lead through the proxy again.

use std::sync::LazyLock;

use coracle_api::ApiError;
use http::header;
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use regex::bytes::Regex;

use super::{
    accept::{MediaRange, header_text},
    response::Response,
};
use crate::outbound::read_within;

const MAX_PAGE_BYTES: usize = 16 << 20;
/// A user chooses both the length of the prefix and the number of links.
const MAX_ADDED_BYTES: usize = 16 << 20;

static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r#"<[a-z](?:[^>"']|"[^"]*"|'[^']*')*>"#));
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"\s(?:href|src|action|formaction|background|cite|data|longdesc|manifest|poster|usemap)\s*=\s*["']?([^\s"'>]+)"#,
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i-u){text}")).expect("the pattern is a valid constant")
}

pub struct Links<'a> {
    /// The path of the proxy.
    pub prefix: &'a str,
    /// The server behind it, with its port.
    pub host: &'a str,
}

impl Links<'_> {
    pub async fn mend(&self, mut response: Response) -> Result<Response, ApiError> {
        let headers = response.headers_mut();
        if let Some(Ok(location)) = self.link(header_text(headers, header::LOCATION)).map(TryInto::try_into) {
            headers.insert(header::LOCATION, location);
        }
        let is_page = MediaRange(header_text(headers, header::CONTENT_TYPE)).media_type() == "text/html"
            && !headers.contains_key(header::CONTENT_ENCODING);
        if !is_page || response.body().is_end_stream() || response.body().size_hint().lower() > MAX_PAGE_BYTES as u64 {
            return Ok(response);
        }
        let (mut head, body) = response.into_parts();
        let page = read_within(body, MAX_PAGE_BYTES).await;
        let page = page.map_err(|cause| ApiError::unavailable(format!("cannot read the page: {cause}")))?;
        head.headers.remove(header::CONTENT_LENGTH);
        let body = Full::new(self.page(&page)?.into()).map_err(|never| match never {});
        Ok(Response::from_parts(head, body.boxed_unsync()))
    }

    fn page(&self, page: &[u8]) -> Result<Vec<u8>, ApiError> {
        let (mut mended, mut copied) = (Vec::with_capacity(page.len()), 0);
        for tag in TAG.find_iter(page) {
            for found in LINK.captures_iter(tag.as_bytes()).filter_map(|attribute| attribute.get(1)) {
                let Some(link) = str::from_utf8(found.as_bytes()).ok().and_then(|link| self.link(link)) else {
                    continue;
                };
                mended.extend_from_slice(&page[copied..tag.start() + found.start()]);
                mended.extend_from_slice(link.as_bytes());
                copied = tag.start() + found.end();
                if mended.len() > copied + MAX_ADDED_BYTES {
                    let cause = format!("changing the page's links would add more than {MAX_ADDED_BYTES} bytes");
                    return Err(ApiError::unavailable(cause));
                }
            }
        }
        mended.extend_from_slice(&page[copied..]);
        Ok(mended)
    }

    /// `None` for a link that is relative, leads to another host or is right already.
    fn link(&self, link: &str) -> Option<String> {
        let path = match ["http://", "https://", "//"].into_iter().find_map(|scheme| link.strip_prefix(scheme)) {
            Some(rest) => rest.strip_prefix(self.host)?,
            None => link,
        };
        if !path.starts_with('/') {
            return None;
        }
        // The prefix is the client's text, and must not end the attribute.
        let prefix = self.prefix.replace('"', "%22").replace('\'', "%27");
        (!path.starts_with(&prefix)).then(|| format!("{prefix}{path}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_to_the_servers_own_root_are_changed() {
        let cases = [
            (r#"<a href="/x">/y</a>"#, r#"<a href="/p/x">/y</a>"#),
            ("<IMG alt='>' SRC=/x>", "<IMG alt='>' SRC=/p/x>"),
            (r#"<a href="http://10.0.0.1:80/x">"#, r#"<a href="/p/x">"#),
            (r#"<a href="x"><a href="//other/x"><a href="/p/x"> href="/x""#, ""),
        ];
        for (page, expected) in cases {
            let mended = Links { prefix: "/p", host: "10.0.0.1:80" }.page(page.as_bytes()).unwrap();
            assert_eq!(String::from_utf8(mended).unwrap(), if expected.is_empty() { page } else { expected });
        }
    }

    #[test]
    fn a_page_cannot_grow_without_bound() {
        let links = Links { prefix: &"/p".repeat(1 << 14), host: "10.0.0.1:80" };
        let page = |count| links.page("<a href=/>".repeat(count).as_bytes());
        assert_eq!(page(512).unwrap().len(), 512 * 10 + MAX_ADDED_BYTES);
        assert_eq!(page(513).unwrap_err().code(), 503);
    }
}
