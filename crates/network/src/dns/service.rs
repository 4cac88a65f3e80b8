//! The Service `kube-system/kube-dns`, which reserves the DNS address and lets programs find it.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::IntOrString;
use coracle_api::core::{Service, ServicePort, ServiceSpec};
use coracle_api::meta::ObjectMeta;
use coracle_client::{Backoff, Cache, Client, Key};
use tokio::sync::Notify;

use super::PORT;
use crate::catalog;

pub const NAMESPACE: &str = "kube-system";
pub const NAME: &str = "kube-dns";
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(60) };

/// Creates the Service whenever it is missing. One that exists is left as it is.
pub async fn keep_service(client: &Client, services: &Cache<Arc<catalog::Service>>, address: IpAddr) -> Infallible {
    let deleted = Arc::new(Notify::new());
    let notify = deleted.clone();
    services.on_change(move |old, new| {
        if new.is_none() && old.is_some_and(|old| old.key == Key::new(NAMESPACE, NAME)) {
            notify.notify_one();
        }
    });
    loop {
        for failures in (0..).take_while(|_| services.get(&Key::new(NAMESPACE, NAME)).is_none()) {
            match client.api(NAMESPACE).create(&manifest(address)).await {
                Err(error) if !error.is_already_exists() => {
                    tracing::warn!("cannot create the Service {NAMESPACE}/{NAME}: {error}");
                    tokio::time::sleep(RETRY.delay(failures)).await;
                }
                _ => break,
            }
        }
        deleted.notified().await;
    }
}

fn manifest(address: IpAddr) -> Service {
    let port = |name: &str, protocol: &str| ServicePort {
        name: name.into(),
        protocol: protocol.into(),
        port: PORT.into(),
        target_port: IntOrString::Int(PORT.into()),
        ..ServicePort::default()
    };
    let labels = [("k8s-app", NAME), ("kubernetes.io/cluster-service", "true")];
    let labels = labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    Service {
        metadata: ObjectMeta { namespace: NAMESPACE.into(), name: NAME.into(), labels, ..ObjectMeta::default() },
        spec: ServiceSpec {
            cluster_ip: address.to_string(),
            cluster_ips: vec![address.to_string()],
            ports: vec![port("dns", "UDP"), port("dns-tcp", "TCP")],
            ..ServiceSpec::default()
        },
        ..Service::default()
    }
}
