use std::ops::RangeInclusive;

use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509Certificate};

use crate::Error;

/// Whom a client certificate names: its common name is the user, and its organizations are the groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub user: String,
    pub groups: Vec<String>,
}

impl Identity {
    pub fn new(user: &str, groups: &[&str]) -> Self {
        Self { user: user.into(), groups: groups.iter().map(|&group| group.into()).collect() }
    }

    /// The user and the groups of a service account.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        Self::new(&format!("system:serviceaccount:{namespace}:{name}"), &groups)
    }

    /// Reads a DER certificate, such as the first of a connection's `peer_certificates`. It does not verify it.
    pub fn from_certificate(der: &[u8]) -> Result<Self, Error> {
        let (_, certificate) = X509Certificate::from_der(der).map_err(|cause| unusable(&cause.to_string()))?;
        let subject = certificate.subject();
        // Of several common names the last counts, as in Go.
        let user = subject.iter_common_name().last().map(text).transpose()?.filter(|user| !user.is_empty());
        Ok(Self {
            user: user.ok_or_else(|| unusable("it has no common name"))?,
            groups: subject.iter_organization().map(text).collect::<Result<_, _>>()?,
        })
    }
}

/// The seconds since 1970 in which a DER certificate is valid.
pub fn validity(der: &[u8]) -> Result<RangeInclusive<i64>, Error> {
    let (_, certificate) = X509Certificate::from_der(der).map_err(|cause| Error::unusable("certificate", cause))?;
    Ok(certificate.validity().not_before.timestamp()..=certificate.validity().not_after.timestamp())
}

fn text(attribute: &AttributeTypeAndValue<'_>) -> Result<String, Error> {
    attribute.as_str().map(String::from).map_err(|_| unusable("its subject is not UTF-8 text"))
}

fn unusable(cause: &str) -> Error {
    Error::unusable("client certificate", cause)
}
