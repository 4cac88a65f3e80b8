//! The way to a webhook, for admission and for conversion.

use std::{sync::OnceLock, time::Duration};

use bytes::Bytes;

use crate::{
    outbound::{Outbound, Settings},
    services::{ServicePort, Services},
};

pub struct Remote {
    services: Services,
    service: Option<ServicePort>,
    /// For a Service, only the path.
    url: String,
    ca_bundle: Vec<u8>,
    /// Made on first use, since most webhooks of a cluster are seldom called.
    client: OnceLock<Result<Outbound, String>>,
}

impl Remote {
    /// `service`, with its path, is used if it is given, and otherwise `url`.
    pub fn new(
        services: &Services,
        url: Option<&str>,
        service: Option<(ServicePort, Option<&str>)>,
        ca_bundle: &[u8],
    ) -> Self {
        let (service, url) = service.map_or((None, url), |(service, path)| (Some(service), path));
        let url = url.unwrap_or_default().replace(' ', "%20");
        Self { services: services.clone(), service, url, ca_bundle: ca_bundle.into(), client: OnceLock::new() }
    }

    /// Sends JSON, and tells the webhook how long it has.
    pub async fn post(&self, body: Bytes, timeout: Duration) -> Result<Bytes, String> {
        let path = format!("{}?timeout={}s", self.url, timeout.as_secs());
        let failed = |cause: String| match &self.service {
            Some(service) => format!("Post \"https://{}:{}{path}\": {cause}", service.server_name(), service.port),
            None => format!("Post \"{path}\": {cause}"),
        };
        let url = match self.service.as_ref().map(|service| self.services.resolve(service)) {
            Some(address) => format!("https://{}{path}", address.map_err(|cause| failed(cause.to_string()))?),
            None => path.clone(),
        };
        let client = self.client.get_or_init(|| self.connector()).as_ref().map_err(|cause| failed(cause.clone()))?;
        client.post_json(&url, body, timeout).await.map_err(|cause| failed(cause.to_string()))
    }

    fn connector(&self) -> Result<Outbound, String> {
        let name = self.service.as_ref().map(ServicePort::server_name);
        let settings = Settings { ca_bundle: &self.ca_bundle, server_name: name.as_deref(), ..Settings::default() };
        Outbound::new(settings).map_err(|cause| cause.to_string())
    }
}
