//! A certificate that someone else issues, and that is exchanged while connections are made with it.

use std::sync::{Arc, PoisonError, RwLock};

use rustls::client::ResolvesClientCert;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, ServerConfig, SignatureScheme};

use crate::tls::{self, ClientCertificate};
use crate::{Credential, Error};

#[derive(Debug)]
pub struct Replaceable(RwLock<Arc<CertifiedKey>>);

impl Replaceable {
    pub fn new(credential: &Credential) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self(RwLock::new(tls::certified_key(credential)?.into()))))
    }

    /// Connections that exist keep the old one.
    pub fn replace(&self, credential: &Credential) -> Result<(), Error> {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = tls::certified_key(credential)?.into();
        Ok(())
    }

    pub fn server_config(self: Arc<Self>, authority_pem: &str) -> Result<ServerConfig, Error> {
        tls::resolving_server_config(self, authority_pem, ClientCertificate::Optional)
    }

    pub fn client_config(self: Arc<Self>, authority_pem: &str) -> Result<ClientConfig, Error> {
        let mut config = tls::client_config(authority_pem, None)?;
        config.client_auth_cert_resolver = self;
        Ok(config)
    }

    fn current(&self) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

impl ResolvesServerCert for Replaceable {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}

impl ResolvesClientCert for Replaceable {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.current()
    }

    fn has_certs(&self) -> bool {
        true
    }
}
