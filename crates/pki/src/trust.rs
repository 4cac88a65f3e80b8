//! Which servers outside the cluster are believed to be who they claim.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::{Error, identity::validity, tls::provider};

const BUNDLE: &str = "CA bundle";

static HOST_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.into()
});

#[derive(Debug)]
pub(crate) enum Trust {
    /// Accepts a chain that leads to the bundle and, as Go does, a certificate that is itself in the bundle.
    Bundle { certificates: Vec<CertificateDer<'static>>, chains: Arc<WebPkiServerVerifier> },
    /// Checks nothing, not even the handshake's signature: one by an unknown key proves nothing, and checking it would
    /// refuse certificates that Go's clients accept, such as those of X.509 version 1.
    Anyone,
}

impl Trust {
    /// An empty bundle stands for the authorities that the host trusts.
    pub fn bundle(pem: &[u8]) -> Result<Self, Error> {
        let certificates = Vec::from_iter(CertificateDer::pem_slice_iter(pem).flatten());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        let (roots, lack) = match pem {
            [] => (HOST_ROOTS.clone(), "none is given, and the host trusts no authorities"),
            _ => (roots.into(), "it holds no certificate in PEM form"),
        };
        let chains = WebPkiServerVerifier::builder_with_provider(roots, provider()).build();
        Ok(Self::Bundle { certificates, chains: chains.map_err(|_| Error::unusable(BUNDLE, lack))? })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Self::Bundle { certificates, chains } = self else { return Ok(ServerCertVerified::assertion()) };
        if !certificates.contains(shown) {
            return chains.verify_server_cert(shown, intermediates, name, ocsp, now);
        }
        verify_server_name(&ParsedCertificate::try_from(shown)?, name)?;
        let valid = validity(shown).map_err(|_| CertificateError::BadEncoding)?;
        match now.as_secs().cast_signed() {
            now if now < *valid.start() => Err(CertificateError::NotValidYet.into()),
            now if now > *valid.end() => Err(CertificateError::Expired.into()),
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self {
            Self::Anyone => Ok(HandshakeSignatureValid::assertion()),
            Self::Bundle { .. } => {
                verify_tls12_signature(message, shown, signature, &provider().signature_verification_algorithms)
            }
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self {
            Self::Anyone => Ok(HandshakeSignatureValid::assertion()),
            Self::Bundle { .. } => {
                verify_tls13_signature(message, shown, signature, &provider().signature_verification_algorithms)
            }
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, Certificate, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    /// As `openssl req -x509` makes it, which marks it as an authority.
    fn self_signed() -> Certificate {
        let mut params = CertificateParams::new(["hook.example".into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        (params.not_before, params.not_after) = (date_time_ymd(1980, 1, 1), date_time_ymd(1990, 1, 1));
        params.self_signed(&KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn a_certificate_of_the_bundle_is_accepted_under_its_name_while_it_is_valid() {
        let (own, other) = (self_signed(), self_signed());
        let bundle = Trust::bundle(own.pem().as_bytes()).unwrap();
        let accepts = |shown: &Certificate, name: &'static str, year: u64| {
            let now = UnixTime::since_unix_epoch(Duration::from_hours((year - 1970) * 365 * 24));
            bundle.verify_server_cert(shown.der(), &[], &name.try_into().unwrap(), &[], now).is_ok()
        };
        assert_eq!([1975, 1985, 1995].map(|year| accepts(&own, "hook.example", year)), [false, true, false]);
        assert!(!accepts(&own, "other.example", 1985));
        assert!(!accepts(&other, "hook.example", 1985));
    }

    #[test]
    fn a_bundle_without_certificates_does_not_stand_for_the_hosts_authorities() {
        assert!(Trust::bundle(b"junk").unwrap_err().to_string().contains("no certificate"));
    }
}
