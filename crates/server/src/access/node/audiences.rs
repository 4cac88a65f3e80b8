//! The audiences for which a node may get a pod's token: those that its volumes call for, and those granted.

use std::sync::LazyLock;

use coracle_api::{
    ApiError, Excerpt,
    core::{PersistentVolume, PersistentVolumeClaim, Pod},
    storage::CSIDriver,
};

use super::{node_of, references};
use crate::{access::Attributes, catalog::Catalog, pipeline::Call};

static VOLUMES: LazyLock<Excerpt<Pod>> =
    LazyLock::new(|| Excerpt::of(&["metadata.name", "metadata.namespace", "spec.volumes"]));

impl Call<'_> {
    /// `audiences` is empty for the server's own. Anyone who is not a node passes.
    pub async fn restrict_audiences(&self, pod: &str, audiences: &[String]) -> Result<(), ApiError> {
        let (user, catalog) = (&self.caller.user, &self.pipeline.catalog);
        let refuse = |cause: &str| Err(ApiError::forbidden(self.resource(), self.name, cause));
        let audience = match audiences {
            _ if node_of(user).is_none() => return Ok(()),
            [] => "",
            [only] => only,
            _ => return refuse("node may only request 0 or 1 audiences"),
        };
        let verb = "request-serviceaccounts-token-audience";
        let wanted =
            Attributes { resource: audience, ..Attributes::on(verb, self.resource(), self.namespace, self.name) };
        let pod = catalog.stored::<Pod>(self.namespace, pod).map(|pod| VOLUMES.read(&pod)).transpose()?;
        if pod.is_some_and(|pod| calls_for(catalog, &pod, audience))
            || self.pipeline.decide(user, &wanted).await.allows()
        {
            return Ok(());
        }
        refuse(&format!("audience {audience:?} not found in pod spec volume, and {} has no right to it", user.username))
    }
}

fn calls_for(catalog: &Catalog, pod: &Pod, audience: &str) -> bool {
    let volumes = || pod.spec.volumes.iter().map(|volume| &volume.volume_source);
    let sources = volumes().flat_map(|volume| &volume.projected).flat_map(|projected| &projected.sources);
    let driver_of_claim = |claim: &str| {
        let bound = catalog.get::<PersistentVolumeClaim>(&pod.metadata.namespace, claim).ok()??.spec.volume_name;
        Some(catalog.get::<PersistentVolume>("", &bound).ok()??.spec.persistent_volume_source.csi?.driver)
    };
    let inline = volumes().filter_map(|volume| Some(volume.csi.as_ref()?.driver.clone()));
    let drivers = inline.chain(references::volume_claims(pod).into_iter().filter_map(|claim| driver_of_claim(&claim)));
    let of_drivers = drivers.filter_map(|name| catalog.get::<CSIDriver>("", &name).ok()?);
    sources.filter_map(|source| source.service_account_token.as_ref()).any(|token| token.audience == audience)
        || of_drivers.flat_map(|driver| driver.spec.token_requests).any(|token| token.audience == audience)
}
