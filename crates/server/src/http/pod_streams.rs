//! A pod's logs, exec, attach and port-forward, which its node serves.

use coracle_api::{
    ApiError, Described, Kind, Time,
    core::{Node, Pod, PodLogOptions},
    request::Target,
};
use form_urlencoded::Serializer;
use http::{Method, request::Parts};

use super::{
    Gateway,
    action::unsupported_method,
    query::Query,
    response::{self, PLAIN_TEXT, Response},
    tunnel::NodeAddress,
};
use crate::pipeline::options::invalid_option;

const DEFAULT_NODE_PORT: u16 = 10250;
const ADDRESS_PREFERENCE: [&str; 5] = ["InternalIP", "ExternalIP", "Hostname", "InternalDNS", "ExternalDNS"];

pub fn handles(target: &Target) -> bool {
    matches!(&*target.subresource, "log" | "exec" | "attach" | "portforward") && target.resource == Pod::RESOURCE.into()
}

impl Gateway {
    pub(super) async fn pod_stream(
        &self,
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
        let pod: Pod = catalog.get(&target.namespace, name)?.ok_or_else(|| ApiError::not_found(Pod::RESOURCE, name))?;
        let path_and_query = node_path(&pod, &target.subresource, query)?;
        let node = match &*pod.spec.node_name {
            "" if target.subresource == "log" => {
                return Ok(response::with_status(204, response::whole(PLAIN_TEXT, "")));
            }
            "" => return Err(ApiError::bad_request(format!("pod {name} does not have a host assigned"))),
            node => catalog.get("", node)?.ok_or_else(|| ApiError::not_found(Node::RESOURCE, node))?,
        };
        self.tunnel(request, &address(&node)?, &path_and_query).await
    }
}

/// The names in the path are those of the stored pod, which validation has kept to letters, digits, dashes and dots.
fn node_path(pod: &Pod, subresource: &str, query: &Query) -> Result<String, ApiError> {
    let (place, mut passed) =
        (format!("{}/{}", pod.metadata.namespace, pod.metadata.name), Serializer::new(String::new()));
    let path = match subresource {
        "portforward" => {
            passed.extend_pairs(query.all("ports").map(|ports| ("port", ports)));
            format!("/portForward/{place}")
        }
        "log" => {
            check_log_options(query)?;
            let flags = ["follow", "previous", "timestamps"].into_iter().filter(|flag| query.flag(flag));
            let values = ["sinceSeconds", "sinceTime", "tailLines", "limitBytes"].into_iter();
            passed
                .extend_pairs(flags.map(|flag| (flag, "true")))
                .extend_pairs(values.filter_map(|key| Some((key, query.get(key)?))));
            format!("/containerLogs/{place}/{}", container(pod, query.text("container"))?)
        }
        exec_or_attach => {
            let streams = [("stdin", "input"), ("stdout", "output"), ("stderr", "error"), ("tty", "tty")];
            passed.extend_pairs(
                streams.into_iter().filter(|(asked, _)| query.flag(asked)).map(|(_, stream)| (stream, "1")),
            );
            passed.extend_pairs(query.all("command").map(|word| ("command", word)));
            format!("/{exec_or_attach}/{place}/{}", container(pod, query.text("container"))?)
        }
    };
    Ok(format!("{path}?{}", passed.finish()))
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

fn address(node: &Node) -> Result<NodeAddress, ApiError> {
    let of_type = |wanted: &str| node.status.addresses.iter().find(|address| address.r#type == wanted);
    let found = ADDRESS_PREFERENCE.into_iter().find_map(of_type);
    let host = found
        .ok_or_else(|| ApiError::unavailable(format!("node {} has no address", node.metadata.name)))?
        .address
        .clone();
    let port = u16::try_from(node.status.daemon_endpoints.kubelet_endpoint.port).ok().filter(|port| *port > 0);
    Ok(NodeAddress { host, port: port.unwrap_or(DEFAULT_NODE_PORT) })
}
