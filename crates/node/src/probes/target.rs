//! The ways to ask a container how it is.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::IntOrString;
use coracle_api::core::{Container, ContainerPort, LifecycleHandler, Pod, ProbeHandler};
use coracle_runtime::{ContainerId, Output};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::{Finding, Subject, http};
use crate::time::seconds;
use crate::worker::{Events, PodContext};

/// How much of a command's output goes into an event.
const MOST_OUTPUT: u64 = 1024;

/// A running container. Every error is the text for an event.
pub struct Target {
    context: Arc<PodContext>,
    pub(super) id: ContainerId,
    pub(super) events: Events,
    name: String,
    address: String,
    ports: Vec<ContainerPort>,
    /// The literal variables, which commands of probes can refer to.
    variables: Vec<(String, String)>,
}

impl Target {
    pub fn new(context: Arc<PodContext>, pod: &Pod, spec: &Container, id: ContainerId) -> Self {
        Self {
            events: context.container_events(pod, &spec.name),
            name: spec.name.clone(),
            address: pod.status.pod_ip.clone(),
            ports: spec.ports.clone(),
            variables: spec.env.iter().map(|variable| (variable.name.clone(), variable.value.clone())).collect(),
            context,
            id,
        }
    }

    pub(super) async fn check(&self, handler: &ProbeHandler, timeout: Duration) -> Finding {
        match tokio::time::timeout(timeout, self.ask(handler, timeout)).await {
            Ok(asked) => asked.unwrap_or_else(Finding::Errored),
            Err(_) => Finding::Failed(format!("timed out after {timeout:?}")),
        }
    }

    /// Fails if the question cannot be put at all.
    async fn ask(&self, handler: &ProbeHandler, timeout: Duration) -> Result<Finding, String> {
        Ok(if let Some(exec) = &handler.exec {
            self.exec(exec.command.iter().map(|word| self.expand(word)).collect(), Some(timeout)).await?.into()
        } else if !self.context.node.network.carries_traffic() {
            Finding::Passed
        } else if let Some(get) = &handler.http_get {
            match http::get(self.host(&get.host), self.port(&get.port)?, get, http::PROBE_AGENT).await {
                Ok((200..300, _)) => Finding::Passed,
                Ok((300..400, body)) => Finding::Warned(format!("Probe terminated redirects, Response body: {body}")),
                Ok((code, _)) => Finding::Failed(format!("HTTP probe failed with statuscode: {code}")),
                Err(cause) => Finding::Failed(cause),
            }
        } else if let Some(tcp) = &handler.tcp_socket {
            connect(self.host(&tcp.host), self.port(&tcp.port)?).await.map(drop).into()
        } else if let Some(grpc) = &handler.grpc {
            let service = grpc.service.as_deref().unwrap_or_default();
            http::grpc_health(&self.address, self.port(&grpc.port.into())?, service).await.into()
        } else {
            Finding::Errored("the probe has no handler".into())
        })
    }

    pub(super) fn count(&self, kind: &'static str, finding: &Finding, took: Duration) {
        let [pod_uid, namespace, pod] =
            [self.context.uid(), self.context.namespace(), self.context.name()].map(String::from);
        let subject = Subject { pod_uid, namespace, pod, container: self.name.clone(), kind };
        self.context.node.probe_counts.record(subject, finding, took);
    }

    pub async fn run_hook(&self, hook: &LifecycleHandler) -> Result<(), String> {
        if let Some(exec) = &hook.exec {
            self.exec(exec.command.clone(), None).await?
        } else if hook.http_get.is_some() && !self.context.node.network.carries_traffic() {
            Ok(())
        } else if let Some(get) = &hook.http_get {
            // Any answer will do, as upstream.
            Box::pin(http::get(self.host(&get.host), self.port(&get.port)?, get, "kube-lifecycle/1.34")).await.map(drop)
        } else if let Some(sleep) = &hook.sleep {
            tokio::time::sleep(seconds(sleep.seconds)).await;
            Ok(())
        } else {
            Err("a hook needs exec, httpGet or sleep".into())
        }
    }

    fn expand(&self, word: &str) -> String {
        let lookup = |name: &str| self.variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| &**value);
        crate::spec::expand(word, lookup, 1 << 20).unwrap_or_else(|| word.into())
    }

    /// The outer error is that of a command that could not be run.
    async fn exec(&self, command: Vec<String>, limit: Option<Duration>) -> Result<Result<(), String>, String> {
        let session = self.context.node.runtime.run_command(&self.id, command, limit).await;
        let session = session.map_err(|error| error.to_string())?;
        let (mut stdout, mut stderr, mut exit) = (Vec::new(), Vec::new(), session.exit);
        let code = {
            let mut output = std::pin::pin!(async {
                tokio::join!(collect(session.stdout, &mut stdout), collect(session.stderr, &mut stderr));
            });
            tokio::select! {
                () = &mut output => exit.await,
                code = &mut exit => {
                    // A process that the command has left behind may keep the pipes open for ever.
                    let _ = tokio::time::timeout(Duration::from_millis(50), output).await;
                    code
                }
            }
        };
        Ok(match code.map_err(|error| error.to_string())? {
            0 => Ok(()),
            code if stdout.is_empty() && stderr.is_empty() => Err(format!("the command exited with {code}")),
            _ => Err(String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned()),
        })
    }

    fn host<'a>(&'a self, chosen: &'a str) -> &'a str {
        if chosen.is_empty() { &self.address } else { chosen }
    }

    fn port(&self, port: &IntOrString) -> Result<u16, String> {
        let number = match port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(name) => self.ports.iter().find(|it| it.name == *name).map(|it| it.container_port),
        };
        number.and_then(|number| number.try_into().ok()).ok_or_else(|| format!("the container has no port {port}"))
    }
}

pub(super) async fn connect(host: &str, port: u16) -> Result<TcpStream, String> {
    let stream = TcpStream::connect((host, port)).await;
    stream.and_then(|it| it.set_nodelay(true).map(|()| it)).map_err(|error| format!("dial tcp {host}:{port}: {error}"))
}

/// Keeps the start of `output`, and reads the rest so that the command is never held up.
async fn collect(output: Option<Output>, kept: &mut Vec<u8>) {
    if let Some(mut output) = output {
        let _ = (&mut output).take(MOST_OUTPUT).read_to_end(kept).await;
        let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
    }
}
