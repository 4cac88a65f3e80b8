//! A node's half: keeps the listeners and their routes in step with the API.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Backoff, Client, Informers, Recorder, reference_to};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::backends::Backends;
use crate::certificates::{ByHost, Certificates, Secrets};
use crate::forward::Forwarder;
use crate::ingresses::{Ingresses, Served};
use crate::listen::Listeners;
use crate::routes::Routes;

/// Nothing reports that another program has let go of a port.
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(15) };

/// Serves the Ingresses of the built-in class on ports 80 and 443, for as long as there are any.
pub async fn serve(client: Client, node_name: &str) -> Infallible {
    let (informers, changed) = (Informers::new(client.clone()), Arc::default());
    let ingresses = Ingresses::follow(&informers, &changed).await;
    loop {
        while ingresses.served().is_empty() {
            changed.notified().await;
        }
        let mut proxy = Proxy::new(&client, node_name, &informers, &changed).await;
        let mut failures = 0;
        while let Some(served) = Some(ingresses.served()).filter(|served| !served.is_empty()) {
            proxy.secrets.follow(&served, &informers, &changed).await;
            if proxy.update(&served) {
                changed.notified().await;
            } else if timeout(RETRY.delay(failures), changed.notified()).await.is_err() {
                failures += 1;
            }
        }
        proxy.listeners.close().await;
    }
}

struct Proxy {
    node_name: String,
    backends: Backends,
    secrets: Secrets,
    certificates: Arc<Certificates>,
    forwarder: Arc<Forwarder>,
    listeners: Listeners,
    recorder: Recorder,
    /// The uid of an Ingress with a problem that it has been told of and still has.
    told: HashSet<(String, String)>,
}

impl Proxy {
    async fn new(client: &Client, node_name: &str, informers: &Informers, changed: &Arc<Notify>) -> Self {
        let (forwarder, certificates) = (Arc::new(Forwarder::new()), Arc::<Certificates>::default());
        Self {
            node_name: node_name.into(),
            backends: Backends::follow(informers, changed).await,
            secrets: Secrets::default(),
            listeners: Listeners::new(forwarder.clone(), certificates.clone()),
            certificates,
            forwarder,
            recorder: Recorder::new(client.clone(), "ingress", node_name),
            told: HashSet::new(),
        }
    }

    /// Returns whether it listens on both ports.
    fn update(&mut self, served: &[Served]) -> bool {
        let (mut routes, mut certificates, mut problems) = (Routes::default(), ByHost::new(), Vec::new());
        for ingress in served.iter().map(|entry| &entry.summary) {
            let shadowed = routes.add(ingress, |backend| {
                let resolved = self.backends.resolve(&ingress.metadata.namespace, backend);
                resolved.map(Arc::new).map_err(|message| problems.push((ingress, "BadBackend", message))).ok()
            });
            let shadowed = shadowed.iter().map(|rule| format!("An older rule already routes {rule}"));
            problems.extend(shadowed.map(|message| (ingress, "PathTaken", message)));
            let unusable = self.secrets.add(ingress, &mut certificates);
            problems.extend(unusable.into_iter().map(|message| (ingress, "BadCertificate", message)));
        }
        self.forwarder.replace(routes);
        self.certificates.replace(certificates);

        let closed = self.listeners.open();
        for (port, cause) in &closed {
            let message = format!("Node {} cannot listen on port {port}: {cause}", self.node_name);
            problems.extend(served.iter().map(|entry| (&entry.summary, "PortUnavailable", message.clone())));
        }
        let told = std::mem::take(&mut self.told);
        for (ingress, reason, message) in problems {
            let problem = (ingress.metadata.uid.clone(), message);
            if self.told.insert(problem.clone()) && !told.contains(&problem) {
                self.recorder.warning(reference_to(ingress), reason, problem.1);
            }
        }
        closed.is_empty()
    }
}
