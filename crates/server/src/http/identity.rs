//! Whom a request comes from.

use std::{net::SocketAddr, sync::Arc};

use coracle_api::{ApiError, Time};
use coracle_pki::{Error, validity};
use http::{header, request::Parts};
use rustls::pki_types::CertificateDer;

use super::Gateway;
use crate::Caller;

/// The other end of a connection.
pub struct Peer {
    pub address: SocketAddr,
    /// The holder of its certificate, and the last second in which that is valid. A connection may outlast it.
    certified: Option<(Arc<Caller>, i64)>,
}

impl Peer {
    /// The handshake has verified `certificate`.
    pub fn new(address: SocketAddr, certificate: Option<&CertificateDer>) -> Result<Self, Error> {
        let holder = |der: &CertificateDer| Ok::<_, Error>((Caller::certified(der)?.into(), *validity(der)?.end()));
        Ok(Self { address, certified: certificate.map(holder).transpose()? })
    }
}

impl Gateway {
    pub(super) async fn identify(&self, peer: &Peer, request: &Parts) -> Result<Arc<Caller>, ApiError> {
        if request.headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
            return Err(ApiError::new(403, "Forbidden", "this server does not support impersonation"));
        }
        match &peer.certified {
            Some((holder, expiry)) if Time::now().seconds() <= *expiry => Ok(holder.clone()),
            None if !request.headers.contains_key(header::AUTHORIZATION) => Ok(Caller::anonymous().into()),
            _ => {
                tracing::debug!(peer = %peer.address, "cannot authenticate a request");
                Err(ApiError::unauthorized())
            }
        }
    }
}
