//! Starts one run of a container.

use std::sync::Arc;

use coracle_api::core::{Container, Pod};
use coracle_images::Image;
use coracle_runtime::{ContainerConfig, ContainerId, LogConfig};
use coracle_volumes::{Contents, Downward};
use tokio_util::sync::CancellationToken;

use super::{Events, PodContext, pull, stop};
use crate::context::blocking;
use crate::lifecycle::{Failure, Launch, container_spec};
use crate::platform::Run;
use crate::probes::Target;
use crate::spec::{self, Environment, ServiceLink};
use crate::time::seconds;
use crate::{logs, sources, unsupported};

/// Once `ending` is cancelled this returns as soon as it safely can, with or without a container.
pub async fn run(
    context: &Arc<PodContext>,
    pod: &Arc<Pod>,
    launch: &Launch,
    ending: &CancellationToken,
) -> Result<(), Failure> {
    let spec = container_spec(pod, &launch.name).ok_or_else(|| Failure::config("the pod has no such container"))?;
    let events = context.container_events(pod, &launch.name);
    let started = async {
        let Some(inputs) = ending.run_until_cancelled(gather(context, pod, &spec, &events)).await else {
            return Ok(None);
        };
        let (image, contents) = inputs?;
        let config = blocking({
            let (context, pod, spec, launch) =
                (context.clone(), pod.clone(), spec.clone().into_owned(), launch.clone());
            move || configure(&context, &pod, &spec, &launch, &image, &contents)
        });
        start(context, launch, config.await.map_err(Failure::config)?, &events).await
    };
    let started = started.await.inspect_err(|failure| {
        let cause = if failure.reason == Failure::PULL { failure.reason } else { &failure.message };
        events.warning("Failed", format!("Error: {cause}"));
    })?;
    let hook = spec.lifecycle.as_ref().and_then(|lifecycle| lifecycle.post_start.as_ref());
    if let Some((id, hook)) = started.zip(hook) {
        let target = Target::new(context.clone(), pod, &spec, id.clone());
        let hook_and_kill = async {
            if let Err(cause) = target.run_hook(hook).await {
                events.warning("FailedPostStartHook", format!("PostStartHook failed: {cause}"));
                stop::signal(context, &id, seconds(pod.spec.termination_grace_period_seconds.unwrap_or(0))).await;
            }
        };
        ending.run_until_cancelled(hook_and_kill).await;
    }
    Ok(())
}

/// Fetches what the container needs from a registry and from the API.
async fn gather(
    context: &PodContext,
    pod: &Pod,
    spec: &Container,
    events: &Events,
) -> Result<(Image, Contents), Failure> {
    let ephemeral = pod.spec.ephemeral_containers.iter().find(|it| it.ephemeral_container_common.name == spec.name);
    if let Some(message) = ephemeral.and_then(|ephemeral| unsupported::in_ephemeral_container(pod, ephemeral, spec)) {
        return Err(Failure::config(message));
    }
    let image = pull::ensure(context, pod, spec, events).await?;
    let mut contents = Contents::default();
    for source in spec::env_sources(spec) {
        let data = sources::fetch(&context.node.client, context.namespace(), &source).await.map_err(Failure::config)?;
        contents.data.extend(data.map(|data| (source, data)));
    }
    context.node.services.synced().await;
    Ok((image, contents))
}

/// Blocks.
fn configure(
    context: &PodContext,
    pod: &Pod,
    spec: &Container,
    launch: &Launch,
    image: &Image,
    contents: &Contents,
) -> Result<ContainerConfig, String> {
    let node = &context.node;
    let downward = Downward { pod, allocatable: &node.allocatable };
    let env = &Environment::new(spec, ServiceLink::variables_for(pod, &node.services), downward, contents)?;
    let process = spec::process(pod, spec, &image.config, env, node.memory_bytes())?;
    let mounts = context.storage.mounts(Run { config: &node.config, pod, spec, env, launch })?;
    let layers = node.images.hold(image, context.uid()).map_err(|error| error.to_string())?;
    Ok(ContainerConfig {
        attempt: launch.attempt,
        labels: launch.labels(),
        image: image.name.to_string(),
        image_id: image.pinned_name(),
        layers,
        mounts,
        log: LogConfig { path: logs::path(&pod.metadata, &spec.name, launch.attempt), ..Default::default() },
        ..process
    })
}

/// Gives no id for a program that cannot be run. That counts as a run which has crashed, and the runtime lists it so.
async fn start(
    context: &PodContext,
    launch: &Launch,
    config: ContainerConfig,
    events: &Events,
) -> Result<Option<ContainerId>, Failure> {
    match context.node.runtime.run_container(&launch.sandbox, config).await {
        Ok(id) => {
            events.normal("Created", format!("Created container: {}", launch.name));
            events.normal("Started", format!("Started container {}", launch.name));
            Ok(Some(id))
        }
        Err(coracle_runtime::Error::Start(cause)) => {
            events.warning("Failed", format!("Error: {cause}"));
            Ok(None)
        }
        Err(error) => Err(Failure::new("CreateContainerError", error)),
    }
}
