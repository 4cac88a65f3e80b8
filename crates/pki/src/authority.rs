use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData};

use crate::{AlternativeNames, Error, Identity, SigningRequest, Terms, Usage, issuing};

/// The day on which Kubernetes 1.34 came out. A clock that is before it has not been set.
pub const EARLIEST_TIME: i64 = 1_756_252_800;
/// When the authority ends, in 2200.
pub(crate) const LATEST_TIME: i64 = 7_258_118_400;
pub(crate) const LIFETIME_SECONDS: i64 = 365 * 24 * 3600;

/// A certificate and its private key, both in PEM form.
#[derive(Clone, PartialEq, Eq)]
pub struct Credential {
    pub certificate_pem: String,
    pub key_pem: String,
}

impl Credential {
    /// How long it is, by the clock, until half of the life that an [`Authority`] gives a certificate has passed.
    pub fn until_renewal(&self) -> Duration {
        let due = crate::expiry(self.certificate_pem.as_bytes()).unwrap_or(0) - LIFETIME_SECONDS / 2;
        Duration::from_secs((due - unix_time()).try_into().unwrap_or(0))
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("certificate_pem", &self.certificate_pem).finish_non_exhaustive()
    }
}

/// Whom a certificate is for.
pub(crate) struct Subject {
    name: Vec<u8>,
    other_names: AlternativeNames,
    purpose: Usage,
}

impl Subject {
    pub fn server(common_name: &str, hosts: &[&str], addresses: &[IpAddr]) -> Self {
        let hosts = hosts.iter().map(|&name| name.into()).collect();
        let other_names = AlternativeNames { hosts, addresses: addresses.into(), ..AlternativeNames::default() };
        Self { name: issuing::subject(common_name, &[]), other_names, purpose: Usage::ServerAuth }
    }

    pub fn client(identity: &Identity) -> Self {
        let name = issuing::subject(&identity.user, &identity.groups);
        Self { name, other_names: AlternativeNames::default(), purpose: Usage::ClientAuth }
    }
}

/// The cluster's certificate authority.
#[derive(Clone, Debug)]
pub struct Authority {
    certificate_pem: String,
    issuer: Arc<Issuer<'static, KeyPair>>,
}

impl Authority {
    /// Makes an authority that is kept nowhere.
    pub fn generate() -> Result<Self, Error> {
        Self::self_signed("coracle-ca", generate_key()?)
    }

    pub(crate) fn self_signed(name: &str, key: KeyPair) -> Result<Self, Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages =
            vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        // Its dates do not come from the clock, which may be far off at the first start.
        params.not_before = rcgen::date_time_ymd(1970, 1, 1);
        params.not_after = rcgen::date_time_ymd(2200, 1, 1);
        Ok(Self { certificate_pem: params.self_signed(&key)?.pem(), issuer: Issuer::new(params, key).into() })
    }

    /// Takes up an existing authority, or says what is wrong with its certificate.
    pub(crate) fn new(certificate_pem: String, key: KeyPair) -> Result<Self, &'static str> {
        const UNREADABLE: &str = "it holds no certificate in PEM form";
        let (_, pem) = x509_parser::pem::parse_x509_pem(certificate_pem.as_bytes()).map_err(|_| UNREADABLE)?;
        let certificate = pem.parse_x509().map_err(|_| UNREADABLE)?;
        if certificate.public_key().subject_public_key.as_ref() != key.public_key_raw() {
            return Err("it belongs to another key");
        }
        if certificate.subject() == certificate.issuer() && certificate.verify_signature(None).is_err() {
            return Err("its signature is wrong");
        }
        let issuer = Issuer::from_ca_cert_pem(&certificate_pem, key).map_err(|_| UNREADABLE)?;
        Ok(Self { certificate_pem, issuer: issuer.into() })
    }

    /// The certificate that clients and servers of this cluster trust.
    pub fn certificate_pem(&self) -> &str {
        &self.certificate_pem
    }

    /// Issues a certificate for a server that is reached by these DNS names and addresses.
    pub fn issue_server(&self, common_name: &str, names: &[&str], addresses: &[IpAddr]) -> Result<Credential, Error> {
        self.issue(&Subject::server(common_name, names, addresses), unix_time() + LIFETIME_SECONDS)
    }

    pub fn issue_client(&self, identity: &Identity) -> Result<Credential, Error> {
        self.issue(&Subject::client(identity), unix_time() + LIFETIME_SECONDS)
    }

    /// Issues a certificate, in PEM form, with the request's subject, alternative names and key.
    pub fn sign(&self, request: &SigningRequest, terms: &Terms) -> Result<String, Error> {
        issuing::issue(&self.issuer, request, terms)
    }

    pub(crate) fn issue(&self, subject: &Subject, expiry: i64) -> Result<Credential, Error> {
        // It is valid from 1970, so that a clock which is behind, here or at a peer, locks nobody out.
        let validity = 0..=expiry;
        let (subject, names, purpose) = (subject.name.clone(), subject.other_names.clone(), subject.purpose);
        let key = generate_key()?;
        let request =
            SigningRequest { subject, names, public_key: key.subject_public_key_info(), ..Default::default() };
        let certificate_pem =
            self.sign(&request, &Terms { usages: vec![Usage::DigitalSignature, purpose], validity })?;
        Ok(Credential { certificate_pem, key_pem: key.serialize_pem() })
    }
}

pub(crate) fn unix_time() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed()
}

pub(crate) fn generate_key() -> Result<KeyPair, Error> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_may_be_in_any_number_of_groups() {
        let identity = Identity::new("ann", &["c", "a", "b", "d"]);
        let credential = Authority::generate().unwrap().issue_client(&identity).unwrap();
        let der = pem::parse(credential.certificate_pem).unwrap().into_contents();
        assert_eq!(Identity::from_certificate(&der).unwrap(), identity);
    }

    #[test]
    fn a_credential_does_not_print_its_key() {
        let credential = Authority::generate().unwrap().issue_client(&Identity::new("ann", &[])).unwrap();
        assert!(!format!("{credential:?}").contains("PRIVATE"));
    }
}
