//! The key of a machine that has joined a cluster. It never leaves that machine, and outlives its certificates.

use std::path::Path;

use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, PublicKeyData};
use ring::digest::{SHA256, digest};
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::authority::generate_key;
use crate::{Credential, Error, files};

pub struct NodeKey(KeyPair);

impl NodeKey {
    /// Makes the key if the file is missing.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if let Some(pem) = files::read_if_present(path)? {
            return KeyPair::from_pem(&pem).map(Self).map_err(|_| Error::damaged(path, "it holds no key in PEM form"));
        }
        let key = generate_key()?;
        files::write(path, &key.serialize_pem())?;
        Ok(Self(key))
    }

    /// What [`fingerprint`] gives for each of its certificates.
    pub fn fingerprint(&self) -> String {
        sha256(&self.0.subject_public_key_info())
    }

    /// A signing request in PEM form. `names` are hosts and addresses.
    pub fn request(&self, user: &str, group: &str, names: &[String]) -> Result<String, Error> {
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, group);
        params.distinguished_name.push(DnType::CommonName, user);
        Ok(params.serialize_request(&self.0)?.pem()?)
    }

    pub fn self_signed(&self, names: &[String]) -> Result<Credential, Error> {
        Ok(self.credential(CertificateParams::new(names)?.self_signed(&self.0)?.pem()))
    }

    pub fn credential(&self, certificate_pem: String) -> Credential {
        Credential { certificate_pem, key_pem: self.0.serialize_pem() }
    }
}

/// The SHA-256 of a DER certificate's public key in hexadecimal, which is how kubeadm pins an authority.
pub fn fingerprint(der: &[u8]) -> Result<String, Error> {
    let (_, certificate) = X509Certificate::from_der(der).map_err(|cause| Error::unusable("certificate", cause))?;
    Ok(sha256(certificate.public_key().raw))
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Authority, SigningRequest, Terms};

    #[test]
    fn a_certificate_has_the_fingerprint_of_the_key_that_asked_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let open = || NodeKey::open(&folder.path().join("key")).unwrap();
        let request = SigningRequest::parse(open().request("u", "g", &["::1".into()]).unwrap().as_bytes()).unwrap();
        assert_eq!((&*request.common_name, request.names.addresses.len()), ("u", 1));
        let terms = Terms { usages: Vec::new(), validity: 0..=1 };
        let issued = pem::parse(Authority::generate().unwrap().sign(&request, &terms).unwrap()).unwrap();
        assert_eq!(fingerprint(issued.contents()).unwrap(), open().fingerprint());
    }
}
