//! The servers of one cluster, of which a client talks to whichever answers.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::ApiError;
use futures_util::future::select_ok;
use http::Uri;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_util::sync::CancellationToken;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The head start that each server has over the next.
const STAGGER: Duration = Duration::from_millis(250);

pub(super) type Cause = Box<dyn Error + Send + Sync>;

pub struct Servers {
    /// The most preferred first. Never empty.
    known: Mutex<Vec<Server>>,
    tls: TlsConnector,
    /// Ends the connections that have been made so far.
    era: Mutex<CancellationToken>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Server {
    /// The URL without a final slash. It may have a path, as behind a proxy.
    pub base: String,
    host: ServerName<'static>,
    port: u16,
}

impl Server {
    fn new(url: &str) -> Result<Self, ApiError> {
        let base = url.trim_end_matches('/').to_owned();
        let invalid = || ApiError::bad_request(format_args!("the server {base:?} is not an https:// URL"));
        let url = base.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("https")).ok_or_else(invalid)?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let host = ServerName::try_from(host).map_err(|_| invalid())?;
        Ok(Self { base, host, port: url.port_u16().unwrap_or(443) })
    }

    async fn connect(&self, tls: &TlsConnector) -> Result<TlsStream<TcpStream>, Cause> {
        let socket = TcpStream::connect((&*self.host.to_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        Ok(tls.connect(self.host.clone(), socket).await?)
    }
}

impl Servers {
    pub fn new(url: &str, mut tls: ClientConfig) -> Result<Arc<Self>, ApiError> {
        tls.alpn_protocols = vec![b"h2".into()];
        let known = Mutex::new(vec![Server::new(url)?]);
        Ok(Arc::new(Self { known, tls: Arc::new(tls).into(), era: Mutex::default() }))
    }

    /// Makes these the servers, unless there are none. Those that were known keep their order.
    pub fn set(&self, urls: &[String]) -> Result<(), ApiError> {
        let wanted: Vec<_> = urls.iter().map(|url| Server::new(url)).collect::<Result<_, _>>()?;
        if !wanted.is_empty() {
            let mut known = self.known.lock();
            known.retain(|server| wanted.contains(server));
            for server in wanted {
                if !known.contains(&server) {
                    known.push(server);
                }
            }
        }
        Ok(())
    }

    /// Ends every connection, so that the next ones show a new certificate.
    pub fn reconnect(&self) {
        std::mem::take(&mut *self.era.lock()).cancel();
    }

    pub(super) fn has_choice(&self) -> bool {
        self.known.lock().len() > 1
    }

    pub(super) fn demote(&self, failed: &Server) {
        self.known.lock().sort_by_key(|server| server == failed);
    }

    /// The connection must end with the token.
    pub(super) async fn connect(&self) -> Result<(Server, TlsStream<TcpStream>, CancellationToken), Cause> {
        let (known, end) = (self.known.lock().clone(), self.era.lock().child_token());
        let attempts = known.into_iter().zip(0..).map(|(server, place)| {
            Box::pin(async move {
                if place > 0 {
                    sleep(STAGGER * place).await;
                }
                let attempt = timeout(CONNECT_TIMEOUT, server.connect(&self.tls)).await;
                match attempt.unwrap_or_else(|_| Err("connecting timed out".into())) {
                    Ok(stream) => Ok((server, stream)),
                    Err(cause) => Err(Cause::from(format!("{}: {cause}", server.base))),
                }
            })
        });
        let ((server, stream), _) = select_ok(attempts).await?;
        Ok((server, stream, end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_failed_stays_last_while_others_come_and_go() {
        let tls = coracle_pki::tls::unverified_client_config(None).unwrap();
        let servers = Servers::new("https://a/", tls).unwrap();
        let set = |hosts: &str| {
            servers.set(&Vec::from_iter(hosts.chars().map(|host| format!("https://{host}")))).unwrap();
            String::from_iter(servers.known.lock().iter().map(|server| server.host.to_str()))
        };
        assert_eq!(set("bac"), "abc");
        servers.demote(&Server::new("https://a").unwrap());
        assert_eq!([set("abc"), set("acd"), set("")], ["bca", "cad", "cad"]);
    }
}
