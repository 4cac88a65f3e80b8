//! `metrics.k8s.io`, answered from what the nodes say when someone asks. An APIService for it takes its place.
//!
//! It has no APIService of its own, which would be in the way of installing metrics-server.

mod summary;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use coracle_api::core::{Node, Pod};
use coracle_api::meta::{APIResource, APIResourceList, ListOptions, ObjectMeta, Verbs};
use coracle_api::metrics::{ContainerMetrics, NodeMetrics, NodeMetricsList, PodMetrics, PodMetricsList};
use coracle_api::request::{ResourceName, Target};
use coracle_api::selector::{FieldReader, Selector, parse_fields};
use coracle_api::{ApiError, Described, Kind, Message, Object, Time};
use coracle_store::Range;
use futures_util::{StreamExt, stream};
use http::{Request, uri::Scheme};
use http_body_util::{BodyExt, Limited};
use moka::future::Cache;

use self::summary::Usage;
use crate::http::node_api;
use crate::pipeline::Pipeline;
use crate::relay::{self, AnyError, Relay};

pub const GROUP: &str = "metrics.k8s.io";
pub const VERSION: &str = "v1beta1";

/// Many autoscalers share one question to each node, and one wait for a node that is down.
const FRESH_FOR: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(10);
const NODES_AT_ONCE: usize = 64;
const MAX_SUMMARY_BYTES: usize = 16 << 20;
const MAX_CACHED_PODS: u64 = 200_000;

static NODE_NAME: LazyLock<FieldReader> =
    LazyLock::new(|| FieldReader::new(Pod::TYPE, "spec.nodeName").expect("the table has the field"));

#[derive(Default)]
pub struct Scraper {
    /// Set once the server serves.
    pub to_nodes: OnceLock<Relay>,
    /// By the name of the node. `None` if it did not answer.
    recent: OnceLock<Cache<String, Option<Arc<Usage>>>>,
}

pub fn resource_list() -> APIResourceList {
    let resource = |(name, kind, namespaced): (&str, &str, bool)| APIResource {
        name: name.into(),
        kind: kind.into(),
        namespaced,
        verbs: Verbs { items: vec!["get".into(), "list".into()] },
        ..APIResource::default()
    };
    let resources = [("nodes", NodeMetrics::TYPE.kind, false), ("pods", PodMetrics::TYPE.kind, true)].map(resource);
    APIResourceList { group_version: format!("{GROUP}/{VERSION}"), resources: resources.into() }
}

impl Pipeline {
    pub fn serves_usage_at(&self, ResourceName { group, version, .. }: &ResourceName) -> bool {
        group == GROUP && version == VERSION && self.serves_usage()
    }

    /// The caller has been authorized.
    pub async fn usage(
        &self,
        verb: &str,
        target: &Target,
        options: &ListOptions,
    ) -> Result<Box<dyn Message>, ApiError> {
        let resource = match (&*target.resource.plural, &*target.namespace, &*target.subresource) {
            ("nodes", "", "") => Node::RESOURCE,
            ("pods", _, "") => Pod::RESOURCE,
            _ => return Err(ApiError::no_such_path()),
        };
        if !matches!(verb, "get" | "list") {
            return Err(ApiError::method_not_allowed(format!("{verb} is not supported on {}.{GROUP}", resource.name)));
        }
        let (collection, name) = (&self.catalog.of(resource).collection, &target.name);
        let subjects = if name.is_empty() {
            let (snapshot, is_selected) = (collection.snapshot(), selection(options)?);
            snapshot.iter(&Range::namespace(&target.namespace)).filter(|it| is_selected(it)).cloned().collect()
        } else {
            vec![collection.get(&target.namespace, name).ok_or_else(|| ApiError::not_found(resource, name))?]
        };
        let unmeasured = || ApiError::new(404, "NotFound", format!("there are no metrics of {name:?} yet"));
        Ok(if resource == Node::RESOURCE {
            let mut items = self.usage_of_nodes(&subjects).await;
            match name.is_empty() {
                true => Box::new(NodeMetricsList { items, ..Default::default() }),
                false => Box::new(items.pop().ok_or_else(unmeasured)?),
            }
        } else {
            let mut items = self.usage_of_pods(&subjects).await;
            match name.is_empty() {
                true => Box::new(PodMetricsList { items, ..Default::default() }),
                false => Box::new(items.pop().ok_or_else(unmeasured)?),
            }
        })
    }

    async fn usage_of_nodes(&self, nodes: &[Object]) -> Vec<NodeMetrics> {
        let mut found = self.scrape_all(nodes.iter().map(|node| node.name().into()).collect()).await;
        let metrics = |node: &Object| {
            let summary::Measured { timestamp, window, usage } = found.remove(node.name())?.node.clone()?;
            Some(NodeMetrics { metadata: metadata(node), timestamp, window, usage })
        };
        nodes.iter().filter_map(metrics).collect()
    }

    /// A node is believed only about its own pods.
    async fn usage_of_pods(&self, pods: &[Object]) -> Vec<PodMetrics> {
        let found = self.scrape_all(pods.iter().map(|pod| NODE_NAME.read(pod).into_owned()).collect()).await;
        let metrics = |pod: &Object| {
            let containers =
                found.get(&*NODE_NAME.read(pod))?.pods.get(&(pod.namespace().into(), pod.name().into()))?;
            let (_, youngest) = containers.iter().min_by_key(|(_, measured)| measured.window)?;
            let each =
                containers.iter().map(|(name, it)| ContainerMetrics { name: name.clone(), usage: it.usage.clone() });
            let (timestamp, window) = (youngest.timestamp, youngest.window);
            Some(PodMetrics { metadata: metadata(pod), timestamp, window, containers: each.collect() })
        };
        pods.iter().filter_map(metrics).collect()
    }

    async fn scrape_all(&self, nodes: BTreeSet<String>) -> HashMap<String, Arc<Usage>> {
        let recent = self.scraper.recent.get_or_init(|| {
            let weigh =
                |_: &String, usage: &Option<Arc<Usage>>| usage.as_ref().map_or(0, |it| it.pods.len() as u32) + 1;
            Cache::builder().max_capacity(MAX_CACHED_PODS).weigher(weigh).time_to_live(FRESH_FOR).build()
        });
        let scrapes = stream::iter(nodes).map(|name| async move {
            let scrape = async {
                let scraped =
                    tokio::time::timeout(PATIENCE, self.scrape(&name)).await.unwrap_or_else(|late| Err(late.into()));
                scraped
                    .inspect_err(|error| tracing::debug!(node = name, error, "no usage from a node"))
                    .ok()
                    .map(Arc::new)
            };
            let usage = recent.get_with_by_ref(&name, scrape).await?;
            Some((name, usage))
        });
        scrapes.buffer_unordered(NODES_AT_ONCE).filter_map(std::future::ready).collect().await
    }

    async fn scrape(&self, name: &str) -> Result<Usage, AnyError> {
        let node: Node = self.catalog.get("", name)?.ok_or("it does not exist")?;
        if node.status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "Unknown") {
            return Err("it has stopped reporting".into());
        }
        let (address, relay) =
            (node_api(&self.catalog, name)?, self.scraper.to_nodes.get().ok_or("the server is starting")?);
        let request = Request::get("/stats/summary?only_cpu_and_memory=true").body(relay::whole(Bytes::new()))?;
        let answer = relay.send(Scheme::HTTPS, &address, request).await?;
        if !answer.status().is_success() {
            return Err(format!("it answered {}", answer.status()).into());
        }
        Ok(Usage::parse(&Limited::new(answer.into_body(), MAX_SUMMARY_BYTES).collect().await?.to_bytes())?)
    }
}

fn selection(options: &ListOptions) -> Result<impl Fn(&Object) -> bool + use<>, ApiError> {
    let labels: Selector = options.label_selector.parse().map_err(ApiError::bad_request)?;
    let mut fields = Vec::new();
    for term in parse_fields(&options.field_selector).map_err(ApiError::bad_request)? {
        let read: fn(&Object) -> &str = match &*term.field {
            "metadata.name" => Object::name,
            "metadata.namespace" => Object::namespace,
            other => return Err(ApiError::bad_request(format!("field label not supported: {other}"))),
        };
        fields.push((term, read));
    }
    Ok(move |object: &Object| {
        labels.matches_object(object) && fields.iter().all(|(term, read)| (read(object) == term.value) == term.equal)
    })
}

fn metadata(subject: &Object) -> ObjectMeta {
    ObjectMeta {
        name: subject.name().into(),
        namespace: subject.namespace().into(),
        labels: subject.meta().labels().map(|(key, value)| (key.into(), value.into())).collect(),
        creation_timestamp: Some(Time::now()),
        ..ObjectMeta::default()
    }
}
