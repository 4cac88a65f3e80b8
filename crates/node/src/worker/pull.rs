//! Gets a container's image, as its pull policy says.

use std::pin::pin;
use std::time::{Duration, Instant};

use coracle_api::core::{Container, Pod};
use coracle_client::Backoff;
use coracle_images::{Credential, Image, Reference};
use coracle_volumes::Source;

use super::credentials::Keyring;
use super::{Events, PodContext};
use crate::context::{Context, blocking};
use crate::lifecycle::Failure;
use crate::{Error, sources};

/// The pauses between events about one pull. They grow, since a pod's events are rationed.
const REPORTS: Backoff = Backoff { first: Duration::from_secs(3), longest: Duration::from_secs(300) };

pub async fn ensure(context: &PodContext, pod: &Pod, spec: &Container, events: &Events) -> Result<Image, Failure> {
    let (node, given) = (&context.node, &spec.image);
    let name: Reference = given.parse().map_err(|error| Failure::new("InvalidImageName", error))?;
    let present = match &*spec.image_pull_policy {
        "Always" => None,
        _ => node.images.get(&name).await.map_err(|error| Failure::new("ImageInspectError", error))?,
    };
    let is_public = present.as_ref().is_some_and(|image| image.is_open_to(&Credential::Anonymous));
    let credentials = if is_public { vec![Credential::Anonymous] } else { credentials(context, pod, &name).await };
    // An image that another pod's login has fetched counts as absent.
    if let Some(image) = present.filter(|image| credentials.iter().any(|own| image.is_open_to(own))) {
        events.normal("Pulled", format!("Container image {given:?} already present on machine"));
        return Ok(image);
    }
    if spec.image_pull_policy == "Never" {
        let message = format!("Container image {given:?} is not present with pull policy of Never");
        return Err(Failure::new("ErrImageNeverPull", message));
    }
    events.normal("Pulling", format!("Pulling image {given:?}"));
    let (images, thresholds) = (node.images.clone(), node.config.settings.image_thresholds);
    if let Err(error) = blocking(move || images.make_room(thresholds)).await {
        tracing::warn!(%error, "cannot remove unused images");
    }
    let began = Instant::now();
    let mut errors = Vec::new();
    for credential in credentials {
        match pull(node, &name, &credential, given, events).await {
            Ok(image) => {
                node.image_pulled.notify_one();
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

async fn pull(
    node: &Context,
    name: &Reference,
    credential: &Credential,
    given: &str,
    events: &Events,
) -> Result<Image, Error> {
    let (mut pulling, mut reports) = (pin!(node.images.pull(name, credential)), 0);
    loop {
        if let Ok(outcome) = tokio::time::timeout(REPORTS.delay(reports), &mut pulling).await {
            return outcome;
        }
        let progress = node.images.progress(name, credential).map_or("under way".into(), |it| it.to_string());
        events.normal("Pulling", format!("Pulling image {given:?}: {progress}"));
        tracing::info!(image = given, %progress, "pulling an image");
        reports += 1;
    }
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
