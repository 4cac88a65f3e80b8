//! TLS settings for the cluster's servers and clients.

use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig, WantsVerifier};

use crate::{Credential, Error, lapsed::AdmitLapsed, trust::Trust};

/// Whether a server talks to clients that show no certificate. One that is shown must be the authority's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificate {
    Optional,
    /// One that has expired is let in too, so the server must check that for each request.
    OptionalAndMaybeExpired,
    Required,
}

/// Settings for a server of HTTP/2 and HTTP/1.1 whose clients' certificates come from `authority_pem`.
pub fn server_config(
    credential: &Credential,
    authority_pem: &str,
    clients: ClientCertificate,
) -> Result<ServerConfig, Error> {
    resolving_server_config(Arc::new(SingleCertAndKey::from(certified_key(credential)?)), authority_pem, clients)
}

pub(crate) fn resolving_server_config(
    certificate: Arc<dyn ResolvesServerCert>,
    authority_pem: &str,
    clients: ClientCertificate,
) -> Result<ServerConfig, Error> {
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(authority_pem)?, provider());
    let verifier = match clients {
        ClientCertificate::Optional | ClientCertificate::OptionalAndMaybeExpired => verifier.allow_unauthenticated(),
        ClientCertificate::Required => verifier,
    };
    let mut verifier = verifier.build().map_err(|cause| Error::unusable(AUTHORITY, cause))?;
    if clients == ClientCertificate::OptionalAndMaybeExpired {
        verifier = Arc::new(AdmitLapsed(verifier));
    }
    let mut config = ServerConfig::builder_with_provider(server_provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default TLS versions")
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(certificate);
    // Kubernetes' clients keep their connections and do not resume sessions.
    config.send_tls13_tickets = 0;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// Settings for a client that trusts only `authority_pem`. The caller adds the ALPN protocols that it speaks.
pub fn client_config(authority_pem: &str, credential: Option<&Credential>) -> Result<ClientConfig, Error> {
    identified(client_builder().with_root_certificates(roots(authority_pem)?), credential)
}

/// Settings for a client of a server outside the cluster. An empty bundle stands for the host's authorities.
pub fn outside_client_config(ca_bundle: &[u8], credential: Option<&Credential>) -> Result<ClientConfig, Error> {
    let verifier = Arc::new(Trust::bundle(ca_bundle)?);
    identified(client_builder().dangerous().with_custom_certificate_verifier(verifier), credential)
}

/// Settings for a client that believes any server, for where a user has asked for that.
pub fn unverified_client_config(credential: Option<&Credential>) -> Result<ClientConfig, Error> {
    identified(client_builder().dangerous().with_custom_certificate_verifier(Arc::new(Trust::Anyone)), credential)
}

fn client_builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    builder.expect("ring supports the default TLS versions")
}

fn identified(
    builder: ConfigBuilder<ClientConfig, WantsClientCert>,
    credential: Option<&Credential>,
) -> Result<ClientConfig, Error> {
    match credential.map(parse_credential).transpose()? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(|cause| Error::unusable(KEY, cause)),
        None => Ok(builder.with_no_client_auth()),
    }
}

const AUTHORITY: &str = "authority's certificate";
const KEY: &str = "private key";

/// The cryptography behind every TLS connection of the program.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with only a C compiler")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Leaves out key exchange on P-384, which costs ring about a millisecond. Every client also has X25519 or P-256.
fn server_provider() -> Arc<CryptoProvider> {
    let mut provider = Arc::unwrap_or_clone(provider());
    provider.kx_groups.retain(|group| group.name() != rustls::NamedGroup::secp384r1);
    Arc::new(provider)
}

pub(crate) fn roots(pem: &str) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in parse_certificates(AUTHORITY, pem)? {
        roots.add(certificate).map_err(|cause| Error::unusable(AUTHORITY, cause))?;
    }
    Ok(Arc::new(roots))
}

/// Fails unless the key is the certificate's.
pub fn certified_key(credential: &Credential) -> Result<CertifiedKey, Error> {
    let (chain, key) = parse_credential(credential)?;
    CertifiedKey::from_der(chain, key, &provider()).map_err(|cause| Error::unusable(KEY, cause))
}

fn parse_credential(credential: &Credential) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Error> {
    // The parser's own errors quote the text, which is secret.
    let key = PrivateKeyDer::from_pem_slice(credential.key_pem.as_bytes())
        .map_err(|_| Error::unusable(KEY, "it is not in PEM form"))?;
    Ok((parse_certificates("certificate", &credential.certificate_pem)?, key))
}

fn parse_certificates(what: &'static str, pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Error::unusable(what, "it is not in PEM form")),
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use rustls::{ClientConnection, Connection, ServerConnection};

    use super::*;
    use crate::{Authority, Identity};

    /// Shakes hands in memory with a server of `authority`, and returns whom the server saw.
    fn connect(
        authority: &Authority,
        clients: ClientCertificate,
        host: &'static str,
        credential: Option<&Credential>,
    ) -> Result<Option<Identity>, rustls::Error> {
        let trusted = authority.certificate_pem();
        let serving = authority.issue_server("test", &["kubernetes.default"], &[Ipv4Addr::LOCALHOST.into()]).unwrap();
        let server = ServerConnection::new(server_config(&serving, trusted, clients).unwrap().into())?;
        let client = client_config(trusted, credential).unwrap();
        let client = ClientConnection::new(client.into(), host.try_into().unwrap())?;
        let server = shake_hands(client, server)?;
        Ok(server.peer_certificates().map(|chain| Identity::from_certificate(&chain[0]).unwrap()))
    }

    /// Returns the server's end.
    fn shake_hands(client: ClientConnection, server: ServerConnection) -> Result<Connection, rustls::Error> {
        let (mut client, mut server) = (Connection::from(client), Connection::from(server));
        while server.is_handshaking() {
            transfer(&mut client, &mut server)?;
            transfer(&mut server, &mut client)?;
        }
        Ok(server)
    }

    fn transfer(from: &mut Connection, to: &mut Connection) -> Result<(), rustls::Error> {
        let mut wire = Vec::new();
        from.write_tls(&mut wire).unwrap();
        let mut unread = wire.as_slice();
        while !unread.is_empty() {
            to.read_tls(&mut unread).unwrap();
            to.process_new_packets()?;
        }
        Ok(())
    }

    #[test]
    fn only_an_unverified_client_accepts_a_certificate_that_it_cannot_parse() {
        let authority = Authority::generate().unwrap();
        let mut shown = certified_key(&authority.issue_server("test", &["old.example"], &[]).unwrap()).unwrap();
        shown.cert = vec![b"as unreadable to rustls as one of version 1".to_vec().into()];
        let shown = Arc::new(SingleCertAndKey::from(shown));
        for version in rustls::ALL_VERSIONS {
            let server = ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[version]).unwrap();
            let server = Arc::new(server.with_no_client_auth().with_cert_resolver(shown.clone()));
            let shakes_hands = |client: ClientConfig| {
                let client = ClientConnection::new(client.into(), "old.example".try_into().unwrap()).unwrap();
                shake_hands(client, ServerConnection::new(server.clone()).unwrap()).is_ok()
            };
            assert!(shakes_hands(unverified_client_config(None).unwrap()));
            assert!(!shakes_hands(client_config(authority.certificate_pem(), None).unwrap()));
        }
    }

    #[test]
    fn the_server_learns_user_and_groups() {
        let authority = Authority::generate().unwrap();
        for identity in [Identity::new("zoë, O=x", &[]), Identity::new("ann", &["system:masters", "staff"])] {
            let credential = authority.issue_client(&identity).unwrap();
            let seen = connect(&authority, ClientCertificate::Required, "127.0.0.1", Some(&credential));
            assert_eq!(seen, Ok(Some(identity)));
        }
    }

    #[test]
    fn a_client_without_a_certificate_gets_in_only_where_it_is_optional() {
        let authority = Authority::generate().unwrap();
        assert_eq!(connect(&authority, ClientCertificate::Optional, "kubernetes.default", None), Ok(None));
        assert!(connect(&authority, ClientCertificate::Required, "kubernetes.default", None).is_err());
    }

    #[test]
    fn only_client_certificates_of_the_same_authority_get_in() {
        let authority = Authority::generate().unwrap();
        let foreign = Authority::generate().unwrap().issue_client(&Identity::new("ann", &[])).unwrap();
        let for_serving = authority.issue_server("ann", &["ann"], &[]).unwrap();
        for credential in [foreign, for_serving] {
            assert!(connect(&authority, ClientCertificate::Optional, "127.0.0.1", Some(&credential)).is_err());
        }
    }

    #[test]
    fn a_server_is_trusted_only_under_its_own_names() {
        assert!(connect(&Authority::generate().unwrap(), ClientCertificate::Optional, "other", None).is_err());
    }
}
