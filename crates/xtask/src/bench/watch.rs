//! The changes to some pods from now on. A server may end a watch at any time, so this one resumes.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Deserialize;
use tokio::time::timeout;

use super::site::PATIENCE;
use crate::connection::{JSON, User};

pub struct Watch<'a> {
    user: &'a User,
    path: String,
    version: String,
    body: Incoming,
    unread: BytesMut,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Object,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
}

impl<'a> Watch<'a> {
    /// `path` has a query.
    pub async fn start(user: &'a User, path: String) -> Result<Self> {
        let list = user.connect(false).await?.read(&format!("{path}&limit=1")).await?;
        let version = Object::deserialize(list)?.metadata.resource_version;
        Ok(Self { body: open(user, &path, &version).await?, user, path, version, unread: BytesMut::new() })
    }

    /// The name of the next pod that changes.
    pub async fn next(&mut self) -> Result<String> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line = self.unread.split_to(end + 1);
                let Event { r#type, object: Object { metadata } } = serde_json::from_slice(&line)?;
                ensure!(r#type != "ERROR", "a watch failed: {}", String::from_utf8_lossy(&line));
                self.version = metadata.resource_version;
                return Ok(metadata.name);
            }
            let frame = timeout(PATIENCE, self.body.frame()).await;
            match frame.with_context(|| format!("nothing has come from {} for {PATIENCE:?}", self.path))? {
                Some(frame) => self.unread.extend_from_slice(&frame?.into_data().unwrap_or_default()),
                None => (self.body, self.unread) = (open(self.user, &self.path, &self.version).await?, BytesMut::new()),
            }
        }
    }

    /// Returns once this many different pods have been seen.
    pub async fn until_seen(&mut self, count: usize) -> Result<()> {
        let mut seen = HashSet::new();
        while seen.len() < count {
            seen.insert(self.next().await?);
        }
        Ok(())
    }
}

async fn open(user: &User, path: &str, version: &str) -> Result<Incoming> {
    let path = format!("{path}&watch=1&resourceVersion={version}");
    user.connect(false).await?.open(Method::GET, &path, JSON, Bytes::new()).await
}
