//! A registry on loopback that serves one set of blobs and tags under every repository.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use coracle_images::{Digest, Reference};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::fixtures::{Blobs, digest_of, name};

#[derive(Default)]
pub struct State {
    pub blobs: Blobs,
    /// The `Authorization` header that gets in, if one is needed.
    pub authorization: Option<&'static str>,
    tags: HashMap<String, Digest>,
    asked: Vec<String>,
}

pub struct Registry {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl Registry {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let registry = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = registry.state.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let state = state.clone();
                let service = service_fn(move |request| std::future::ready(state.lock().answer(&request)));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service),
                );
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
    fn answer(&mut self, request: &Request<Incoming>) -> hyper::http::Result<Response<Full<Bytes>>> {
        let response = Response::builder();
        let shown = request.headers().get("authorization").map(|value| value.to_str().unwrap());
        if self.authorization.is_some() && shown != self.authorization {
            return response.status(401).header("www-authenticate", "Basic realm=\"test\"").body(Full::default());
        }
        let version = request.uri().path().rsplit('/').next().unwrap().to_owned();
        self.asked.push(version.clone());
        let digest = self.tags.get(&version).copied().or_else(|| version.try_into().ok());
        match digest.and_then(|digest| self.blobs.0.get(&digest)) {
            Some(bytes) => response.body(bytes.clone().into()),
            None => response.status(404).body(r#"{"errors":[{"code":"NOT_FOUND","message":"no such thing"}]}"#.into()),
        }
    }
}
