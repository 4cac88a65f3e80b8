//! The IPAddress objects, which show every client which addresses are taken and by whom.

use std::{net::IpAddr, time::Duration};

use coracle_api::{
    ApiError, Kind, Object, Time,
    core::Service,
    meta::{DeleteOptions, ObjectMeta},
    networking::{IPAddress, IPAddressSpec, ParentReference},
    request::{Action, Body, Target},
};
use coracle_store::{Filter, Start};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::{Asset, assets, families};
use crate::pipeline::{Pipeline, own_options};

const FAMILY: &str = "ipaddress.kubernetes.io/ip-family";
const MANAGED_BY: &str = "ipaddress.kubernetes.io/managed-by";
const ALLOCATOR: &str = "ipallocator.k8s.io";
const CONCURRENT_REPAIRS: usize = 64;
/// On a shared store, a record without a Service that is younger than this may belong to a write under way.
const GRACE_SECONDS: i64 = 60;

pub(super) async fn create(pipeline: &Pipeline, address: IpAddr, namespace: &str, name: &str) -> Result<(), ApiError> {
    let labels = [(FAMILY.into(), families::name(address).into()), (MANAGED_BY.into(), ALLOCATOR.into())].into();
    let record = IPAddress {
        metadata: ObjectMeta { name: address.to_string(), labels, ..ObjectMeta::default() },
        spec: IPAddressSpec { parent_ref: Some(parent(namespace, name).into()) },
    };
    let action = Action::Create(Body::Typed(Box::new(record)), own_options());
    pipeline.act(Target::new(IPAddress::RESOURCE, "", ""), action).await.map(drop)
}

/// Leaves a record that belongs to something else.
pub(super) async fn remove(pipeline: &Pipeline, address: IpAddr, namespace: &str, name: &str) -> Result<(), ApiError> {
    match pipeline.catalog.get::<IPAddress>("", &address.to_string())? {
        Some(record) if record.spec.parent_ref.as_deref() == Some(&parent(namespace, name)) => {
            delete(pipeline, &record).await
        }
        _ => Ok(()),
    }
}

/// Makes the records agree with the Services. Unless the store is shared, no Service may be written meanwhile.
pub async fn repair(pipeline: &Pipeline) -> Result<(), ApiError> {
    let (catalog, settled) = (&pipeline.catalog, Time::now().plus_seconds(-GRACE_SECONDS));
    for record in catalog.list::<IPAddress>("")? {
        if record.metadata.labels.get(MANAGED_BY).is_some_and(|by| by == ALLOCATOR)
            && (!pipeline.store.is_shared() || record.metadata.creation_timestamp < Some(settled))
            && holder(pipeline, &record)?.is_none()
        {
            delete(pipeline, &record).await?;
        }
    }
    let services = stream::iter(catalog.list::<Service>("")?);
    let repairs = services.map(|service| async move { create_missing(pipeline, &service).await });
    repairs.buffer_unordered(CONCURRENT_REPAIRS).try_collect().await
}

/// Repairs a while after each change of the records, since a server that dies need never start again.
pub async fn keep_repairing(pipeline: &Pipeline) {
    let records = &pipeline.catalog.of(IPAddress::RESOURCE).collection;
    while pipeline.store.is_open() {
        let revision = pipeline.store.revision();
        sleep(Duration::from_secs(GRACE_SECONDS.unsigned_abs() + 10)).await;
        if repair(pipeline).await.is_ok()
            && let Ok(mut watch) = records.watch(Start::After(revision), Filter::all())
        {
            _ = watch.next().await;
        }
    }
}

/// Makes a deleted record again if its Service still has the address.
pub async fn restore(pipeline: &Pipeline, deleted: &Object) -> Result<(), ApiError> {
    match holder(pipeline, &deleted.decode()?)? {
        Some(service) => create_missing(pipeline, &service).await,
        None => Ok(()),
    }
}

async fn create_missing(pipeline: &Pipeline, service: &Service) -> Result<(), ApiError> {
    let records = &pipeline.catalog.of(IPAddress::RESOURCE).collection;
    for address in assets(&service.spec).iter().filter_map(Asset::address) {
        if records.get("", &address.to_string()).is_none() {
            create(pipeline, address, &service.metadata.namespace, &service.metadata.name).await?;
        }
    }
    Ok(())
}

/// The Service that the record names, if it has that address.
fn holder(pipeline: &Pipeline, record: &IPAddress) -> Result<Option<Service>, ApiError> {
    let named = record.spec.parent_ref.as_deref().filter(|it| **it == parent(&it.namespace, &it.name));
    let (Some(named), Ok(address)) = (named, record.metadata.name.parse()) else { return Ok(None) };
    let service = pipeline.catalog.get::<Service>(&named.namespace, &named.name)?;
    Ok(service.filter(|service| assets(&service.spec).contains(&Asset::Address(address))))
}

async fn delete(pipeline: &Pipeline, record: &IPAddress) -> Result<(), ApiError> {
    let target = Target::new(IPAddress::RESOURCE, "", &record.metadata.name);
    pipeline.act(target, Action::Delete(DeleteOptions::default())).await.map(drop)
}

fn parent(namespace: &str, name: &str) -> ParentReference {
    let (group, resource) = (Service::RESOURCE.group.into(), Service::RESOURCE.name.into());
    ParentReference { group, resource, namespace: namespace.into(), name: name.into() }
}
