//! Reads metrics from the three APIs that serve them: those of resources, of custom and of external metrics.

use std::collections::BTreeMap;

use coracle_api::autoscaling::{CrossVersionObjectReference, MetricIdentifier, MetricSpec};
use coracle_api::metrics::PodMetricsList;
use coracle_api::request::{ResourceName, Target};
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Quantity, Time, json};
use coracle_client::{Client, JsonRead};
use serde_json::Value;

use crate::catalog::Catalog;

/// Values are in thousandths.
#[derive(Debug, PartialEq, Eq)]
pub enum Reading {
    /// By the name of the pod.
    OfPods(BTreeMap<String, PodValue>),
    Total(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodValue {
    pub millis: i64,
    /// When the window began over which it was measured.
    pub since: Time,
}

pub struct Sources<'a> {
    pub client: &'a Client,
    pub catalog: &'a Catalog,
    pub namespace: &'a str,
    /// Selects the target's pods.
    pub selector: &'a Selector,
}

pub fn resource_of(catalog: &Catalog, object: &CrossVersionObjectReference) -> Result<ResourceName, String> {
    let group = object.api_version.split_once('/').map_or("", |(group, _)| group);
    let served = catalog.find_kind(group, &object.kind);
    served.map(|served| served.name).ok_or_else(|| format!("no matches for kind {:?} in group {group:?}", object.kind))
}

impl Sources<'_> {
    pub async fn read(&self, metric: &MetricSpec) -> Result<Reading, String> {
        if let Some(source) = &metric.resource {
            self.resource(&source.name, None).await
        } else if let Some(source) = &metric.container_resource {
            self.resource(&source.name, Some(&source.container)).await
        } else if let Some(source) = &metric.pods {
            let value = |(name, millis)| (name, PodValue { millis, since: Time::default() });
            Ok(Reading::OfPods(self.custom("pods", "*", &source.metric).await?.into_iter().map(value).collect()))
        } else if let Some(source) = &metric.object {
            let object = &source.described_object;
            let ResourceName { group, plural, .. } = resource_of(self.catalog, object)?;
            let values = match (&*group, &*plural) {
                // An autoscaler may not look beyond its own namespace, whichever one it names.
                ("", "namespaces") => self.custom("metrics", "", &source.metric).await?,
                ("", _) => self.custom(&plural, &object.name, &source.metric).await?,
                _ => self.custom(&format!("{plural}.{group}"), &object.name, &source.metric).await?,
            };
            Ok(total(values))
        } else if let Some(source) = &metric.external {
            let target = self.target("external.metrics.k8s.io", "v1beta1", &source.metric.name);
            let answer = self.get(target, [("labelSelector", metric_selector(&source.metric)?)]).await;
            values("external", answer).map(total)
        } else {
            Err(format!("unknown metric source type {:?}", metric.r#type))
        }
    }

    async fn resource(&self, resource: &str, container: Option<&str>) -> Result<Reading, String> {
        let target = self.target("metrics.k8s.io", "v1beta1", "pods");
        let answer = self.get(target, [("labelSelector", self.selector.to_string())]).await;
        let list =
            answer.and_then(|list| Ok(json::from_value(&list)?)).map_err(|error| unreachable("resource", &error))?;
        of_resource(list, resource, container)
    }

    /// Adapters serve either version or both.
    async fn custom(
        &self,
        resource: &str,
        name: &str,
        metric: &MetricIdentifier,
    ) -> Result<Vec<(String, i64)>, String> {
        let pods = if name == "*" { self.selector.to_string() } else { String::new() };
        let query = [("labelSelector", pods), ("metricLabelSelector", metric_selector(metric)?)];
        let ask = |version| {
            let mut target = self.target("custom.metrics.k8s.io", version, resource);
            match name {
                "" => target.name.clone_from(&metric.name),
                _ => (target.name, target.subresource) = (name.into(), metric.name.clone().into()),
            }
            self.get(target, query.clone())
        };
        let answer = match ask("v1beta2").await {
            Err(newer) if newer.is_not_found() => {
                ask("v1beta1").await.map_err(|older| if older == ApiError::no_such_path() { newer } else { older })
            }
            answer => answer,
        };
        values("custom", answer)
    }

    fn target(&self, group: &'static str, version: &'static str, plural: &str) -> Target {
        let resource = ResourceName { group: group.into(), version: version.into(), plural: plural.to_owned().into() };
        Target::new(resource, self.namespace, "")
    }

    async fn get<const N: usize>(&self, target: Target, query: [(&str, String); N]) -> Result<Value, ApiError> {
        let query = query.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.into(), value));
        self.client.read_json(JsonRead { target, query: query.collect() }).await
    }
}

fn metric_selector(metric: &MetricIdentifier) -> Result<String, String> {
    let selector = metric.selector.as_deref().map(Selector::try_from).transpose();
    Ok(selector.map_err(|error| format!("the metric's selector is faulty: {error}"))?.unwrap_or_default().to_string())
}

fn unreachable(api: &str, error: &ApiError) -> String {
    format!("unable to fetch metrics from {api} metrics API: {error}")
}

fn unless_empty<T>(api: &str, values: Vec<T>) -> Result<Vec<T>, String> {
    if values.is_empty() { Err(format!("no metrics returned from {api} metrics API")) } else { Ok(values) }
}

/// A pod that lacks the resource in one of the containers that count has no value.
pub(super) fn of_resource(list: PodMetricsList, resource: &str, container: Option<&str>) -> Result<Reading, String> {
    let values = unless_empty("resource", list.items)?.into_iter().filter_map(|pod| {
        let counted = pod.containers.iter().filter(|it| container.is_none_or(|name| it.name == name));
        let amounts: Vec<_> = counted.map(|it| it.usage.get(resource).copied()).collect::<Option<_>>()?;
        let millis = amounts.into_iter().map(Quantity::milli_value).reduce(i64::saturating_add)?;
        let since = pod.timestamp.unwrap_or_default().plus_seconds(-pod.window.0 / 1_000_000_000);
        Some((pod.metadata.name, PodValue { millis, since }))
    });
    Ok(Reading::OfPods(values.collect()))
}

/// The values of a list of custom or external metrics, each with the name of its object if it has one.
pub(super) fn values(api: &str, answer: Result<Value, ApiError>) -> Result<Vec<(String, i64)>, String> {
    let list = answer.map_err(|error| unreachable(api, &error))?;
    let value = |item: &Value| {
        let text = item["value"].as_str().map_or_else(|| item["value"].to_string(), String::from);
        let amount: Quantity = text.parse().map_err(|_| format!("the {api} metrics API gave {text:?} as a value"))?;
        Ok((item["describedObject"]["name"].as_str().unwrap_or_default().to_owned(), amount.milli_value()))
    };
    unless_empty(api, list["items"].as_array().into_iter().flatten().map(value).collect::<Result<_, String>>()?)
}

fn total(values: Vec<(String, i64)>) -> Reading {
    Reading::Total(values.into_iter().map(|(_, millis)| millis).fold(0, i64::saturating_add))
}
