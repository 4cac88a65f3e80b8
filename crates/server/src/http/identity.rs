//! Whom a request comes from.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use coracle_api::{ApiError, Kind, Time, certificates::CertificateSigningRequest, core::Node};
use coracle_pki::{Error, bearer_token, fingerprint, validity};
use coracle_rules::membership::{KEY_ANNOTATION, NODE_USER_PREFIX};
use http::{Method, header, request::Parts};
use rustls::pki_types::CertificateDer;

use super::{Gateway, diagnostics, health, route};
use crate::{
    Caller,
    access::memo::{Kept, Memo},
    apart::apart,
    authentication::Rejection,
};

const REMEMBERED: Duration = Duration::from_secs(600);

/// The other end of a connection.
pub struct Peer {
    pub address: SocketAddr,
    certificate: Option<Arc<Certificate>>,
}

/// What has been read from those shown lately, which a client's connections share.
pub type Certificates = Memo<Arc<Certificate>, Error>;

pub struct Certificate {
    holder: Arc<Caller>,
    /// The last second in which it is valid. The handshake does not check that, and a connection may outlast it.
    expiry: i64,
    fingerprint: String,
}

/// These are answered without etcd too.
fn is_about_this_server(path: &str) -> bool {
    health::handles(path) || diagnostics::handles(path) || path == "/version"
}

impl Gateway {
    /// The handshake has verified `shown`.
    pub(super) async fn peer(
        &self,
        address: SocketAddr,
        shown: Option<&CertificateDer<'_>>,
    ) -> Result<Peer, Arc<Error>> {
        let Some(der) = shown else { return Ok(Peer { address, certificate: None }) };
        let read = async {
            let (holder, expiry) = (Caller::certified(der)?.into(), *validity(der)?.end());
            let value = Arc::new(Certificate { holder, expiry, fingerprint: fingerprint(der)? });
            Ok(Kept { value, lifetime: REMEMBERED, bytes: der.len() })
        };
        Ok(Peer { address, certificate: Some(apart(self.certificates.recall(&[der], read)).await?) })
    }

    pub(super) async fn identify(&self, peer: &Peer, request: &Parts) -> Result<Arc<Caller>, ApiError> {
        // From here on the request sees what other servers have acknowledged: accounts and roles as well as objects.
        if self.pipeline.store.is_shared() && !is_about_this_server(request.uri.path()) {
            self.pipeline.store.catch_up().await.map_err(ApiError::unavailable)?;
        }
        let caller = self.authenticate(peer, request).await.map_err(|cause| {
            tracing::debug!(peer = %peer.address, cause, "cannot authenticate a request");
            ApiError::unauthorized()
        })?;
        peer.certificate.as_ref().map_or(Ok(()), |certificate| self.refuse_namesake(certificate, request))?;
        Ok(caller)
    }

    /// A credential that does not hold is refused, and is not taken for the lack of one.
    async fn authenticate(&self, peer: &Peer, request: &Parts) -> Result<Arc<Caller>, Rejection> {
        let token = request.headers.get(header::AUTHORIZATION).and_then(|value| bearer_token(value.as_bytes()));
        match (&peer.certificate, token, Time::now()) {
            (Some(it), _, now) if now.seconds() <= it.expiry || self.is_renewal(it, request) => Ok(it.holder.clone()),
            (_, Some(token), now) => Ok(apart(self.pipeline.authenticate(token, &[], now)).await?.caller),
            (Some(_), ..) => Err(Some("the certificate has expired".into())),
            _ if self.pipeline.access.authenticator.admits_anonymous(request.uri.path()) => {
                Ok(Caller::anonymous().into())
            }
            _ => Err(None),
        }
    }

    /// A machine that was off for too long may ask for a new certificate for as long as its Node names its key.
    fn is_renewal(&self, expired: &Certificate, request: &Parts) -> bool {
        is_about::<CertificateSigningRequest>(request) && self.has_key_of_its_node(expired) == Some(true)
    }

    /// A certificate may have been got for a name before its machine joined, or kept from an earlier machine of that
    /// name. Its holder may only read the Node, from which it learns that the name is taken.
    fn refuse_namesake(&self, certificate: &Certificate, request: &Parts) -> Result<(), ApiError> {
        let is_namesake = self.has_key_of_its_node(certificate) == Some(false);
        if is_namesake && !(request.method == Method::GET && is_about::<Node>(request)) {
            let name = certificate.holder.user.username.trim_start_matches(NODE_USER_PREFIX);
            return Err(ApiError::forbidden(Node::RESOURCE, name, "another machine is the node of that name"));
        }
        Ok(())
    }

    /// `None` unless it is the certificate of a node whose Node names a key.
    fn has_key_of_its_node(&self, certificate: &Certificate) -> Option<bool> {
        let name = certificate.holder.user.username.strip_prefix(NODE_USER_PREFIX)?;
        let node = self.pipeline.catalog.stored::<Node>("", name)?;
        node.meta().annotation(KEY_ANNOTATION).map(|key| key == certificate.fingerprint)
    }
}

fn is_about<K: Kind>(request: &Parts) -> bool {
    route::parse(request.uri.path()).is_some_and(|it| it.target.resource == K::RESOURCE.into())
}
