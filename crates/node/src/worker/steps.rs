//! Carries out the steps of a plan.

use std::net::IpAddr;
use std::sync::Arc;

use coracle_api::core::Pod;
use coracle_api::node::RuntimeClass;
use coracle_runtime::{ContainerId, SandboxId};
use tokio_util::sync::CancellationToken;

use super::{PodContext, launch};
use crate::context::blocking;
use crate::lifecycle::{Failure, Outcome, Step};
use crate::{Error, cleanup, spec};

pub async fn run(context: Arc<PodContext>, pod: Arc<Pod>, step: Step, ending: CancellationToken) -> Outcome {
    let (event, result) = match step {
        Step::Start(launch) => {
            // Boxed, since it is large and a spawn moves its future several times.
            let result = Box::pin(launch::run(&context, &pod, &launch, &ending)).await;
            return result.map_or_else(Outcome::StepFailed, |()| Outcome::StepDone);
        }
        Step::StartSandbox { attempt } => {
            ("FailedCreatePodSandBox", Box::pin(start_sandbox(&context, &pod, attempt)).await)
        }
        Step::Connect(sandbox) => match connect(&context, &sandbox).await {
            Ok(addresses) => return Outcome::Connected(sandbox, addresses),
            Err(error) => ("FailedCreatePodSandBox", Err(error.to_string())),
        },
        Step::Resize(sandbox, resize) => {
            let resized = text(context.node.runtime.resize(&sandbox, resize).await);
            ("ResizeError", resized.map(|()| context.events().normal("ResizeCompleted", "Pod resize completed")))
        }
        Step::RemoveContainer(id) => ("FailedSync", text(remove_container(&context, &id).await)),
        Step::RemoveSandbox(id) => ("FailedSync", text(remove_sandbox(&context, &id).await)),
        Step::Release => ("FailedKillPod", text(Box::pin(cleanup::release_pod(&context.node, context.uid())).await)),
    };
    match result {
        Ok(()) => Outcome::StepDone,
        Err(message) => {
            context.events().warning(event, &message);
            Outcome::StepFailed(Failure::new(event, message))
        }
    }
}

fn text(result: Result<(), impl ToString>) -> Result<(), String> {
    result.map_err(|error| error.to_string())
}

async fn start_sandbox(context: &PodContext, pod: &Pod, attempt: u32) -> Result<(), String> {
    if attempt > 0 {
        context.events().normal("SandboxChanged", "The pod's sandbox was lost, so a new one is made");
    }
    let mut config = spec::sandbox(pod, &context.node.config, attempt)?;
    if let Some(name) = pod.spec.runtime_class_name.as_deref().filter(|_| context.node.machine.features().is_some()) {
        let class = context.node.client.api::<RuntimeClass>("").get(name).await.map_err(|error| error.to_string())?;
        match &mut config.cri {
            Some(cri) => cri.handler = class.handler,
            None => config.oci_runtime = context.node.config.settings.containers.oci_runtime(&class.handler)?,
        }
    }
    text(context.node.runtime.run_sandbox(config).await.map(drop))
}

async fn connect(context: &PodContext, sandbox: &SandboxId) -> Result<Vec<IpAddr>, Error> {
    let node = &context.node;
    Ok(node.network.attach(context.uid(), &*node.runtime, sandbox).await?.unwrap_or_else(|| node.config.addresses()))
}

async fn remove_container(context: &PodContext, id: &ContainerId) -> Result<(), Error> {
    let sandboxes = context.node.sandboxes_of(context.uid());
    if let Some(container) = sandboxes.iter().find_map(|sandbox| sandbox.container(id)) {
        let (storage, container) = (context.storage.clone(), container.clone());
        blocking(move || storage.remove_logs(&container)).await?;
    }
    Ok(context.node.runtime.remove_container(id).await?)
}

async fn remove_sandbox(context: &PodContext, id: &SandboxId) -> Result<(), Error> {
    let (storage, sandbox) = (context.storage.clone(), id.clone());
    context.node.with_files(move || storage.remove_files_of(&sandbox)).await?;
    Ok(context.node.runtime.remove_sandbox(id).await?)
}
