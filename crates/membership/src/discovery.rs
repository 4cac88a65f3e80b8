//! Reads the `cluster-info` ConfigMap.

use coracle_api::ApiError;
use coracle_api::core::ConfigMap;
use coracle_client::{Claim, Client, Servers};
use coracle_pki::{Kubeconfig, fingerprint, tls};
use coracle_rules::membership::cluster_info::{KUBECONFIG, NAME, NAMESPACE, SETTINGS};

use crate::Error;

/// The certificate of the authority with the pinned key. Whoever answers is not trusted, and is shown no credential.
pub async fn authority(url: &str, pin: &str) -> Result<String, Error> {
    let stranger = Client::of_servers(Servers::new(url, tls::unverified_client_config(None)?)?, Claim::Nothing)?;
    let info: ConfigMap = stranger.api(NAMESPACE).get(NAME).await.map_err(|mut error| {
        error.0.message = format!("cannot read {NAMESPACE}/{NAME} without credentials: {error}");
        error
    })?;
    let offered = info.data.get(KUBECONFIG).and_then(|text| Kubeconfig::parse_public(text));
    offered.and_then(|it| pinned(&it.authority_pem, pin)).ok_or_else(|| Error::WrongAuthority(url.into()))
}

/// Only the certificate with that key, since a stranger may have put its own beside it.
pub fn pinned(bundle: &str, pin: &str) -> Option<String> {
    let blocks = pem::parse_many(bundle).ok()?;
    blocks.iter().find(|block| fingerprint(block.contents()).is_ok_and(|found| found == pin)).map(pem::encode)
}

/// The pin of the first certificate.
pub fn pin_of(authority_pem: &str) -> Option<String> {
    fingerprint(pem::parse(authority_pem).ok()?.contents()).ok()
}

/// `None` in a cluster that is not Coracle's.
pub async fn settings(client: &Client) -> Result<Option<String>, ApiError> {
    match client.api::<ConfigMap>(NAMESPACE).get_opt(NAME).await {
        Err(error) if error.code() == 403 => Ok(None),
        found => Ok(found?.and_then(|mut info| info.data.remove(SETTINGS))),
    }
}

#[cfg(test)]
mod tests {
    use coracle_pki::Authority;

    use super::*;

    #[test]
    fn an_authority_that_is_slipped_in_beside_the_pinned_one_is_dropped() {
        let [own, foreign] = [(); 2].map(|()| Authority::generate().unwrap().certificate_pem().to_owned());
        let pin = pin_of(&own).unwrap();
        let kept = pinned(&format!("{foreign}{own}{foreign}"), &pin).unwrap();
        assert_eq!(pem::parse_many(kept).unwrap(), [pem::parse(&own).unwrap()]);
        assert_eq!(pinned(&foreign, &pin), None);
    }
}
