//! The ways to ask a container how it is.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::IntOrString;
use coracle_api::core::{Container, ContainerPort, HTTPGetAction, LifecycleHandler, Pod, ProbeHandler};
use coracle_runtime::{ContainerId, ExecConfig, Output, Streams};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::http;
use crate::time::seconds;
use crate::worker::{Events, PodContext};

/// How much of a command's output goes into an event.
const MOST_OUTPUT: u64 = 1024;

/// A running container. Every error is the text for an event.
pub struct Target {
    context: Arc<PodContext>,
    pub(super) id: ContainerId,
    pub(super) events: Events,
    address: String,
    ports: Vec<ContainerPort>,
    /// The literal variables, which commands of probes can refer to.
    variables: Vec<(String, String)>,
}

impl Target {
    pub fn new(context: Arc<PodContext>, pod: &Pod, spec: &Container, id: ContainerId) -> Self {
        Self {
            events: context.container_events(pod, &spec.name),
            address: pod.status.pod_ip.clone(),
            ports: spec.ports.clone(),
            variables: spec.env.iter().map(|variable| (variable.name.clone(), variable.value.clone())).collect(),
            context,
            id,
        }
    }

    pub(super) async fn check(&self, handler: &ProbeHandler, timeout: Duration) -> Result<(), String> {
        let check = async {
            if let Some(exec) = &handler.exec {
                self.exec(exec.command.iter().map(|word| self.expand(word)).collect()).await
            } else if !self.context.node.network.carries_traffic() {
                Ok(())
            } else if let Some(get) = &handler.http_get {
                match self.get(get, "kube-probe/1.34").await? {
                    200..400 => Ok(()),
                    code => Err(format!("HTTP probe failed with statuscode: {code}")),
                }
            } else if let Some(tcp) = &handler.tcp_socket {
                connect(self.host(&tcp.host), self.port(&tcp.port)?).await.map(drop)
            } else if let Some(grpc) = &handler.grpc {
                let service = grpc.service.as_deref().unwrap_or_default();
                http::grpc_health(&self.address, self.port(&grpc.port.into())?, service).await
            } else {
                Err("the probe has no handler".into())
            }
        };
        tokio::time::timeout(timeout, check).await.unwrap_or_else(|_| Err(format!("timed out after {timeout:?}")))
    }

    pub async fn run_hook(&self, hook: &LifecycleHandler) -> Result<(), String> {
        if let Some(exec) = &hook.exec {
            self.exec(exec.command.clone()).await
        } else if hook.http_get.is_some() && !self.context.node.network.carries_traffic() {
            Ok(())
        } else if let Some(get) = &hook.http_get {
            // Any answer will do, as upstream.
            Box::pin(self.get(get, "kube-lifecycle/1.34")).await.map(drop)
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

    async fn exec(&self, command: Vec<String>) -> Result<(), String> {
        let config = ExecConfig { command, streams: Streams { stdin: false, stdout: true, stderr: true }, tty: false };
        let session = self.context.node.runtime.exec(&self.id, config).await.map_err(|error| error.to_string())?;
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
        match code.map_err(|error| error.to_string())? {
            0 => Ok(()),
            code if stdout.is_empty() && stderr.is_empty() => Err(format!("the command exited with {code}")),
            _ => Err(String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned()),
        }
    }

    async fn get(&self, action: &HTTPGetAction, agent: &str) -> Result<u16, String> {
        http::get(self.host(&action.host), self.port(&action.port)?, action, agent).await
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
