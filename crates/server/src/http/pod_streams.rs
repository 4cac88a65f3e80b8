//! A pod's logs, exec, attach and port-forward, which its node serves.

use coracle_api::{
    ApiError, Described, Kind, Message, Time,
    core::{Node, Pod, PodAttachOptions, PodExecOptions, PodLogOptions, PodPortForwardOptions},
    request::Target,
};
use coracle_rules::membership::NODE_API_PORT;
use form_urlencoded::Serializer;
use http::{Method, StatusCode, header, request::Parts, uri::Scheme};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;

use super::{
    Gateway,
    action::unsupported_method,
    query::Query,
    response::{self, PLAIN_TEXT, Response},
    tunnel,
};
use crate::{Caller, catalog::Catalog, pipeline::options::invalid_option, relay, services::Address};

const MAX_REFUSAL_BYTES: usize = 16 << 10;
const ADDRESS_PREFERENCE: [&str; 5] = ["InternalIP", "ExternalIP", "Hostname", "InternalDNS", "ExternalDNS"];

enum Stream {
    Log,
    Exec(PodExecOptions),
    Attach(PodAttachOptions),
    PortForward(PodPortForwardOptions),
}

pub fn handles(target: &Target) -> bool {
    matches!(&*target.subresource, "log" | "exec" | "attach" | "portforward") && target.resource == Pod::RESOURCE.into()
}

impl Gateway {
    pub(super) async fn pod_stream(
        &self,
        caller: &Caller,
        request: &Parts,
        target: &Target,
        query: &Query<'_>,
    ) -> Result<Response, ApiError> {
        let verb = match request.method {
            Method::GET => "get",
            Method::POST => "create",
            _ => "",
        };
        let (catalog, name) = (&self.pipeline.catalog, &target.name);
        if !catalog.find(&target.resource)?.endpoint(target)?.allows(verb) {
            return Err(unsupported_method());
        }
        let mut stream = Stream::asked(&target.subresource, query)?;
        let warnings = match stream.options() {
            Some(options) => self.pipeline.connect(caller, target, options).await?,
            None => Vec::new(),
        };
        let pod: Pod = catalog.get(&target.namespace, name)?.ok_or_else(|| ApiError::not_found(Pod::RESOURCE, name))?;
        let path_and_query = stream.node_path(&pod, query)?;
        let node = match &*pod.spec.node_name {
            "" if target.subresource == "log" => {
                return Ok(response::with_status(204, response::whole(PLAIN_TEXT, "")));
            }
            "" => return Err(ApiError::bad_request(format!("pod {name} does not have a host assigned"))),
            node => node_api(catalog, node)?,
        };
        let mut response = self.ask_node(request, &node, &path_and_query).await?;
        response::add_warnings(&mut response, &warnings);
        Ok(response)
    }

    async fn ask_node(&self, request: &Parts, node: &Address, path_and_query: &str) -> Result<Response, ApiError> {
        let mut onward = tunnel::onward(request, path_and_query)?.map(|()| relay::whole(Default::default()));
        onward.headers_mut().remove(header::CONTENT_LENGTH);
        let answer = self.to_nodes.send(Scheme::HTTPS, node, onward).await;
        let answer = answer.map_err(|cause| unreachable_node(node, &cause.to_string()))?;
        if !answer.status().is_success() && answer.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(refusal(answer).await);
        }
        Ok(tunnel::back(request, answer))
    }
}

impl Stream {
    fn asked(subresource: &str, query: &Query) -> Result<Self, ApiError> {
        let [stdin, stdout, stderr, tty] = ["stdin", "stdout", "stderr", "tty"].map(|flag| query.flag(flag));
        let (container, command) = (query.text("container").into(), query.all("command").map(Into::into).collect());
        let port = |text: &str| text.parse().map_err(|_| ApiError::bad_request(format!("{text:?} is not a port")));
        Ok(match subresource {
            "exec" => Self::Exec(PodExecOptions { stdin, stdout, stderr, tty, container, command }),
            "attach" => Self::Attach(PodAttachOptions { stdin, stdout, stderr, tty, container }),
            "portforward" => {
                let ports = query.all("ports").flat_map(|ports| ports.split(',')).map(port);
                Self::PortForward(PodPortForwardOptions { ports: ports.collect::<Result<_, _>>()? })
            }
            _ => Self::Log,
        })
    }

    /// What admission is shown. Reading a log is not its concern.
    fn options(&mut self) -> Option<&mut dyn Message> {
        match self {
            Self::Log => None,
            Self::Exec(options) => Some(options),
            Self::Attach(options) => Some(options),
            Self::PortForward(options) => Some(options),
        }
    }

    /// The names in the path are those of the stored pod, which validation has kept to letters, digits, dashes and dots.
    fn node_path(&self, pod: &Pod, query: &Query) -> Result<String, ApiError> {
        let (place, mut passed) =
            (format!("{}/{}", pod.metadata.namespace, pod.metadata.name), Serializer::new(String::new()));
        let streams = |asked: [&bool; 4]| {
            let named = ["input", "output", "error", "tty"].into_iter().zip(asked.map(|it| *it));
            named.filter_map(|(stream, is_asked)| is_asked.then_some((stream, "1")))
        };
        let path = match self {
            Self::PortForward(PodPortForwardOptions { ports }) => {
                passed.extend_pairs(ports.iter().map(|port| ("port", port.to_string())));
                format!("/portForward/{place}")
            }
            Self::Log => {
                check_log_options(query)?;
                let flags = ["follow", "previous", "timestamps"].into_iter().filter(|flag| query.flag(flag));
                let values = ["sinceSeconds", "sinceTime", "tailLines", "limitBytes"].into_iter();
                passed
                    .extend_pairs(flags.map(|flag| (flag, "true")))
                    .extend_pairs(values.filter_map(|key| Some((key, query.get(key)?))));
                format!("/containerLogs/{place}/{}", container(pod, query.text("container"))?)
            }
            Self::Exec(PodExecOptions { stdin, stdout, stderr, tty, container: wanted, command }) => {
                passed.extend_pairs(streams([stdin, stdout, stderr, tty]));
                passed.extend_pairs(command.iter().map(|word| ("command", word)));
                format!("/exec/{place}/{}", container(pod, wanted)?)
            }
            Self::Attach(PodAttachOptions { stdin, stdout, stderr, tty, container: wanted }) => {
                passed.extend_pairs(streams([stdin, stdout, stderr, tty]));
                format!("/attach/{place}/{}", container(pod, wanted)?)
            }
        };
        Ok(format!("{path}?{}", passed.finish()))
    }
}

fn check_log_options(query: &Query) -> Result<(), ApiError> {
    let refuse = |reason, field, message: &str| Err(invalid_option(PodLogOptions::TYPE, reason, field, message));
    for (key, least) in [("tailLines", 0), ("limitBytes", 1), ("sinceSeconds", 1)] {
        if let Some(value) = query.integer(key)?.filter(|value| *value < least) {
            return refuse("FieldValueInvalid", key, &format!("Invalid value: {value}: must be at least {least}"));
        }
    }
    query.get("sinceTime").map(str::parse::<Time>).transpose().map_err(ApiError::bad_request)?;
    if query.get("sinceTime").is_some() && query.get("sinceSeconds").is_some() {
        return refuse(
            "FieldValueForbidden",
            "",
            "Forbidden: at most one of `sinceTime` or `sinceSeconds` may be specified",
        );
    }
    Ok(())
}

fn container<'a>(pod: &'a Pod, wanted: &str) -> Result<&'a str, ApiError> {
    let (spec, pod) = (&pod.spec, &pod.metadata.name);
    let ephemeral = spec.ephemeral_containers.iter().map(|container| &container.ephemeral_container_common.name);
    let mut names = spec
        .init_containers
        .iter()
        .chain(&spec.containers)
        .map(|container| &container.name)
        .chain(ephemeral)
        .map(String::as_str);
    match (wanted, &spec.containers[..]) {
        ("", [only]) => Ok(&only.name),
        ("", _) => {
            let names = names.collect::<Vec<_>>().join(" ");
            Err(ApiError::bad_request(format!(
                "a container name must be specified for pod {pod}, choose one of: [{names}]"
            )))
        }
        _ => names
            .find(|name| *name == wanted)
            .ok_or_else(|| ApiError::bad_request(format!("container {wanted} is not valid for pod {pod}"))),
    }
}

/// Where a node's API listens.
pub fn node_api(catalog: &Catalog, name: &str) -> Result<Address, ApiError> {
    let Node { status, .. } = catalog.get("", name)?.ok_or_else(|| ApiError::not_found(Node::RESOURCE, name))?;
    if status.node_info.container_runtime_version.starts_with("simulated://") {
        return Err(ApiError::bad_request(format!("node {name} is simulated, so nothing runs there to connect to")));
    }
    let of_type = |wanted: &str| status.addresses.iter().find(|address| address.r#type == wanted);
    let found = ADDRESS_PREFERENCE.into_iter().find_map(of_type);
    let host = found.ok_or_else(|| ApiError::unavailable(format!("node {name} has no address")))?.address.clone();
    let port = Some(status.daemon_endpoints.kubelet_endpoint.port).filter(|port| *port > 0);
    Ok(Address { host, port: port.unwrap_or(NODE_API_PORT.into()) })
}

/// Upstream's server believes any node, so kubelets often have a certificate of their own making. One that waits for the
/// cluster's ends the handshake with an internal error.
fn unreachable_node(node: &Address, cause: &str) -> ApiError {
    let lacks_certificate =
        ["invalid peer certificate", "alert: InternalError"].iter().any(|sign| cause.contains(sign));
    let remedy = ". The node has no serving certificate from the cluster for this address. A kubelet asks for one if it \
                  has serverTLSBootstrap: true; `kubectl get csr` shows whether a request waits for approval";
    let remedy = if lacks_certificate { remedy } else { "" };
    ApiError::unavailable(format!("error dialing backend {node}: {cause}{remedy}"))
}

/// A node refuses in plain text, and clients expect a Status.
async fn refusal(answer: http::Response<Incoming>) -> ApiError {
    let status = answer.status();
    let text = Limited::new(answer.into_body(), MAX_REFUSAL_BYTES).collect().await;
    let text = text.map(|body| body.to_bytes()).unwrap_or_default();
    let reason = status.canonical_reason().unwrap_or_default().replace(' ', "");
    ApiError::new(status.as_u16(), &reason, String::from_utf8_lossy(&text).trim())
}
