//! Gets a certificate through a CertificateSigningRequest.

use std::time::{Duration, SystemTime};

use coracle_api::certificates::CertificateSigningRequest as Request;
use coracle_api::{ApiError, Kind};
use coracle_client::{Client, Selection};
use coracle_pki::{Credential, Identity, NodeKey, validity};
use coracle_rules::membership::{NODE_CLIENT_SIGNER, NODE_SERVER_SIGNER, NODE_USER_PREFIX, NODES_GROUP};
use futures_util::StreamExt;

use crate::Error;

/// After this long, a person has to approve it.
const USUAL_WAIT: Duration = Duration::from_secs(10);

pub enum Purpose<'a> {
    Client,
    /// Under these hosts and addresses.
    Serving(&'a [String]),
}

/// Waits for as long as approval takes.
pub async fn obtain(client: &Client, key: &NodeKey, node: &str, purpose: Purpose<'_>) -> Result<Credential, Error> {
    let (signer, usage, names) = match purpose {
        Purpose::Client => (NODE_CLIENT_SIGNER, "client auth", &[][..]),
        Purpose::Serving(names) => (NODE_SERVER_SIGNER, "server auth", names),
    };
    let mut request = Request::default();
    request.metadata.generate_name = format!("{node}-");
    request.spec.request = key.request(&format!("{NODE_USER_PREFIX}{node}"), NODES_GROUP, names)?.into();
    (request.spec.signer_name, request.spec.usages) = (signer.into(), vec!["digital signature".into(), usage.into()]);
    let created = client.api("").create(&request).await?;
    let name = created.name();
    let hint = async {
        tokio::time::sleep(USUAL_WAIT).await;
        tracing::warn!("a certificate for {usage} waits for approval: kubectl certificate approve {name}");
        std::future::pending().await
    };
    tokio::select! {
        certificate = answer(client, name, node) => Ok(key.credential(certificate?)),
        never = hint => never,
    }
}

async fn answer(client: &Client, name: &str, node: &str) -> Result<String, Error> {
    let (requests, selection) = (client.collection(Request::RESOURCE, ""), Selection::named(name));
    loop {
        let (found, revision) = requests.list(&selection).await?;
        let request = found.first().ok_or_else(|| ApiError::unavailable("the request was deleted"))?;
        let status = request.decode::<Request>().map_err(ApiError::from)?.status;
        if let Some(refusal) = status.conditions.iter().find(|it| matches!(&*it.r#type, "Denied" | "Failed")) {
            return Err(Error::Refused { node: node.into(), why: refusal.message.clone() });
        }
        if !status.certificate.is_empty() {
            return Ok(String::from_utf8_lossy(&status.certificate).into_owned());
        }
        requests.watch(&selection, revision).await?.next().await;
    }
}

/// What a certificate says of itself.
pub struct Particulars {
    pub node: String,
    pub start: SystemTime,
    /// Half way through its life.
    pub renewal: SystemTime,
    pub expiry: SystemTime,
}

impl Particulars {
    pub fn of(credential: &Credential) -> Option<Self> {
        let block = pem::parse(&credential.certificate_pem).ok()?;
        let (identity, valid) = (Identity::from_certificate(block.contents()).ok()?, validity(block.contents()).ok()?);
        let time = |seconds: i64| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.try_into().unwrap_or(0));
        let node = identity.user.strip_prefix(NODE_USER_PREFIX)?.into();
        Some(Self {
            node,
            start: time(*valid.start()),
            renewal: time(valid.start().midpoint(*valid.end())),
            expiry: time(*valid.end()),
        })
    }
}
