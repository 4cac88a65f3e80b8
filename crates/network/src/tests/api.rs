//! Just enough of an API server to feed the informers.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use coracle_api::core::Service;
use coracle_api::discovery::EndpointSlice;
use coracle_api::request::{Action, Body, Page, Reply, Request, WatchEvent};
use coracle_api::{ApiError, Described, Kind, Object, Revision, json, yaml};
use coracle_client::{Discovery, Key, Transport};
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::watch;

/// Every event so far with its resource. An event's revision is its position, from 1.
type History = Vec<(String, WatchEvent)>;

#[derive(Default)]
pub struct FakeApi {
    objects: Mutex<BTreeMap<(String, Key), Object>>,
    history: watch::Sender<History>,
}

impl FakeApi {
    pub fn put<K: Kind>(&self, object: &K) {
        self.store(K::RESOURCE.name, &Object::new(object));
    }

    pub fn delete<K: Kind>(&self, namespace: &str, name: &str) {
        let mut objects = self.objects.lock();
        let object = objects.remove(&(K::RESOURCE.name.into(), Key::new(namespace, name))).unwrap();
        self.record(K::RESOURCE.name, &object, WatchEvent::Deleted);
    }

    pub fn get<K: Kind>(&self, namespace: &str, name: &str) -> Option<K> {
        self.objects.lock().get(&(K::RESOURCE.name.into(), Key::new(namespace, name))).map(|it| it.decode().unwrap())
    }

    pub fn all<K: Kind>(&self) -> Vec<K> {
        self.list(K::RESOURCE.name).items.iter().map(|it| it.decode().unwrap()).collect()
    }

    fn store(&self, resource: &str, object: &Object) -> Object {
        let mut objects = self.objects.lock();
        let object = self.record(resource, object, WatchEvent::Modified);
        objects.insert((resource.into(), Key::of(&object)), object.clone());
        object
    }

    fn record(&self, resource: &str, object: &Object, event: fn(Object) -> WatchEvent) -> Object {
        let revision: Revision = (self.history.borrow().len() + 1).to_string().parse().unwrap();
        let object = Object::stamp(&object.unstamped(), revision);
        self.history.send_modify(|history| history.push((resource.into(), event(object.clone()))));
        object
    }

    fn list(&self, resource: &str) -> Page {
        let (objects, mut page) = (self.objects.lock(), Page::default());
        page.metadata.resource_version = self.history.borrow().len().to_string();
        page.items = objects.iter().filter(|((of, _), _)| of == resource).map(|(_, object)| object.clone()).collect();
        page
    }

    fn watch(&self, resource: String, seen: usize) -> Reply {
        let events = stream::unfold((self.history.subscribe(), seen), async |(mut history, seen)| {
            let next = history.wait_for(|history| history.len() > seen).await.ok()?[seen].clone();
            Some((next, (history, seen + 1)))
        });
        Reply::Watch(events.filter_map(move |(of, event)| future::ready((of == resource).then_some(Ok(event)))).boxed())
    }
}

impl Transport for FakeApi {
    fn call(&self, Request { target, action }: Request) -> BoxFuture<'_, Result<Reply, ApiError>> {
        let resource = target.resource.plural;
        let reply = match action {
            Action::List(_) => Reply::Page(self.list(&resource)),
            Action::Watch(options) => self.watch(resource.into(), options.resource_version.parse().unwrap()),
            Action::Create(Body::Typed(new), _) => Reply::Created(self.store(&resource, &Object::new(&*new))),
            Action::Update(Body::Typed(new), _) => Reply::Object(self.store(&resource, &Object::new(&*new))),
            other => panic!("unexpected request: {other:?}"),
        };
        future::ok(reply).boxed()
    }

    fn discover(&self) -> BoxFuture<'_, Result<Discovery, ApiError>> {
        future::ok(Discovery::built_in()).boxed()
    }
}

pub fn parse<K: Described>(text: &str) -> K {
    json::from_value(&yaml::parse(text.as_bytes()).unwrap().0).unwrap()
}

/// A Service in the namespace `shop`. `spec` is the inside of a YAML flow mapping.
pub fn service(name: &str, spec: &str) -> Service {
    let mut service: Service = parse(&format!("{{metadata: {{namespace: shop, name: {name}}}, spec: {{{spec}}}}}"));
    if service.spec.cluster_ips.is_empty() {
        service.spec.cluster_ips = vec![service.spec.cluster_ip.clone()];
    }
    service
}

/// A slice for the Service whose name is `name` up to the first hyphen.
pub fn slice(name: &str, content: &str) -> EndpointSlice {
    let labels = format!("{{kubernetes.io/service-name: {}}}", name.split('-').next().unwrap());
    parse(&format!("{{metadata: {{namespace: shop, name: {name}, labels: {labels}}}, {content}}}"))
}

/// A slice with one endpoint that serves the ports `tcp` and `udp`.
pub fn slice_to(name: &str, endpoint: SocketAddr) -> EndpointSlice {
    let (address, port) = (endpoint.ip(), endpoint.port());
    let ports = format!("{{name: tcp, port: {port}}}, {{name: udp, protocol: UDP, port: {port}}}");
    slice(name, &format!("ports: [{ports}], endpoints: [{{addresses: ['{address}']}}]"))
}
