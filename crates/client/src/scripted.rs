//! A transport whose replies a test gives one by one, to make faults that a real server rarely shows.

use std::sync::Arc;

use coracle_api::core::ConfigMap;
use coracle_api::meta::{ListMeta, ObjectMeta};
use coracle_api::request::{Page, Reply, Request};
use coracle_api::{ApiError, Object};
use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use crate::{Client, Discovery, Transport};

type Call = (Request, oneshot::Sender<Result<Reply, ApiError>>);

pub struct Script(mpsc::Receiver<Call>);

impl Script {
    pub fn new() -> (Client, Self) {
        let (sender, receiver) = mpsc::channel(1);
        (Client::new(Arc::new(sender)), Self(receiver))
    }

    /// Waits for a request, gives it `reply` and returns it.
    pub async fn answer(&mut self, reply: Result<Reply, ApiError>) -> Request {
        let (request, caller) = self.0.recv().await.unwrap();
        assert!(caller.send(reply).is_ok(), "the caller has left");
        request
    }
}

impl Transport for mpsc::Sender<Call> {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, ApiError>> {
        Box::pin(async {
            let (sender, reply) = oneshot::channel();
            self.send((request, sender)).await.map_err(ApiError::unavailable)?;
            reply.await.map_err(ApiError::unavailable)?
        })
    }

    fn discover(&self) -> BoxFuture<'_, Result<Discovery, ApiError>> {
        Box::pin(async { Ok(Discovery::built_in()) })
    }
}

pub fn config_map(name: &str, revision: u64) -> Object {
    let (name, namespace, resource_version) = (name.into(), "ns".into(), revision.to_string());
    let metadata = ObjectMeta { name, namespace, resource_version, ..Default::default() };
    Object::new(&ConfigMap { metadata, ..Default::default() })
}

pub fn page(items: &[Object], revision: u64) -> Page {
    Page { metadata: ListMeta { resource_version: revision.to_string(), ..Default::default() }, items: items.into() }
}
