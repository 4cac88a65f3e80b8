//! Approves the requests of nodes, signs approved requests for the built-in signers, and deletes old requests.

mod plan;
mod signers;
mod standing;
#[cfg(test)]
mod tests;

use coracle_api::authorization::{ExtraValue, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use coracle_api::certificates::CertificateSigningRequest as Request;
use coracle_api::core::Node;
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Cache, Client, Key, Selection};
use coracle_pki::Authority;
use coracle_rules::membership::servers;
use ipnet::IpNet;

use self::plan::{Petition, Verdict};
pub use self::standing::ServerNames;
use crate::executor::{Controller, Executor};
use crate::plan::Plan;

pub async fn run(executor: Executor, authority: Authority, reserved: ServerNames) {
    let requests = executor.informers.cache_objects(Request::RESOURCE, Selection::all(), |_| Some(()));
    let (queue, client) = (crate::queue_of(&requests), executor.client.clone());
    executor.run(Certificates { requests, client, authority, reserved }, queue).await;
}

struct Certificates {
    requests: Cache<()>,
    client: Client,
    authority: Authority,
    reserved: ServerNames,
}

impl Controller for Certificates {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.requests.get(key) else { return Ok(Plan::default()) };
        let request = entry.object.decode()?;
        let verdict = self.judge(&request).await?;
        Ok(plan::plan(request, verdict, &self.authority, Time::now()))
    }
}

impl Certificates {
    async fn judge(&self, request: &Request) -> Result<Option<Verdict>, ApiError> {
        let (nodes, may) = (self.client.api::<Node>(""), |subresource| self.requester_may(request, subresource));
        Ok(match plan::petition(request) {
            Some(Petition::Renewal) if may("selfnodeclient").await? || may("nodeclient").await? => {
                Some(Verdict::Approved("The node may renew its own client certificate."))
            }
            Some(Petition::Joining(name)) if may("nodeclient").await? => Some(match nodes.get_opt(&name).await? {
                Some(node) if standing::is_in_use(&node) => Verdict::NameInUse,
                _ => Verdict::Approved("The requester may obtain client certificates for new nodes."),
            }),
            Some(Petition::Serving(asked)) if may("selfnodeclient").await? => {
                let (slice, mut reserved) =
                    (self.client.api("default").get("kubernetes").await?, self.reserved.clone());
                reserved.addresses.extend(servers(&slice).iter().map(|server| IpNet::from(server.ip())));
                standing::may_serve(&asked, &nodes.list(&Selection::all()).await?, &reserved)
                    .then_some(Verdict::Approved("The names are the node's own."))
            }
            _ => None,
        })
    }

    /// Whether the requester may create this subresource of certificatesigningrequests.
    async fn requester_may(&self, Request { spec, .. }: &Request, subresource: &str) -> Result<bool, ApiError> {
        let attributes = ResourceAttributes {
            verb: "create".into(),
            group: Request::RESOURCE.group.into(),
            version: "*".into(),
            resource: Request::RESOURCE.name.into(),
            subresource: subresource.into(),
            ..Default::default()
        };
        let spec = SubjectAccessReviewSpec {
            user: spec.username.clone(),
            uid: spec.uid.clone(),
            groups: spec.groups.clone(),
            extra: spec.extra.iter().map(|(key, it)| (key.clone(), ExtraValue { items: it.items.clone() })).collect(),
            resource_attributes: Some(attributes.into()),
            non_resource_attributes: None,
        };
        let answer = self.client.api("").create(&SubjectAccessReview { spec, ..Default::default() }).await?;
        Ok(answer.decode::<SubjectAccessReview>()?.status.allowed)
    }
}
