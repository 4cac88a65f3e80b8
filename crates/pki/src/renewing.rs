//! Certificates that renew themselves.
//!
//! Each handshake looks at the clock, so there is no timer that a long sleep or a jump of the clock could mislead.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use rustls::client::ResolvesClientCert;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, ServerConfig, SignatureScheme};

use crate::authority::{EARLIEST_TIME, LATEST_TIME, LIFETIME_SECONDS, Subject, unix_time};
use crate::tls::{self, ClientCertificate};
use crate::{Authority, Error, Identity};

/// A certificate that is issued anew when half of its life has passed.
pub struct Renewing {
    authority: Authority,
    subject: Subject,
    current: Mutex<Issued>,
    on_renewal: Box<dyn Fn() + Send + Sync>,
}

struct Issued {
    key: Arc<CertifiedKey>,
    at: i64,
}

impl Renewing {
    /// For a server that is reached by these DNS names and addresses.
    pub fn server(authority: &Authority, name: &str, hosts: &[&str], addresses: &[IpAddr]) -> Result<Self, Error> {
        Self::new(authority, Subject::server(name, hosts, addresses), unix_time())
    }

    pub fn client(authority: &Authority, identity: &Identity) -> Result<Self, Error> {
        Self::new(authority, Subject::client(identity), unix_time())
    }

    fn new(authority: &Authority, subject: Subject, now: i64) -> Result<Self, Error> {
        let current = Mutex::new(Issued::new(authority, &subject, now)?);
        Ok(Self { authority: authority.clone(), subject, current, on_renewal: Box::new(|| {}) })
    }

    #[must_use]
    pub fn on_renewal(self, tell: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_renewal: Box::new(tell), ..self }
    }

    /// Settings for a server with this certificate, whose clients' certificates come from the same authority.
    pub fn serve(self, clients: ClientCertificate) -> Result<ServerConfig, Error> {
        let authority = self.authority.clone();
        tls::resolving_server_config(Arc::new(self), authority.certificate_pem(), clients)
    }

    /// Makes a client show this certificate.
    pub fn identify(self, mut config: ClientConfig) -> ClientConfig {
        config.client_auth_cert_resolver = Arc::new(self);
        config
    }

    fn at(&self, now: i64) -> Arc<CertifiedKey> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        // If issuing fails, the next handshake tries again.
        if now >= current.at + LIFETIME_SECONDS / 2
            && let Ok(renewed) = Issued::new(&self.authority, &self.subject, now)
        {
            *current = renewed;
            (self.on_renewal)();
        }
        current.key.clone()
    }
}

impl Issued {
    fn new(authority: &Authority, subject: &Subject, now: i64) -> Result<Self, Error> {
        // A year from 1970 is long past for a peer whose clock is right. It is renewed as soon as ours is.
        let expiry = if now < EARLIEST_TIME { LATEST_TIME } else { now + LIFETIME_SECONDS };
        Ok(Self { key: tls::certified_key(&authority.issue(subject, expiry)?)?.into(), at: now })
    }
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.at(unix_time()))
    }
}

impl ResolvesClientCert for Renewing {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.at(unix_time()))
    }

    fn has_certs(&self) -> bool {
        true
    }
}

impl fmt::Debug for Renewing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewing").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::pki_types::UnixTime;
    use rustls::server::WebPkiClientVerifier;

    use super::*;

    const TODAY: i64 = 1_800_000_000;
    const DAY: i64 = 24 * 3600;

    #[test]
    fn the_certificate_is_valid_wherever_the_clock_goes() {
        let authority = Authority::generate().unwrap();
        let roots = tls::roots(authority.certificate_pem()).unwrap();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, tls::provider()).build().unwrap();
        for times in [[TODAY, TODAY + 366 * DAY, TODAY], [TODAY, 0, TODAY + DAY], [0, 60, TODAY]] {
            let renewing = Renewing::new(&authority, Subject::client(&Identity::new("ann", &[])), times[0]).unwrap();
            for now in times {
                let time = UnixTime::since_unix_epoch(Duration::from_secs(now.unsigned_abs()));
                assert_eq!(verifier.verify_client_cert(&renewing.at(now).cert[0], &[], time).err(), None, "{times:?}");
            }
        }
    }

    #[test]
    fn it_is_renewed_once_at_half_of_its_life() {
        let (authority, (told, renewals)) = (Authority::generate().unwrap(), std::sync::mpsc::channel());
        let renewing = Renewing::new(&authority, Subject::server("a", &["a"], &[]), TODAY).unwrap();
        let renewing = renewing.on_renewal(move || told.send(()).unwrap());
        let [first, early, late, later] = [0, 182, 183, 184].map(|days| renewing.at(TODAY + days * DAY).cert.clone());
        assert!(first == early && early != late && late == later);
        assert_eq!(renewals.try_iter().count(), 1);
    }
}
