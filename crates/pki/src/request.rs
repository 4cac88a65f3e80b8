//! Certificate signing requests, in PKCS #10 form.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use x509_parser::pem::Pem;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest};

use crate::Error;

/// What a request asks for. Its key may be of any type, and is never looked into.
#[derive(Debug, Default)]
pub struct SigningRequest {
    /// Empty if there is none.
    pub common_name: String,
    pub organizations: Vec<String>,
    pub names: AlternativeNames,
    /// In DER, as the request has them.
    pub(crate) subject: Vec<u8>,
    pub(crate) public_key: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AlternativeNames {
    pub hosts: Vec<String>,
    pub emails: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub uris: Vec<String>,
}

/// What a certificate may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    DigitalSignature,
    KeyEncipherment,
    ClientAuth,
    ServerAuth,
}

/// What a certificate says beside whose it is.
#[derive(Debug)]
pub struct Terms {
    pub usages: Vec<Usage>,
    /// In seconds since 1970.
    pub validity: RangeInclusive<i64>,
}

impl SigningRequest {
    /// Reads the first PEM block. Its signature is not verified: the API does that before it stores a request.
    pub fn parse(pem: &[u8]) -> Result<Self, Error> {
        let block = first_block(pem).ok_or_else(|| unusable("it is not in PEM form"))?;
        let (_, request) = X509CertificationRequest::from_der(&block.contents).map_err(unusable)?;
        let info = &request.certification_request_info;
        // The subject is copied as it is, so a name that cannot be read here could mean anything to another reader.
        let text = |attribute: &x509_parser::x509::AttributeTypeAndValue<'_>| {
            attribute.as_str().map(String::from).map_err(|_| unusable("its subject is not UTF-8 text"))
        };
        let mut names = AlternativeNames::default();
        for extension in request.requested_extensions().into_iter().flatten() {
            if let ParsedExtension::SubjectAlternativeName(listed) = extension {
                listed.general_names.iter().try_for_each(|name| names.add(name))?;
            }
        }
        Ok(Self {
            common_name: info.subject.iter_common_name().last().map(text).transpose()?.unwrap_or_default(),
            organizations: info.subject.iter_organization().map(text).collect::<Result<_, _>>()?,
            names,
            subject: info.subject.as_raw().into(),
            public_key: info.subject_pki.raw.into(),
        })
    }
}

impl AlternativeNames {
    /// Names of other types are left out of the certificate.
    fn add(&mut self, name: &GeneralName<'_>) -> Result<(), Error> {
        match *name {
            GeneralName::DNSName(host) => self.hosts.push(host.into()),
            GeneralName::RFC822Name(email) => self.emails.push(email.into()),
            GeneralName::URI(uri) => self.uris.push(uri.into()),
            GeneralName::IPAddress(octets) => {
                let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
                let address = v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from));
                self.addresses.push(address.map_err(|_| unusable("an IP address has neither 4 nor 16 bytes"))?);
            }
            _ => {}
        }
        Ok(())
    }
}

/// The second since 1970 after which the first certificate of a PEM text is no longer valid.
pub fn expiry(pem: &[u8]) -> Option<i64> {
    Some(first_block(pem)?.parse_x509().ok()?.validity().not_after.timestamp())
}

fn first_block(pem: &[u8]) -> Option<Pem> {
    Pem::iter_from_buffer(pem).next()?.ok()
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::unusable("certificate request", cause)
}
