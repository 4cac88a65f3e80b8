//! The certificate for each host. Only the Secrets that Ingresses name are read, with a watch for each.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use coracle_api::core::Secret;
use coracle_api::networking::Ingress;
use coracle_client::{Cache, Informers, Key, Selection};
use coracle_pki::{Authority, Credential, tls};
use futures_util::future::join_all;
use parking_lot::RwLock;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::ingresses::Served;
use crate::routes::{ANY_HOST, patterns_for};

/// How long new routes wait for their Secrets to be read, so that their hosts are not shown with the stand-in.
const PATIENCE: Duration = Duration::from_secs(2);

pub type ByHost = HashMap<String, Arc<CertifiedKey>>;

#[derive(Default)]
pub struct Secrets(HashMap<Key, Cache<Result<Arc<CertifiedKey>, String>>>);

impl Secrets {
    /// Follows the Secrets of these Ingresses, and no others.
    pub async fn follow(&mut self, ingresses: &[Served], informers: &Informers, changed: &Arc<Notify>) {
        let mut named = BTreeSet::new();
        for ingress in ingresses {
            let names = ingress.summary.spec.tls.iter().map(|tls| &tls.secret_name).filter(|name| !name.is_empty());
            named.extend(names.map(|name| Key::new(ingress.key.namespace(), name)));
        }
        self.0.retain(|key, _| named.remove(key));
        for key in &named {
            let informers = informers.in_namespace(key.namespace());
            let cache = informers.cache(Selection::named(key.name()), |secret| Some(certified_key(secret)));
            let changed = changed.clone();
            cache.on_change(move |_, _| changed.notify_one());
            self.0.insert(key.clone(), cache);
        }
        _ = timeout(PATIENCE, join_all(named.iter().map(|key| self.0[key].synced()))).await;
    }

    /// Adds the certificates of an Ingress for the hosts that have none yet. Returns the texts for events.
    pub fn add(&self, Ingress { metadata, spec, .. }: &Ingress, to: &mut ByHost) -> Vec<String> {
        let mut problems = Vec::new();
        for tls in &spec.tls {
            let (name, key) = (&tls.secret_name, Key::new(&metadata.namespace, &tls.secret_name));
            let Some(cache) = self.0.get(&key).filter(|cache| cache.is_synced()) else { continue };
            match cache.get(&key).map_or(Err("it does not exist".into()), |secret| secret.summary.clone()) {
                Ok(certificate) => {
                    let all = spec.rules.iter().map(|rule| &*rule.host).chain([ANY_HOST]);
                    let hosts = tls.hosts.iter().map(String::as_str).chain(all.filter(|_| tls.hosts.is_empty()));
                    hosts.for_each(|host| _ = to.entry(host.into()).or_insert_with(|| certificate.clone()));
                }
                Err(cause) => problems.push(format!("The Secret {name} gives no certificate: {cause}")),
            }
        }
        problems
    }
}

fn certified_key(secret: &Secret) -> Result<Arc<CertifiedKey>, String> {
    let text = |key: &str| match secret.data.get(key) {
        Some(bytes) => Ok(String::from_utf8_lossy(bytes).into_owned()),
        None => Err(format!("it has no {key}")),
    };
    let credential = Credential { certificate_pem: text("tls.crt")?, key_pem: text("tls.key")? };
    tls::certified_key(&credential).map(Arc::new).map_err(|error| error.to_string())
}

/// Chooses by the name that a client asks for.
#[derive(Debug, Default)]
pub struct Certificates {
    by_host: RwLock<ByHost>,
    stand_in: OnceLock<Option<Arc<CertifiedKey>>>,
}

impl Certificates {
    pub fn replace(&self, by_host: ByHost) {
        *self.by_host.write() = by_host;
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (host, by_host) = (hello.server_name().unwrap_or_default().trim_end_matches('.'), self.by_host.read());
        let own = patterns_for(host).find_map(|pattern| by_host.get(&*pattern));
        own.or_else(|| self.stand_in.get_or_init(stand_in).as_ref()).cloned()
    }
}

/// A certificate that nobody trusts. Its name tells whoever looks why they got it.
fn stand_in() -> Option<Arc<CertifiedKey>> {
    let name = "Coracle ingress has no certificate for this host";
    let credential = Authority::generate().ok()?.issue_server(name, &["ingress.invalid"], &[]).ok()?;
    tls::certified_key(&credential).ok().map(Arc::new)
}
