//! Gets a container's image, as its pull policy says.

use std::time::Instant;

use coracle_api::core::{Container, Pod};
use coracle_images::{Credential, Image, Reference};
use coracle_volumes::Source;

use super::credentials::Keyring;
use super::{Events, PodContext};
use crate::lifecycle::Failure;
use crate::sources;

pub async fn ensure(context: &PodContext, pod: &Pod, spec: &Container, events: &Events) -> Result<Image, Failure> {
    let (images, given) = (&context.node.images, &spec.image);
    let name: Reference = given.parse().map_err(|error| Failure::new("InvalidImageName", error))?;
    if spec.image_pull_policy != "Always"
        && let Some(image) = images.get(&name).map_err(|error| Failure::new("ImageInspectError", error))?
    {
        events.normal("Pulled", format!("Container image {given:?} already present on machine"));
        return Ok(image);
    }
    if spec.image_pull_policy == "Never" {
        let message = format!("Container image {given:?} is not present with pull policy of Never");
        return Err(Failure::new("ErrImageNeverPull", message));
    }
    events.normal("Pulling", format!("Pulling image {given:?}"));
    let began = Instant::now();
    let mut errors = Vec::new();
    for credential in credentials(context, pod, &name).await {
        match images.pull(&name, &credential).await {
            Ok(image) => {
                context.node.image_pulled.notify_one();
                let (took, size) = (began.elapsed().as_secs_f64(), image.size);
                events.normal(
                    "Pulled",
                    format!("Successfully pulled image {given:?} in {took:.3}s. Image size: {size} bytes."),
                );
                return Ok(image);
            }
            Err(error) => errors.push(error.to_string()),
        }
    }
    let message = errors.join("; ");
    events.warning("Failed", format!("Failed to pull image {given:?}: {message}"));
    events.normal("BackOff", format!("Back-off pulling image {given:?}"));
    Err(Failure::new(Failure::PULL, message))
}

/// What to try, in order. It is never empty.
async fn credentials(context: &PodContext, pod: &Pod, image: &Reference) -> Vec<Credential> {
    let mut keyring = Keyring::default();
    for secret in &pod.spec.image_pull_secrets {
        let added = match sources::fetch(&context.node.client, context.namespace(), &Source::secret(&secret.name)).await
        {
            Ok(Some(data)) => keyring.add(&data),
            Ok(None) => Err("it does not exist".into()),
            Err(error) => Err(error.to_string()),
        };
        if let Err(cause) = added {
            let message = format!("The image pull secret {:?} cannot be used: {cause}", secret.name);
            context.events().warning("FailedToRetrieveImagePullSecret", message);
        }
    }
    let found = keyring.credentials_for(image);
    if found.is_empty() { vec![Credential::Anonymous] } else { found }
}
