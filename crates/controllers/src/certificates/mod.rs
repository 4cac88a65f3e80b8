//! Approves the requests of nodes, signs approved requests for the built-in signers, and deletes old requests.

mod plan;
mod signers;
#[cfg(test)]
mod tests;

use coracle_api::authorization::{ExtraValue, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use coracle_api::certificates::CertificateSigningRequest as Request;
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Cache, Client, Key, Selection};
use coracle_pki::Authority;

use self::plan::Permission;
use crate::executor::{Controller, Executor};
use crate::plan::Plan;

pub async fn run(executor: Executor, authority: Authority) {
    let requests = executor.informers.cache_objects(Request::RESOURCE, Selection::all(), |_| Some(()));
    let (queue, client) = (crate::queue_of(&requests), executor.client.clone());
    executor.run(Certificates { requests, client, authority }, queue).await;
}

struct Certificates {
    requests: Cache<()>,
    client: Client,
    authority: Authority,
}

impl Controller for Certificates {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.requests.get(key) else { return Ok(Plan::default()) };
        let (request, mut granted) = (entry.object.decode()?, None);
        for &permission in plan::sufficient_permissions(&request) {
            if granted.is_none() && self.requester_has(&request, permission).await? {
                granted = Some(permission);
            }
        }
        Ok(plan::plan(request, granted, &self.authority, Time::now()))
    }
}

impl Certificates {
    async fn requester_has(&self, Request { spec, .. }: &Request, permission: Permission) -> Result<bool, ApiError> {
        let attributes = ResourceAttributes {
            verb: "create".into(),
            group: Request::RESOURCE.group.into(),
            version: "*".into(),
            resource: Request::RESOURCE.name.into(),
            subresource: permission.subresource.into(),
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
