//! Starts one run of a container.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use coracle_api::core::{Container, EphemeralContainer, Pod};
use coracle_images::Image;
use coracle_plugins::devices::Setup;
use coracle_runtime::{ContainerConfig, ContainerId, LogConfig};
use coracle_volumes::{Contents, Downward};
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;

use super::{Events, PodContext, pull, stop};
use crate::context::Context;
use crate::lifecycle::{Failure, Launch, Size, container_spec};
use crate::platform::Run;
use crate::probes::Target;
use crate::spec::{self, Environment, ServiceLink};
use crate::static_pods::is_static;
use crate::time::seconds;
use crate::{devices, logs, sources, unsupported};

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
        let Some(inputs) = ending.run_until_cancelled(gather(context, pod, &spec, launch, &events)).await else {
            return Ok(None);
        };
        let inputs = inputs?;
        let config = context.node.with_files({
            let (context, pod, spec, launch) =
                (context.clone(), pod.clone(), spec.clone().into_owned(), launch.clone());
            move || configure(&context, &pod, &spec, &launch, &inputs)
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

struct Inputs {
    image: Image,
    contents: Contents,
    devices: Setup,
}

/// Fetches what the container needs from a registry, the API and the drivers of devices.
async fn gather(
    context: &PodContext,
    pod: &Pod,
    spec: &Container,
    launch: &Launch,
    events: &Events,
) -> Result<Inputs, Failure> {
    let features = ephemeral(pod, spec).and(context.node.machine.features());
    if let Some(message) = features.and_then(|features| unsupported::in_ephemeral_container(spec, features)) {
        return Err(Failure::config(message));
    }
    if context.node.machine.features().is_some_and(|host| spec::forgoes_se_linux(pod, spec, host)) {
        events.warning("NoSELinux", "This node has no SELinux, so seLinuxOptions have no effect");
    }
    let image = pull::ensure(context, pod, spec, events).await?;
    let mut contents = Contents::default();
    for source in spec::env_sources(spec) {
        let data = sources::fetch(&context.node.client, context.namespace(), &source).await.map_err(Failure::config)?;
        contents.data.extend(data.map(|data| (source, data)));
    }
    await_cluster(&context.node, pod).await?;
    let devices = match &context.node.devices {
        Some(devices) => {
            Box::pin(devices.acquire(context, pod, spec, &launch.sandbox)).await.map_err(Failure::config)?
        }
        None => Setup::default(),
    };
    Ok(Inputs { image, contents, devices })
}

/// Waits until the Services are known and network policy holds. While no server answers, a static pod does without
/// the first, and without the second if the cluster had no policy.
async fn await_cluster(node: &Context, pod: &Pod) -> Result<(), Failure> {
    if !is_static(pod) {
        node.services.synced().await;
    } else if timeout_at(node.server_due, node.services.synced()).await.is_err()
        && node.has_no_policies.load(Ordering::Relaxed)
    {
        return Ok(());
    }
    node.network.fence(pod).await.map_err(|error| Failure::new("NetworkPolicyError", error))
}

/// Blocks.
fn configure(
    context: &PodContext,
    pod: &Pod,
    spec: &Container,
    launch: &Launch,
    Inputs { image, contents, devices }: &Inputs,
) -> Result<ContainerConfig, String> {
    let node = &context.node;
    let downward = Downward { pod, allocatable: &node.allocatable };
    let mut given = ServiceLink::variables_for(pod, &node.services);
    given.extend(devices::variables(&devices.edits));
    let env = &Environment::new(spec, given, downward, contents)?;
    let process = spec::process(pod, spec, &image.config, env, &node.config, node.memory_bytes())?;
    let mounts = context.storage.mounts(Run { config: &node.config, pod, spec, env, launch })?;
    let layers = node.images.hold(image, context.uid()).map_err(|error| error.to_string())?;
    let path = logs::path(&pod.metadata, &spec.name, launch.attempt);
    let mut config = ContainerConfig {
        attempt: launch.attempt,
        labels: launch.labels().into_iter().chain([Size::of(&spec.resources).label()]).collect(),
        beside: target(context, pod, spec, launch)?,
        image: image.name.to_string(),
        image_id: image.pinned_name(),
        layers,
        mounts,
        log: LogConfig { path, ..node.config.settings.logs.clone() },
        ..process
    };
    config.devices.extend(context.storage.devices(pod, spec)?);
    devices::apply(devices, &mut config)?;
    Ok(config)
}

fn ephemeral<'a>(pod: &'a Pod, spec: &Container) -> Option<&'a EphemeralContainer> {
    pod.spec.ephemeral_containers.iter().find(|it| it.ephemeral_container_common.name == spec.name)
}

/// The container whose processes an ephemeral one asks to see, unless it sees them anyway.
fn target(context: &PodContext, pod: &Pod, spec: &Container, launch: &Launch) -> Result<Option<ContainerId>, String> {
    let shares_processes = pod.spec.host_pid || pod.spec.share_process_namespace == Some(true);
    let name = ephemeral(pod, spec).map(|ephemeral| &ephemeral.target_container_name);
    let Some(name) = name.filter(|name| !name.is_empty() && !shares_processes) else { return Ok(None) };
    let sandbox = context.node.runtime.watch(&launch.sandbox).map_err(|error| error.to_string())?;
    let found =
        sandbox.borrow().containers.iter().find(|it| it.name == *name && it.exit.is_none()).map(|it| it.id.clone());
    found.map(Some).ok_or_else(|| format!("the target container {name} is not running"))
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
