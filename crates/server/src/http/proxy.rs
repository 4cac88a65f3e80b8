//! The `proxy` subresource of pods, Services and nodes.

use std::net::IpAddr;

use coracle_api::{
    ApiError, Kind, Message,
    core::{Node, NodeProxyOptions, ObjectReference, Pod, PodProxyOptions, Service, ServiceProxyOptions},
    request::Target,
};
use http::{HeaderValue, Method, header, uri::Scheme};
use hyper::body::Incoming;
use tokio::net::lookup_host;

use super::{
    Gateway,
    links::Links,
    oversight::Head,
    pod_streams,
    response::{self, PLAIN_TEXT, Response},
    route::ResourcePath,
    tunnel,
};
use crate::{
    Caller,
    relay::Relay,
    services::{Address, Port, ServicePort},
};

/// A name of the form `[scheme:]name[:port]`.
#[derive(Debug, PartialEq, Eq)]
struct Wanted<'a> {
    scheme: Scheme,
    name: &'a str,
    port: &'a str,
}

struct Destination<'a> {
    relay: &'a Relay,
    scheme: Scheme,
    address: Address,
}

pub fn handles(ResourcePath { target, is_watch, .. }: &ResourcePath) -> bool {
    target.subresource == "proxy"
        && !is_watch
        && [Pod::RESOURCE, Service::RESOURCE, Node::RESOURCE].iter().any(|it| target.resource == (*it).into())
}

impl Gateway {
    pub(super) async fn proxy(
        &self,
        caller: &Caller,
        head: &Head<'_>,
        target: &Target,
        body: &mut Incoming,
    ) -> Result<Response, ApiError> {
        let request = head.parts;
        let (prefix, tail) = split_path(request.uri.path(), !target.namespace.is_empty());
        let (tail, warnings) = self.admit_proxy(caller, target, tail).await?;
        let Destination { relay, scheme, address } = self.destination(target).await?;
        let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        // Relative links in the page work only below the slash.
        if tail.is_empty()
            && matches!(request.method, Method::GET | Method::HEAD)
            && !request.headers.contains_key(header::UPGRADE)
        {
            let mut response = response::with_status(301, response::whole(PLAIN_TEXT, ""));
            let location = HeaderValue::try_from(format!("{prefix}/{query}")).map_err(ApiError::bad_request)?;
            response.headers_mut().insert(header::LOCATION, location);
            return Ok(response);
        }
        let mut onward = tunnel::forwarded(head, &format!("/{}{query}", tail.strip_prefix('/').unwrap_or(&tail)))?;
        // The links of a compressed page could not be mended.
        onward.headers_mut().remove(header::ACCEPT_ENCODING);
        let answer = tunnel::with_body(body, |body| relay.send(scheme, &address, onward.map(|()| body))).await;
        let answer =
            answer.map_err(|cause| ApiError::unavailable(format!("error trying to reach service: {cause}")))?;
        let mut response = Links { prefix, host: &address.to_string() }.mend(tunnel::back(request, answer)).await?;
        response::add_warnings(&mut response, &warnings);
        Ok(response)
    }

    /// Gives the path as admission has left it, and the warnings.
    async fn admit_proxy(
        &self,
        caller: &Caller,
        target: &Target,
        path: &str,
    ) -> Result<(String, Vec<String>), ApiError> {
        let path = String::from(path);
        let admit = async |options: &mut dyn Message| self.pipeline.connect(caller, target, options).await;
        Ok(match &*target.resource.plural {
            "pods" => {
                let mut options = PodProxyOptions { path };
                admit(&mut options).await.map(|warnings| (options.path, warnings))?
            }
            "services" => {
                let mut options = ServiceProxyOptions { path };
                admit(&mut options).await.map(|warnings| (options.path, warnings))?
            }
            _ => {
                let mut options = NodeProxyOptions { path };
                admit(&mut options).await.map(|warnings| (options.path, warnings))?
            }
        })
    }

    async fn destination(
        &self,
        Target { resource, namespace, name, .. }: &Target,
    ) -> Result<Destination<'_>, ApiError> {
        let invalid =
            || ApiError::bad_request(format!("invalid {} request {name:?}", resource.plural.trim_end_matches('s')));
        let wanted = Wanted::parse(name).ok_or_else(invalid)?;
        let number = || {
            (!wanted.port.is_empty())
                .then(|| wanted.port.parse::<u16>().map(i32::from).map_err(|_| invalid()))
                .transpose()
        };
        let address = match &*resource.plural {
            "pods" => self.pod_address(namespace, &wanted, number()?)?,
            "services" => self.service_address(namespace, &wanted)?,
            _ => {
                let api = pod_streams::node_api(&self.pipeline.catalog, wanted.name)?;
                let port = number()?.unwrap_or(api.port);
                if port == api.port {
                    return Ok(Destination {
                        relay: &self.to_nodes,
                        scheme: Scheme::HTTPS,
                        address: allowed(api).await?,
                    });
                }
                Address { port, ..api }
            }
        };
        Ok(Destination { relay: &self.to_workloads, scheme: wanted.scheme, address: allowed(address).await? })
    }

    fn pod_address(&self, namespace: &str, wanted: &Wanted, port: Option<i32>) -> Result<Address, ApiError> {
        let pod: Option<Pod> = self.pipeline.catalog.get(namespace, wanted.name)?;
        let pod = pod.ok_or_else(|| ApiError::not_found(Pod::RESOURCE, wanted.name))?;
        let declared = pod.spec.containers.iter().flat_map(|container| &container.ports).next();
        let usual = if wanted.scheme == Scheme::HTTPS { 443 } else { 80 };
        Ok(Address { port: port.or(declared.map(|it| it.container_port)).unwrap_or(usual), host: pod.status.pod_ip })
    }

    /// Only an address of a pod in the namespace will do, or whoever may write endpoints could aim the server anywhere.
    fn service_address(&self, namespace: &str, wanted: &Wanted) -> Result<Address, ApiError> {
        let port = wanted.port.parse().map_or_else(|_| Port::Name(wanted.port.into()), Port::Number);
        let is_pods_own = |address: &str, pod: Option<&ObjectReference>| {
            let pod = pod.filter(|pod| pod.namespace == namespace);
            let pod = pod.and_then(|pod| self.pipeline.catalog.get::<Pod>(namespace, &pod.name).ok().flatten());
            pod.is_some_and(|pod| pod.status.pod_ips.iter().any(|it| it.ip == address))
        };
        let service = ServicePort { namespace: namespace.into(), name: wanted.name.into(), port };
        Ok(self.pipeline.services.resolve_vetted(&service, &is_pods_own)?)
    }
}

impl<'a> Wanted<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (scheme, name, port) = match text.split(':').collect::<Vec<_>>()[..] {
            [name] => (Scheme::HTTP, name, ""),
            [name, port] | ["" | "http", name, port] => (Scheme::HTTP, name, port),
            ["https", name, port] => (Scheme::HTTPS, name, port),
            _ => return None,
        };
        (!name.is_empty()).then_some(Self { scheme, name, port })
    }
}

/// Up to the end of `proxy`, and what follows, both as the client has spelled them.
fn split_path(path: &str, is_namespaced: bool) -> (&str, &str) {
    let path = &path[(path.len() - path.trim_start_matches('/').len()).saturating_sub(1)..];
    let end = path.match_indices('/').nth(if is_namespaced { 7 } else { 5 });
    path.split_at(end.map_or(path.len(), |(at, _)| at))
}

/// The proxy is no way to what only the server's own machine can reach, such as its loopback or a metadata service.
async fn allowed(address: Address) -> Result<Address, ApiError> {
    let found = Vec::from_iter(lookup_host((&*address.host, 0)).await.into_iter().flatten());
    if found.is_empty() || !found.iter().all(|it| is_ordinary(it.ip())) {
        return Err(ApiError::bad_request("address not allowed"));
    }
    Ok(address)
}

fn is_ordinary(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_local = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(is_local || address.is_loopback() || address.is_unspecified() || address.is_multicast())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_carry_a_scheme_and_a_port() {
        let shown = |text| Wanted::parse(text).map(|Wanted { scheme, name, port }| format!("{scheme} {name} {port}"));
        for (text, expected) in
            [("a", "http a "), ("a:80", "http a 80"), ("https:a:", "https a "), ("http:a:b", "http a b")]
        {
            assert_eq!(shown(text).as_deref(), Some(expected));
        }
        assert_eq!(["ftp:a:1", ":80", "http:a:1:2"].map(shown), [None, None, None]);
    }

    #[test]
    fn the_rest_of_the_path_is_kept_as_it_is() {
        let prefix = "/api/v1/namespaces/proxy/pods/proxy/proxy";
        for tail in ["", "/", "/a%2Fb//proxy/"] {
            assert_eq!(split_path(&format!("/{prefix}{tail}"), true), (prefix, tail));
        }
        assert_eq!(split_path("/api/v1/nodes/n/proxy/pods", false), ("/api/v1/nodes/n/proxy", "/pods"));
    }

    #[test]
    fn addresses_that_are_the_machines_own_are_not_ordinary() {
        let ordinary = |text: &str| is_ordinary(text.parse().unwrap());
        assert!(["10.244.0.2", "fd00::2"].into_iter().all(ordinary));
        assert!(
            !["127.0.0.2", "0.0.0.0", "169.254.0.1", "::1", "::ffff:127.0.0.1", "fe80::1"].into_iter().any(ordinary)
        );
    }
}
