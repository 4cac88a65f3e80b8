//! Where etcd is, and how to connect to one of its members.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use coracle_grpc::{Channel, Endpoint};
use coracle_pki::{Credential, files, tls};
use http::Uri;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::OpenError;

const DEFAULT_PORT: u16 = 2379;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// etcd hangs up on a client that pings more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(8);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct EtcdConfig {
    /// The client URLs of the members.
    pub urls: Vec<String>,
    /// What the names of this cluster's entries begin with.
    pub prefix: String,
    /// The authority of the members' certificates. Without one the host's are trusted.
    pub authority: Option<PathBuf>,
    /// A client certificate and its key.
    pub credential: Option<(PathBuf, PathBuf)>,
    /// Encrypts the cluster's keys in etcd.
    pub encryption_key: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Eq)]
struct Address {
    host: String,
    port: u16,
    is_secure: bool,
}

impl Address {
    fn parse(url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let (authority, host) = (uri.authority()?.as_str(), uri.host()?);
        let port = if authority == host { DEFAULT_PORT } else { uri.port_u16()? };
        let is_secure = Some(uri.scheme_str()?).filter(|scheme| ["http", "https"].contains(scheme))? == "https";
        let is_bare = uri.path() == "/" && uri.query().is_none() && !authority.contains('@') && !host.is_empty();
        is_bare.then(|| Self { host: host.trim_matches(['[', ']']).into(), port, is_secure })
    }

    fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    async fn dial(&self) -> io::Result<TcpStream> {
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect((&*self.host, self.port))).await??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

impl EtcdConfig {
    pub(super) fn channel(&self, url: &str) -> Result<Channel, OpenError> {
        let malformed = || OpenError::Etcd(format!("{url:?} is not a URL like https://10.0.0.1:{DEFAULT_PORT}"));
        let address = Arc::new(Address::parse(url).ok_or_else(malformed)?);
        let endpoint = Endpoint::from_static("http://etcd");
        let endpoint = endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT);
        if !address.is_secure {
            if self.authority.is_some() || self.credential.is_some() {
                return Err(OpenError::Etcd(format!("certificates were given, so {url} must begin with https://")));
            }
            if !address.is_loopback() {
                tracing::warn!("{url} has no TLS, so whoever can reach it controls the cluster");
            }
            return Ok(Channel::over(endpoint, move || {
                let address = address.clone();
                async move { address.dial().await }
            }));
        }
        self.connector()?;
        let (config, name) = (self.clone(), ServerName::try_from(address.host.clone()).map_err(|_| malformed())?);
        Ok(Channel::over(endpoint, move || {
            // The files are read for each connection, so that renewed certificates need no restart.
            let (connector, address, name) = (config.connector(), address.clone(), name.clone());
            async move {
                let connector = connector.map_err(io::Error::other)?;
                timeout(CONNECT_TIMEOUT, connector.connect(name, address.dial().await?)).await?
            }
        }))
    }

    fn connector(&self) -> Result<TlsConnector, coracle_pki::Error> {
        let credential = match &self.credential {
            Some((certificate, key)) => {
                Some(Credential { certificate_pem: files::read(certificate)?, key_pem: files::read(key)? })
            }
            None => None,
        };
        let mut config = match &self.authority {
            Some(authority) => tls::client_config(&files::read(authority)?, credential.as_ref())?,
            None => tls::outside_client_config(&[], credential.as_ref())?,
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_a_scheme_a_host_and_perhaps_a_port() {
        let address = |host: &str, port, is_secure| Some(Address { host: host.into(), port, is_secure });
        assert_eq!(Address::parse("https://etcd.example"), address("etcd.example", 2379, true));
        assert_eq!(Address::parse("http://[::1]:12379/"), address("::1", 12379, false));
        for url in ["", "10.0.0.1:2379", "ftp://a", "http://a/v3", "http://a:99999", "https://me:secret@a:1"] {
            assert_eq!(Address::parse(url), None, "{url}");
        }
    }
}
