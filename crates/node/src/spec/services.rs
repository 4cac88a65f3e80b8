//! The variables that tell a container where Services are.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use coracle_api::core::{Pod, Service};
use coracle_client::{Cache, Key};

/// What those variables need of a Service with a cluster address.
#[derive(Debug)]
pub struct ServiceLink {
    address: IpAddr,
    ports: Vec<Port>,
}

#[derive(Debug)]
struct Port {
    name: String,
    protocol: String,
    number: u16,
}

impl ServiceLink {
    pub fn of(service: &Service) -> Option<Self> {
        let ports = service.spec.ports.iter().filter_map(|port| {
            Some(Port { name: port.name.clone(), protocol: port.protocol.clone(), number: port.port.try_into().ok()? })
        });
        Some(Self { address: service.spec.cluster_ip.parse().ok()?, ports: ports.collect() })
    }

    /// The API's own Service, and unless the pod declines them those of its namespace.
    pub fn variables_for(pod: &Pod, services: &Cache<Self>) -> BTreeMap<String, String> {
        let wants_links = pod.spec.enable_service_links != Some(false);
        let neighbours = if wants_links { services.in_namespace(&pod.metadata.namespace) } else { Vec::new() };
        let all = services.get(&Key::new("default", "kubernetes")).into_iter().chain(neighbours);
        all.flat_map(|service| service.summary.variables(service.key.name())).collect()
    }

    fn variables(&self, name: &str) -> Vec<(String, String)> {
        let shout = |name: &str| name.to_uppercase().replace('-', "_");
        let mut all = vec![("SERVICE_HOST".to_owned(), self.address.to_string())];
        for (index, port) in self.ports.iter().enumerate() {
            let (number, protocol) = (port.number.to_string(), port.protocol.to_lowercase());
            let url = format!("{protocol}://{}", SocketAddr::new(self.address, port.number));
            if index == 0 {
                all.extend([("SERVICE_PORT".into(), number.clone()), ("PORT".into(), url.clone())]);
            }
            if !port.name.is_empty() {
                all.push((format!("SERVICE_PORT_{}", shout(&port.name)), number.clone()));
            }
            let link = format!("PORT_{number}_{}", port.protocol);
            let parts = [("", url), ("_PROTO", protocol), ("_PORT", number), ("_ADDR", self.address.to_string())];
            all.extend(parts.map(|(suffix, value)| (format!("{link}{suffix}"), value)));
        }
        let prefix = shout(name);
        all.into_iter().map(|(suffix, value)| (format!("{prefix}_{suffix}"), value)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::parse;

    #[test]
    fn a_service_gives_its_own_variables_and_those_of_a_docker_link() {
        let service = parse("spec: {clusterIP: 10.96.0.1, ports: [{name: web-ui, port: 443, protocol: TCP}]}");
        let variables = ServiceLink::of(&service).unwrap().variables("my-db");
        let lines: Vec<_> = variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let expected = "MY_DB_SERVICE_HOST=10.96.0.1 MY_DB_SERVICE_PORT=443 MY_DB_PORT=tcp://10.96.0.1:443 \
            MY_DB_SERVICE_PORT_WEB_UI=443 MY_DB_PORT_443_TCP=tcp://10.96.0.1:443 MY_DB_PORT_443_TCP_PROTO=tcp \
            MY_DB_PORT_443_TCP_PORT=443 MY_DB_PORT_443_TCP_ADDR=10.96.0.1";
        assert_eq!(lines.join(" "), expected);
        assert!(ServiceLink::of(&parse("spec: {clusterIP: None}")).is_none());
    }
}
