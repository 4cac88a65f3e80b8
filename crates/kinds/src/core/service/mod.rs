//! Service. Addresses, their families and node ports are assigned by the server, between preparation and validation.

mod addresses;
mod prepare;
mod rules;

use coracle_api::Time;
use coracle_api::core::{Service, ServicePort, ServiceSpec};

pub use self::addresses::check_service_addresses;
use crate::check::Checker;
use crate::rules::metadata::NameRule;
use crate::rules::routing::balancer_addresses;
use crate::strategy::{Context, Part, Profile, Selectable, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, joined, labels_cell, or_none, row};

const CLUSTER_IP: &str = "ClusterIP";
const EXTERNAL_NAME: &str = "ExternalName";
const LOAD_BALANCER: &str = "LoadBalancer";
const NODE_PORT: &str = "NodePort";

/// The cluster IP of a Service that wants none.
const HEADLESS: &str = "None";

impl Strategy for Service {
    const PROFILE: Profile = Profile {
        names: NameRule::Label1035,
        put_creates: true,
        delete_returns_object: true,
        selectable: &[Selectable::at("spec.clusterIP"), Selectable::at("spec.type")],
        columns: &[
            NAME,
            Column::text("Type"),
            Column::text("Cluster-IP"),
            Column::text("External-IP"),
            Column::text("Port(s)"),
            AGE,
            Column::text("Selector").wide(),
        ],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        prepare::set_defaults(self);
    }

    fn prepare_create(&mut self, _context: Context) {
        if self.spec.cluster_ips.is_empty() && !self.spec.cluster_ip.is_empty() {
            self.spec.cluster_ips = vec![self.spec.cluster_ip.clone()];
        }
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _context: Context) {
        if part == Part::Main {
            prepare::carry_over(&mut self.spec, &old.spec);
            if self.spec.r#type != LOAD_BALANCER {
                self.status.load_balancer.ingress.clear();
            }
        }
    }

    fn validate(&self, at: &Checker) {
        rules::check_service(self, at);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        addresses::check_change(&self.spec, &old.spec, &at.field("spec"));
        rules::check_change(&self.spec, &old.spec, &at.field("spec"));
        self.validate(at);
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        let (ingress, at) = (&self.status.load_balancer.ingress, at.field("status.loadBalancer.ingress"));
        if self.spec.r#type == LOAD_BALANCER {
            at.each(ingress, rules::check_ingress);
        } else {
            at.absent(ingress, "may only be used when `spec.type` is 'LoadBalancer'");
        }
    }

    fn warn(&self, _old: Option<&Self>, at: &Checker) {
        rules::warn(self, at);
    }

    fn canonicalize(&mut self) {
        if !has_cluster_ip(&self.spec) {
            self.spec.internal_traffic_policy = None;
        }
    }

    fn row(&self, now: Time) -> Row {
        let spec = &self.spec;
        row![
            self.metadata.name,
            spec.r#type,
            or_none(&spec.cluster_ip),
            external_cell(self),
            or_none(&joined(spec.ports.iter().map(port_cell))),
            age(&self.metadata, now),
            labels_cell(&spec.selector),
        ]
    }
}

fn has_cluster_ip(spec: &ServiceSpec) -> bool {
    spec.r#type != EXTERNAL_NAME
}

fn is_headless(spec: &ServiceSpec) -> bool {
    spec.cluster_ips == [HEADLESS]
}

fn may_have_node_ports(spec: &ServiceSpec) -> bool {
    matches!(spec.r#type.as_str(), NODE_PORT | LOAD_BALANCER)
}

fn is_reachable_from_outside(spec: &ServiceSpec) -> bool {
    may_have_node_ports(spec) || (spec.r#type == CLUSTER_IP && !spec.external_ips.is_empty())
}

fn has_health_check(spec: &ServiceSpec) -> bool {
    spec.r#type == LOAD_BALANCER && spec.external_traffic_policy == "Local"
}

fn external_cell(service: &Service) -> String {
    let spec = &service.spec;
    match spec.r#type.as_str() {
        EXTERNAL_NAME => spec.external_name.clone(),
        LOAD_BALANCER => {
            let ingress = service.status.load_balancer.ingress.iter().map(|entry| (&entry.ip, &entry.hostname));
            let cell = joined(balancer_addresses(ingress).into_iter().chain(&spec.external_ips));
            if cell.is_empty() { "<pending>".into() } else { cell }
        }
        _ => or_none(&joined(&spec.external_ips)).into(),
    }
}

fn port_cell(port: &ServicePort) -> String {
    match port.node_port {
        ..=0 => format!("{}/{}", port.port, port.protocol),
        node_port => format!("{}:{node_port}/{}", port.port, port.protocol),
    }
}
