//! Whom a request comes from.

use std::{net::SocketAddr, sync::Arc};

use coracle_api::{ApiError, Time};
use coracle_pki::{Error, bearer_token, validity};
use http::{header, request::Parts};
use rustls::pki_types::CertificateDer;

use super::Gateway;
use crate::{Caller, authentication::Rejection};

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
        self.authenticate(peer, request).await.map_err(|cause| {
            tracing::debug!(peer = %peer.address, cause, "cannot authenticate a request");
            ApiError::unauthorized()
        })
    }

    /// A credential that does not hold is refused, and is not taken for the lack of one.
    async fn authenticate(&self, peer: &Peer, request: &Parts) -> Result<Arc<Caller>, Rejection> {
        let token = request.headers.get(header::AUTHORIZATION).and_then(|value| bearer_token(value.as_bytes()));
        match (&peer.certified, token, Time::now()) {
            (Some((holder, expiry)), _, now) if now.seconds() <= *expiry => Ok(holder.clone()),
            (_, Some(token), now) => Ok(Box::pin(self.pipeline.authenticate(token, &[], now)).await?.caller),
            (Some(_), ..) => Err(Some("the certificate has expired".into())),
            _ if self.pipeline.access.authenticator.admits_anonymous(request.uri.path()) => {
                Ok(Caller::anonymous().into())
            }
            _ => Err(None),
        }
    }
}
