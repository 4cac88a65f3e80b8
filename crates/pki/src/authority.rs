use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};

use crate::{Error, Identity};

/// How long before its issue a certificate is valid, for peers whose clocks are behind.
const BACKDATING: Duration = Duration::from_hours(1);
const LIFETIME: Duration = Duration::from_hours(365 * 24);

/// A certificate and its private key, both in PEM form.
#[derive(Clone, PartialEq, Eq)]
pub struct Credential {
    pub certificate_pem: String,
    pub key_pem: String,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("certificate_pem", &self.certificate_pem).finish_non_exhaustive()
    }
}

/// The cluster's certificate authority.
#[derive(Debug)]
pub struct Authority {
    certificate_pem: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// Makes an authority that is kept nowhere.
    pub fn generate() -> Result<Self, Error> {
        Self::self_signed(generate_key()?)
    }

    pub(crate) fn self_signed(key: KeyPair) -> Result<Self, Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject("coracle-ca", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages =
            vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        // Its dates do not come from the clock, which may be far off at the first start.
        params.not_before = rcgen::date_time_ymd(1970, 1, 1);
        params.not_after = rcgen::date_time_ymd(2200, 1, 1);
        Ok(Self { certificate_pem: params.self_signed(&key)?.pem(), issuer: Issuer::new(params, key) })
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
        Ok(Self { certificate_pem, issuer })
    }

    /// The certificate that clients and servers of this cluster trust.
    pub fn certificate_pem(&self) -> &str {
        &self.certificate_pem
    }

    /// Issues a certificate for a server that is reached by these DNS names and addresses.
    pub fn issue_server(&self, common_name: &str, names: &[&str], addresses: &[IpAddr]) -> Result<Credential, Error> {
        let names = names.iter().map(|&name| Ok(SanType::DnsName(name.try_into()?)));
        let addresses = addresses.iter().map(|&address| Ok(SanType::IpAddress(address)));
        let alternative_names = names.chain(addresses).collect::<Result<_, rcgen::Error>>()?;
        self.issue(subject(common_name, &[])?, alternative_names, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// Issues a certificate for a user who is in at most two groups.
    pub fn issue_client(&self, identity: &Identity) -> Result<Credential, Error> {
        self.issue(subject(&identity.user, &identity.groups)?, Vec::new(), ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        subject: DistinguishedName,
        alternative_names: Vec<SanType>,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Credential, Error> {
        let now = rcgen::date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut params = CertificateParams::default();
        params.distinguished_name = subject;
        params.subject_alt_names = alternative_names;
        params.not_before = now - BACKDATING;
        params.not_after = now + LIFETIME;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        // OpenSSL's strict mode, which Python turns on, refuses certificates without it.
        params.use_authority_key_identifier_extension = true;
        let key = generate_key()?;
        Ok(Credential { certificate_pem: params.signed_by(&key, &self.issuer)?.pem(), key_pem: key.serialize_pem() })
    }
}

pub(crate) fn generate_key() -> Result<KeyPair, Error> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn subject(common_name: &str, groups: &[String]) -> Result<DistinguishedName, Error> {
    // rcgen holds one value for each attribute type, and has two ways to spell the type "organization".
    let organizations = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
    if groups.len() > organizations.len() {
        return Err(Error::Issue(format!("{common_name:?} is in {} groups, and the limit is two", groups.len())));
    }
    let mut name = DistinguishedName::new();
    for (attribute, group) in organizations.into_iter().zip(groups) {
        name.push(attribute, group.as_str());
    }
    name.push(DnType::CommonName, common_name);
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_group_is_refused_rather_than_dropped() {
        let error = Authority::generate().unwrap().issue_client(&Identity::new("ann", &["a", "b", "c"])).unwrap_err();
        assert!(error.to_string().contains("the limit is two"), "{error}");
    }

    #[test]
    fn a_credential_does_not_print_its_key() {
        let credential = Authority::generate().unwrap().issue_client(&Identity::new("ann", &[])).unwrap();
        assert!(!format!("{credential:?}").contains("PRIVATE"));
    }
}
