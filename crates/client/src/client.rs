//! The client, and what it needs of a transport.

use std::sync::Arc;

use coracle_api::request::{Action, Reply, Request, ResourceName, Target};
use coracle_api::{ApiError, Kind};
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::{Api, Collection, Discovery};

/// Carries requests to an API server, on behalf of one user.
pub trait Transport: Send + Sync {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, ApiError>>;

    /// What the server serves at present.
    fn discover(&self) -> BoxFuture<'_, Result<Discovery, ApiError>>;

    /// Reads from an API whose answers are not objects, such as those of metrics.
    fn read_json(&self, _: JsonRead) -> BoxFuture<'_, Result<Value, ApiError>> {
        Box::pin(async { Err(ApiError::no_such_path()) })
    }
}

/// A GET with parameters of its own.
#[derive(Debug)]
pub struct JsonRead {
    pub target: Target,
    pub query: Vec<(String, String)>,
}

/// A way to an API server. Clones share the transport.
#[derive(Clone)]
pub struct Client(Arc<dyn Transport>);

impl Client {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        Self(transport)
    }

    /// The objects of one kind. An empty namespace means all namespaces, or none for a kind of the cluster's scope.
    pub fn api<K: Kind>(&self, namespace: &str) -> Api<K> {
        Api::new(self.collection(K::RESOURCE, namespace))
    }

    /// The same for a resource that is named at run time.
    pub fn collection(&self, resource: impl Into<ResourceName>, namespace: &str) -> Collection {
        Collection::new(self.clone(), resource.into(), namespace)
    }

    pub async fn call(&self, request: Request) -> Result<Reply, ApiError> {
        check_names(&request)?;
        self.0.call(request).await
    }

    pub async fn read_json(&self, read: JsonRead) -> Result<Value, ApiError> {
        let Target { resource, namespace, name, subresource } = &read.target;
        check_segments(&[&resource.plural, namespace, name, subresource])?;
        self.0.read_json(read).await
    }

    pub async fn discover(&self) -> Result<Discovery, ApiError> {
        self.0.discover().await
    }
}

/// Names often come from users' objects. One that changes the shape of the path would make this another request:
/// a delete without a name deletes the whole collection.
fn check_names(Request { target, action }: &Request) -> Result<(), ApiError> {
    let needs_name = matches!(action, Action::Get | Action::Update(..) | Action::Patch(..) | Action::Delete(_));
    if target.name.is_empty() && (needs_name || !target.subresource.is_empty()) {
        return Err(ApiError::bad_request(format_args!("a {} request needs a name", action.verb())));
    }
    check_segments(&[&target.namespace, &target.name])
}

fn check_segments(names: &[&str]) -> Result<(), ApiError> {
    match names.iter().find(|name| !is_path_segment(name)) {
        Some(name) => Err(ApiError::bad_request(format_args!("{name:?} cannot be the name of an object"))),
        None => Ok(()),
    }
}

fn is_path_segment(name: &str) -> bool {
    !matches!(name, "." | "..") && !name.contains(['/', '%'])
}

#[cfg(test)]
mod tests {
    use coracle_api::core::Pod;
    use coracle_api::meta::DeleteOptions;

    use crate::scripted::Script;

    #[tokio::test]
    async fn a_name_that_would_change_the_path_is_never_sent() {
        let (client, _script) = Script::new();
        for (namespace, name) in [("a", ""), ("a", ".."), ("a", "b/status"), ("a/pods/b", "c"), ("a", "%2e")] {
            let error = client.api::<Pod>(namespace).delete(name, DeleteOptions::default()).await.unwrap_err();
            assert_eq!(error.code(), 400, "{namespace} {name}");
        }
    }
}
