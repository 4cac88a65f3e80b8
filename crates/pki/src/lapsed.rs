//! Lets the handshake succeed with a client's certificate whose only fault is that it has expired.

use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

#[derive(Debug)]
pub(crate) struct AdmitLapsed(pub Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for AdmitLapsed {
    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let verdict = self.0.verify_client_cert(own, chain, now);
        let Err(Error::InvalidCertificate(CertificateError::ExpiredContext { .. })) = verdict else { return verdict };
        // Only its own expiry is forgiven: the server does not look at those of the chain again.
        match crate::validity(own).ok().and_then(|valid| u64::try_from(*valid.end()).ok()) {
            Some(end) if end < now.as_secs() => {
                self.0.verify_client_cert(own, chain, UnixTime::since_unix_epoch(Duration::from_secs(end)))
            }
            _ => verdict,
        }
    }

    fn client_auth_mandatory(&self) -> bool {
        self.0.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
