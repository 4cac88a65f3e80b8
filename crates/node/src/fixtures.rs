//! What the unit tests share.

use coracle_api::Described;
use coracle_api::core::Pod;
use coracle_network::Stack;

use crate::Config;

pub fn config() -> Config {
    Config {
        name: "node-1".into(),
        data_dir: "/data".into(),
        address: [10, 0, 0, 1].into(),
        second_address: None,
        stacks: vec![Stack::of_first_node("10.244.0.0/16".parse().unwrap(), "10.96.0.0/16".parse().unwrap())],
        network_options: Default::default(),
        dns_address: [10, 96, 0, 10].into(),
        cluster_domain: "cluster.local".into(),
        api_port: 10250,
        settings: Default::default(),
    }
}

/// A message from the inside of a YAML flow mapping.
pub fn parse<M: Described>(fields: &str) -> M {
    coracle_api::json::from_value(&coracle_api::yaml::parse(format!("{{{fields}}}").as_bytes()).unwrap().0).unwrap()
}

/// The pod `ns/web` with these fields in its spec.
pub fn pod(spec: &str) -> Pod {
    parse(&format!("metadata: {{name: web, namespace: ns, uid: u1}}, spec: {{{spec}}}"))
}
