//! An aggregated API server, and how it learns who is asking.
//!
//! The user is named in headers, which the other server believes because of the front proxy's client certificate.

use std::{collections::BTreeMap, sync::OnceLock};

use coracle_api::{ApiError, apiregistration::APIServiceSpec, authentication::UserInfo};
use coracle_pki::{Identity, Keys, Renewing, tls};
use http::{HeaderMap, HeaderName, Request, Response, header, uri::Scheme};
use hyper::body::Incoming;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::{
    pipeline::Pipeline,
    relay::{AnyError, Body, Relay},
    services::{Address, ServicePort},
};

const FRONT_PROXY: &str = "front-proxy-client";
const USER: &str = "X-Remote-User";
const UID: &str = "X-Remote-Uid";
const GROUP: &str = "X-Remote-Group";
const EXTRA: &str = "X-Remote-Extra-";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub struct Backend {
    pub(super) service: ServicePort,
    /// Missing if its certificate is not to be checked.
    ca_bundle: Option<Vec<u8>>,
    is_available: bool,
    relay: OnceLock<Result<Relay, String>>,
}

/// The data of the ConfigMap from which aggregated servers learn whom to believe.
pub fn authentication_settings(keys: &Keys) -> BTreeMap<String, String> {
    let list = |only: &str| json!([only]).to_string();
    let settings = [
        ("client-ca-file", keys.authority.certificate_pem().into()),
        ("requestheader-client-ca-file", keys.front_proxy.certificate_pem().into()),
        ("requestheader-allowed-names", list(FRONT_PROXY)),
        ("requestheader-username-headers", list(USER)),
        ("requestheader-uid-headers", list(UID)),
        ("requestheader-group-headers", list(GROUP)),
        ("requestheader-extra-headers-prefix", list(EXTRA)),
    ];
    settings.map(|(key, value)| (key.into(), value)).into()
}

impl Backend {
    pub(super) fn of(spec: &APIServiceSpec, is_available: bool) -> Option<Self> {
        let service = spec.service.as_ref()?;
        Some(Self {
            service: ServicePort::numbered(&service.namespace, &service.name, service.port),
            ca_bundle: (!spec.insecure_skip_tls_verify).then(|| spec.ca_bundle.clone()),
            is_available,
            relay: OnceLock::new(),
        })
    }

    /// Passes on a request that `user` is allowed to make.
    pub async fn serve(
        &self,
        pipeline: &Pipeline,
        user: &UserInfo,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, ApiError> {
        if !self.is_available {
            return Err(ApiError::unavailable("service unavailable"));
        }
        let address = pipeline.services.resolve(&self.service).map_err(ApiError::unavailable)?;
        let answer = self.send(pipeline, &address, user, request).await;
        answer.map_err(|cause| ApiError::unavailable(format!("error trying to reach service: {cause}")))
    }

    pub(super) async fn send(
        &self,
        pipeline: &Pipeline,
        address: &Address,
        user: &UserInfo,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, AnyError> {
        let relay = self.relay.get_or_init(|| self.connector(&pipeline.keys).map_err(|cause| cause.to_string()));
        let relay = relay.as_ref().map_err(String::as_str)?;
        let host = format!("{}:{}", self.service.server_name(), self.service.port);
        request.headers_mut().insert(header::HOST, host.try_into()?);
        name_user(request.headers_mut(), user)?;
        Ok(relay.send(Scheme::HTTPS, address, request).await?)
    }

    fn connector(&self, keys: &Keys) -> Result<Relay, AnyError> {
        let certificate = Renewing::client(&keys.front_proxy, &Identity::new(FRONT_PROXY, &[]))?;
        let tls = match &self.ca_bundle {
            Some(bundle) => tls::outside_client_config(bundle, None)?,
            None => tls::unverified_client_config(None)?,
        };
        Ok(Relay::new(certificate.identify(tls), Some(self.service.server_name().try_into()?)))
    }
}

fn name_user(headers: &mut HeaderMap, user: &UserInfo) -> Result<(), AnyError> {
    let mut add = |name: &str, value: &str| {
        headers.append(HeaderName::try_from(name)?, value.try_into()?);
        Ok::<_, AnyError>(())
    };
    add(USER, &user.username)?;
    if !user.uid.is_empty() {
        add(UID, &user.uid)?;
    }
    user.groups.iter().try_for_each(|group| add(GROUP, group))?;
    user.extra.iter().try_for_each(|(key, values)| {
        let name = format!("{EXTRA}{}", utf8_percent_encode(key, ESCAPED));
        values.items.iter().try_for_each(|value| add(&name, value))
    })
}
