//! A registry on loopback that serves one set of blobs and tags under every repository.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use coracle_images::{Digest, Reference};
use coracle_pki::Authority;
use coracle_pki::tls::{ClientCertificate, server_config};
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::fixtures::{Blobs, digest_of, name};

const TOKEN: &str = "opaque";

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

pub enum Fault {
    Status(u16),
    /// The connection breaks after so many bytes.
    Break(usize),
    /// Nothing follows so many bytes.
    Stall(usize),
    /// This status, with a body that has no end.
    Flood(u16),
    /// The token is no longer good.
    Expiry,
    Redirect(String),
}

#[derive(Default)]
pub struct State {
    pub blobs: Blobs,
    /// The `Authorization` header that gets in, if one is needed.
    pub authorization: Option<&'static str>,
    /// Then the header only buys a token at this address, and the token gets in.
    pub realm: Option<String>,
    /// What goes wrong with the next requests for a tag or digest, or with all for a `token`.
    pub faults: HashMap<String, VecDeque<Fault>>,
    pub ignores_ranges: bool,
    /// Every request, with its `Range` and `Authorization` headers.
    pub heard: Vec<String>,
    tags: HashMap<String, Digest>,
    asked: Vec<String>,
}

pub struct Registry {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl Registry {
    pub async fn start() -> Self {
        Self::serve(None).await
    }

    /// Its certificate is for `127.0.0.1` and `registry.test`.
    pub async fn start_with_tls(authority: &Authority) -> Self {
        let own = authority.issue_server("registry", &["registry.test"], &[[127, 0, 0, 1].into()]).unwrap();
        let mut config = server_config(&own, authority.certificate_pem(), ClientCertificate::Optional).unwrap();
        config.alpn_protocols.clear();
        Self::serve(Some(Arc::new(config).into())).await
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    async fn serve(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let registry = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = registry.state.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let state = state.clone();
                let service = service_fn(move |request| std::future::ready(state.lock().answer(&request)));
                let (tls, http) = (tls.clone(), http1::Builder::new());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => http.serve_connection(TokioIo::new(tls.accept(socket).await.ok()?), service).await,
                        None => http.serve_connection(TokioIo::new(socket), service).await,
                    }
                    .ok()
                });
            }
        });
        registry
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// `version` is `:TAG` or `@DIGEST`.
    pub fn name(&self, version: &str) -> Reference {
        name(&format!("127.0.0.1:{}/app{version}", self.port))
    }

    /// Tags the manifest or index that `build` adds.
    pub fn push(&self, tag: &str, build: impl FnOnce(&mut Blobs) -> Value) -> (Reference, Digest) {
        let mut state = self.state();
        let digest = digest_of(&build(&mut state.blobs));
        state.tags.insert(tag.into(), digest);
        (self.name(&format!(":{tag}")), digest)
    }

    /// How often a tag or digest was asked for.
    pub fn requests_for(&self, version: impl ToString) -> usize {
        self.state().asked.iter().filter(|asked| **asked == version.to_string()).count()
    }
}

impl State {
    fn answer(&mut self, request: &Request<Incoming>) -> hyper::http::Result<Response<Body>> {
        let response = Response::builder();
        let header = |name| request.headers().get(name).map_or("", |value| value.to_str().unwrap());
        self.heard.push(format!("{} {} {}", request.uri(), header("range"), header("authorization")));
        let is_known = self.authorization.is_none_or(|login| header("authorization") == login);
        let (is_admitted, challenge) = match &self.realm {
            Some(_) if request.uri().path() == "/token" && is_known => {
                return match self.faults.get("token").and_then(VecDeque::front) {
                    Some(Fault::Status(code)) => response.status(*code).body(whole("slow down")),
                    Some(Fault::Flood(code)) => response.status(*code).body(endless()),
                    _ => response.body(whole(format!(r#"{{"token": "{TOKEN}"}}"#))),
                };
            }
            Some(realm) => (header("authorization") == format!("Bearer {TOKEN}"), format!("Bearer realm={realm:?}")),
            None => (is_known, "Basic realm=\"test\"".into()),
        };
        if !is_admitted {
            return response.status(401).header("www-authenticate", challenge).body(whole(""));
        }
        let version = request.uri().path().rsplit('/').next().unwrap().to_owned();
        self.asked.push(version.clone());
        let fault = self.faults.get_mut(&version).and_then(VecDeque::pop_front);
        let digest = self.tags.get(&version).copied().or_else(|| version.try_into().ok());
        let Some(bytes) = digest.and_then(|digest| self.blobs.0.get(&digest)) else {
            return response.status(404).body(whole(r#"{"errors":[{"code":"NOT_FOUND","message":"no such thing"}]}"#));
        };
        let start = header("range").trim_matches(|c: char| !c.is_ascii_digit()).parse().ok();
        let (response, bytes) = match start.filter(|_| !self.ignores_ranges) {
            Some::<usize>(start) => (response.status(206), bytes[start..].to_vec()),
            None => (response, bytes.clone()),
        };
        let part = |length| stream::iter([Ok(Frame::data(Bytes::copy_from_slice(&bytes[..length])))]);
        match fault {
            None => response.body(whole(bytes)),
            Some(Fault::Status(code)) => response.status(code).body(whole("")),
            Some(Fault::Flood(code)) => response.status(code).body(endless()),
            Some(Fault::Expiry) => response.status(401).header("www-authenticate", challenge).body(whole("")),
            Some(Fault::Redirect(to)) => response.status(307).header("location", to).body(whole("")),
            Some(Fault::Stall(length)) => response.body(StreamBody::new(part(length).chain(stream::pending()).boxed())),
            Some(Fault::Break(length)) => {
                // The pause lets the server send what it has.
                let end = stream::once(tokio::task::yield_now()).map(|()| Err(io::Error::other("broken")));
                response.body(StreamBody::new(part(length).chain(end).boxed()))
            }
        }
    }
}

fn endless() -> Body {
    StreamBody::new(stream::repeat_with(|| Ok(Frame::data(Bytes::from_static(&[b'x'; 1 << 16])))).boxed())
}

fn whole(bytes: impl Into<Bytes>) -> Body {
    StreamBody::new(stream::iter([Ok(Frame::data(bytes.into()))]).boxed())
}
