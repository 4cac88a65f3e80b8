//! Lets the handshake succeed with a client's certificate whose only fault is that it has expired, or that it has not
//! begun because a clock is or was wrong.

use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use crate::{EARLIEST_TIME, Identity};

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
        if let Err(Error::InvalidCertificate(CertificateError::NotValidYetContext { not_before, .. })) = verdict {
            // A node's certificate is dated ahead only if the server's clock was, and nobody is there to replace it.
            let is_of_node = Identity::from_certificate(own).is_ok_and(|it| it.user.starts_with("system:node:"));
            if is_of_node || now.as_secs() < EARLIEST_TIME.unsigned_abs() {
                return self.0.verify_client_cert(own, chain, not_before);
            }
        }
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

#[cfg(test)]
mod tests {
    use rustls::server::WebPkiClientVerifier;

    use super::*;
    use crate::{Authority, NodeKey, SigningRequest, Terms, Usage, tls};

    #[test]
    fn a_certificate_that_has_not_begun_counts_for_a_node_or_while_the_clock_is_not_set() {
        let (folder, ours, other) = (tempfile::tempdir().unwrap(), Authority::generate(), Authority::generate());
        let (key, ours, other) = (NodeKey::open(&folder.path().join("key")).unwrap(), ours.unwrap(), other.unwrap());
        let roots = tls::roots(ours.certificate_pem()).unwrap();
        let verifier =
            AdmitLapsed(WebPkiClientVerifier::builder_with_provider(roots, tls::provider()).build().unwrap());
        let terms = Terms { usages: vec![Usage::ClientAuth], validity: 1_900_000_000..=1_930_000_000 };
        for (signer, user, now, counts) in [
            (&ours, "ann", 60, true),
            (&ours, "ann", 1_800_000_000, false),
            (&ours, "system:node:a", 1_800_000_000, true),
            (&other, "system:node:a", 60, false),
        ] {
            let request = SigningRequest::parse(key.request(user, "group", &[]).unwrap().as_bytes()).unwrap();
            let der = pem::parse(signer.sign(&request, &terms).unwrap()).unwrap().into_contents().into();
            let now = UnixTime::since_unix_epoch(Duration::from_secs(now));
            assert_eq!(verifier.verify_client_cert(&der, &[], now).is_ok(), counts, "{user} at {now:?}");
        }
    }
}
