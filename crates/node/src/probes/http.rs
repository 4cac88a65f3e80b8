//! Probes over HTTP, HTTPS and gRPC. Each makes a connection of its own, as a new client would.

use bytes::Bytes;
use coracle_api::core::HTTPGetAction;
use http::header::{ACCEPT, CONNECTION, CONTENT_TYPE, HOST, LOCATION, TE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Empty, Full, Limited};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};

use super::target::connect;
use super::tls::TRUSTING;

pub const PROBE_AGENT: &str = "kube-probe/1.34";
const MOST_REDIRECTS: usize = 10;
const MOST_BODY: usize = 10 << 10;
const NOT_IN_TARGET: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// The status of the answer, and its body if that is short. Redirects are followed as long as they stay on the host.
pub async fn get(host: &str, port: u16, action: &HTTPGetAction, agent: &str) -> Result<(u16, String), String> {
    let path = action.path.strip_prefix('/').unwrap_or(&action.path);
    let mut place = Place { port, is_secure: action.scheme == "HTTPS", target: format!("/{path}") };
    for _ in 0..=MOST_REDIRECTS {
        let mut request = Request::get(utf8_percent_encode(&place.target, NOT_IN_TARGET).to_string());
        *request.headers_mut().ok_or("the probe's path is not valid")? =
            headers(action, authority(host, place.port), agent)?;
        let request = request.body(Empty::new()).map_err(text)?;
        let stream = connect(host, place.port).await?;
        let response = if place.is_secure {
            let name = ServerName::try_from(host.to_owned()).map_err(text)?;
            exchange(TRUSTING.connect(name, stream).await.map_err(text)?, request).await?
        } else {
            exchange(stream, request).await?
        };
        let code = response.status().as_u16();
        let location = response.headers().get(LOCATION).filter(|_| matches!(code, 301..=303 | 307 | 308));
        match location.and_then(|location| place.follow(location.to_str().ok()?, host)) {
            Some(next) => place = next,
            None => return Ok((code, String::from_utf8_lossy(response.body()).into_owned())),
        }
    }
    Err(format!("stopped after {MOST_REDIRECTS} redirects"))
}

struct Place {
    port: u16,
    is_secure: bool,
    target: String,
}

impl Place {
    /// Nothing if `location` is on another host.
    fn follow(&self, location: &str, host: &str) -> Option<Self> {
        if location.starts_with("http://") || location.starts_with("https://") {
            let uri: Uri = location
                .parse()
                .ok()
                .filter(|uri: &Uri| uri.host().is_some_and(|to| to.trim_matches(['[', ']']) == host))?;
            let is_secure = uri.scheme_str() == Some("https");
            let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
            return Some(Self {
                port,
                is_secure,
                target: uri.path_and_query().map_or("/".into(), ToString::to_string),
            });
        }
        let folder = self.target.split('?').next()?.rsplit_once('/')?.0;
        let target = if location.starts_with('/') { location.into() } else { format!("{folder}/{location}") };
        (!location.starts_with("//")).then_some(Self { target, ..*self })
    }
}

fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// The user's headers replace the usual ones of the same name. An empty `Accept` or `User-Agent` sends none.
fn headers(action: &HTTPGetAction, authority: String, agent: &str) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for header in &action.http_headers {
        headers.append(header.name.parse::<HeaderName>().map_err(text)?, header.value.parse().map_err(text)?);
    }
    for (name, value) in [(HOST, &*authority), (USER_AGENT, agent), (ACCEPT, "*/*"), (CONNECTION, "close")] {
        headers.entry(name).or_insert(value.parse().map_err(text)?);
    }
    for name in [ACCEPT, USER_AGENT] {
        if headers.get(&name).is_some_and(HeaderValue::is_empty) {
            headers.remove(name);
        }
    }
    Ok(headers)
}

/// Reads the start of the body too, so that a server is not cut off in the middle of a short answer.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Empty<Bytes>>,
) -> Result<Response<Bytes>, String> {
    let (mut sender, connection) =
        http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream)).await.map_err(text)?;
    drive(connection, async {
        let (head, body) = sender.send_request(request).await.map_err(text)?.into_parts();
        let body = Limited::new(body, MOST_BODY).collect().await;
        Ok(Response::from_parts(head, body.map(|body| body.to_bytes()).unwrap_or_default()))
    })
    .await
}

/// Calls `grpc.health.v1.Health/Check`, whose messages each have one field, and expects `SERVING`.
pub async fn grpc_health(host: &str, port: u16, service: &str) -> Result<(), String> {
    let mut message = Vec::new();
    coracle_api::wire::put_bytes(1, service.as_bytes(), &mut message);
    let frame = [&[0][..], &u32::try_from(message.len()).map_err(text)?.to_be_bytes(), &message].concat();
    let request = Request::post(format!("http://{}/grpc.health.v1.Health/Check", authority(host, port)))
        .header(CONTENT_TYPE, "application/grpc")
        .header(TE, "trailers")
        .header(USER_AGENT, PROBE_AGENT)
        .body(Full::new(Bytes::from(frame)))
        .map_err(text)?;
    let stream = TokioIo::new(connect(host, port).await?);
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.map_err(text)?;
    drive(connection, async {
        let (head, body) = sender.send_request(request).await.map_err(text)?.into_parts();
        let body = Limited::new(body, MOST_BODY).collect().await.map_err(text)?;
        let status = body.trailers().unwrap_or(&head.headers).get("grpc-status").and_then(|code| code.to_str().ok());
        match (status.map(String::from), &*body.to_bytes()) {
            (Some(code), _) if code != "0" => Err(format!("the health check failed with gRPC status {code}")),
            (Some(_), [0, _, _, _, _, 8, 1, ..]) => Ok(()),
            (Some(_), [0, _, _, _, _, 8, 2, ..]) => Err(r#"service unhealthy (responded with "NOT_SERVING")"#.into()),
            _ => Err("service unhealthy".into()),
        }
    })
    .await
}

/// Runs `work`, and `connection` only for as long as that takes.
async fn drive<T>(connection: impl Future, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        result = &mut work => return result,
        _ = connection => {}
    }
    work.await
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::Arc;

    use coracle_pki::Keys;
    use coracle_pki::tls::{ClientCertificate, server_config};
    use hyper::body::{Body, Incoming};
    use hyper::server::conn as serve;
    use hyper::service::service_fn;
    use tokio::net::TcpListener;
    use tokio_rustls::TlsAcceptor;

    use super::*;
    use crate::fixtures::parse;

    async fn listen() -> (TcpListener, u16) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        (listener, port)
    }

    #[tokio::test]
    async fn https_accepts_any_certificate_and_a_redirect_to_another_host_is_the_answer() {
        let (listener, port) = listen().await;
        let authority = Keys::generate().unwrap().authority;
        let serving = authority.issue_server("other", &["other"], &[]).unwrap();
        let tls = server_config(&serving, authority.certificate_pem(), ClientCertificate::Optional).unwrap();
        tokio::spawn(async move {
            let stream = TlsAcceptor::from(Arc::new(tls)).accept(listener.accept().await.unwrap().0).await.unwrap();
            let redirect =
                async |_| Response::builder().status(302).header(LOCATION, "http://127.0.0.2:1/").body(String::new());
            serve::http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(redirect)).await
        });
        assert_eq!(get("127.0.0.1", port, &parse("scheme: HTTPS"), "test").await, Ok((302, String::new())));
    }

    #[test]
    fn a_users_header_replaces_the_usual_one_whatever_its_case() {
        let sent = |given: &str| {
            let headers = headers(&parse(&format!("httpHeaders: [{given}]")), "h:1".into(), "agent").unwrap();
            let mut lines =
                Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}={}", value.to_str().unwrap())));
            lines.sort();
            lines.join(" ").replace("connection=close ", "")
        };
        assert_eq!(sent(""), "accept=*/* host=h:1 user-agent=agent");
        let own =
            "{name: aCCept, value: a}, {name: ACCEPT, value: b}, {name: host, value: c}, {name: user-agent, value: d}";
        assert_eq!(sent(own), "accept=a accept=b host=c user-agent=d");
        assert_eq!(sent("{name: accept}, {name: USER-AGENT}"), "host=h:1");
    }

    #[tokio::test]
    async fn redirects_on_the_host_are_followed_but_not_for_ever() {
        let (listener, port) = listen().await;
        let answer = async |request: Request<Incoming>| {
            let (code, to) = match &*request.uri().to_string() {
                "/a/first?x=%20" => (307, "second"),
                "/a/second" => (500, ""),
                "/cached" => (304, "/loop"),
                _ => (302, "/loop"),
            };
            Response::builder().status(code).header(LOCATION, to).body(String::from("text"))
        };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = serve::http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)).await;
            }
        });
        let ask = async |path| get("127.0.0.1", port, &parse(&format!("path: '{path}'")), "test").await;
        assert_eq!(ask("a/first?x= ").await, Ok((500, "text".into())));
        assert_eq!(ask("/cached").await.unwrap().0, 304);
        assert_eq!(ask("/loop").await.unwrap_err(), "stopped after 10 redirects");
    }

    /// Knows the services `up` and `down`.
    async fn health(request: Request<Incoming>) -> http::Result<Response<impl Body<Data = Bytes, Error = Infallible>>> {
        let (message, code): (&[u8], _) = match &request.into_body().collect().await.unwrap().to_bytes()[..] {
            b"\0\0\0\0\x04\x0a\x02up" => (b"\0\0\0\0\x02\x08\x01", 0),
            b"\0\0\0\0\x06\x0a\x04down" => (b"\0\0\0\0\x02\x08\x02", 0),
            _ => (b"", 5),
        };
        let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(code))]);
        Response::builder().body(Full::new(Bytes::from(message)).with_trailers(std::future::ready(Some(Ok(trailers)))))
    }

    #[tokio::test]
    async fn a_grpc_service_is_healthy_only_if_it_says_that_it_is_serving() {
        let (listener, port) = listen().await;
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let server = serve::http2::Builder::new(TokioExecutor::new());
                let _ = server.serve_connection(TokioIo::new(stream), service_fn(health)).await;
            }
        });
        assert_eq!(grpc_health("127.0.0.1", port, "up").await, Ok(()));
        assert!(grpc_health("127.0.0.1", port, "down").await.unwrap_err().contains("NOT_SERVING"));
        assert!(grpc_health("127.0.0.1", port, "other").await.unwrap_err().ends_with("status 5"));
    }
}
