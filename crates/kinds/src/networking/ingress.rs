//! Ingress.

use coracle_api::Time;
use coracle_api::networking::{
    HTTPIngressPath, Ingress, IngressBackend, IngressRule, IngressServiceBackend, IngressSpec,
};

use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::names::{dns_1035_label, dns_subdomain, path_segment, wildcard_subdomain};
use crate::rules::net::{port_name, port_number};
use crate::rules::routing::{MOST_IN_CELL, balancer_addresses, check_balancer_address, first_few, not_an_ip};
use crate::strategy::{Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, NONE, Row, age, joined, row};

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

impl Strategy for Ingress {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        columns: &[
            NAME,
            Column::text("Class"),
            Column::text("Hosts"),
            Column::text("Address"),
            Column::text("Ports"),
            AGE,
        ],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn validate(&self, at: &Checker) {
        check_spec(&self.spec, &at.field("spec"));
        match (self.metadata.annotations.get(CLASS_ANNOTATION), &self.spec.ingress_class_name) {
            (Some(annotated), Some(class)) if annotated != class => {
                let why = "must match `ingressClassName` when both are specified";
                at.field("annotations").field(CLASS_ANNOTATION).invalid(annotated, why);
            }
            (Some(_), None) => {
                at.warn(format_args!("annotation {CLASS_ANNOTATION:?} is deprecated; use spec.ingressClassName"));
            }
            _ => {}
        }
    }

    /// The annotation and the field may differ from here on, so that an Ingress can move between controllers.
    fn validate_update(&self, _old: &Self, at: &Checker) {
        check_spec(&self.spec, &at.field("spec"));
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        at.field("status.loadBalancer.ingress").each(&self.status.load_balancer.ingress, |entry, at| {
            check_balancer_address(&entry.ip, &entry.hostname, at);
        });
    }

    fn row(&self, now: Time) -> Row {
        let entries = self.status.load_balancer.ingress.iter().map(|entry| (&entry.ip, &entry.hostname));
        row![
            self.metadata.name,
            self.spec.ingress_class_name.as_deref().unwrap_or(NONE),
            hosts_cell(&self.spec.rules),
            joined(balancer_addresses(entries)),
            if self.spec.tls.is_empty() { "80" } else { "80, 443" },
            age(&self.metadata, now),
        ]
    }
}

fn check_spec(spec: &IngressSpec, at: &Checker) {
    if spec.rules.is_empty() && spec.default_backend.is_none() {
        at.invalid(Omitted, "either `defaultBackend` or `rules` must be specified");
    }
    at.field("ingressClassName").check(&spec.ingress_class_name, dns_subdomain);
    at.field("defaultBackend").nested(&spec.default_backend, check_backend);
    at.field("rules").each(&spec.rules, |rule, at| {
        at.field("host").optional(&rule.host, |name| not_an_ip(name).and(host(name)));
        at.field("http.paths").nested(&rule.ingress_rule_value.http, |http, at| {
            at.present(&http.paths);
            at.each(&http.paths, check_path);
        });
    });
    at.field("tls").each(&spec.tls, |tls, at| {
        at.field("hosts").each(&tls.hosts, |name, at| {
            at.check(name, host);
        });
        at.field("secretName").optional(&tls.secret_name, dns_subdomain);
    });
}

fn host(name: &str) -> Verdict {
    if name.contains('*') { wildcard_subdomain(name) } else { dns_subdomain(name) }
}

fn check_path(path: &HTTPIngressPath, at: &Checker) {
    let Some(path_type) = &path.path_type else { return at.field("pathType").missing("pathType must be specified") };
    match path_type.as_str() {
        "Exact" | "Prefix" => at.field("path").check(&path.path, normal_path),
        "ImplementationSpecific" => at.field("path").optional(&path.path, absolute_path),
        other => at.field("pathType").one_of(other, &["Exact", "ImplementationSpecific", "Prefix"]),
    };
    check_backend(&path.backend, &at.field("backend"));
}

fn absolute_path(path: &str) -> Verdict {
    must(path.starts_with('/'), "must be an absolute path")
}

/// A path that means the same before and after a proxy normalizes it.
fn normal_path(path: &str) -> Verdict {
    absolute_path(path)?;
    must(!["//", "%2f", "%2F"].iter().any(|odd| path.contains(odd)), "must not contain '//' or an escaped '/'")?;
    must(path.split('/').all(|step| step != "." && step != ".."), "must not have '.' or '..' as a segment")
}

fn check_backend(backend: &IngressBackend, at: &Checker) {
    match (&backend.service, &backend.resource) {
        (Some(service), None) => check_service_backend(service, at),
        (None, Some(it)) => check_reference(&it.api_group, &it.kind, &it.name, &at.field("resource")),
        (Some(_), Some(_)) => at.invalid(Omitted, "cannot set both resource and service backends"),
        (None, None) => at.invalid(Omitted, "resource or service backend is required"),
    }
}

fn check_service_backend(service: &IngressServiceBackend, backend: &Checker) {
    backend.field("service.name").required(&service.name, dns_1035_label);
    match (service.port.name.as_str(), service.port.number) {
        ("", 0) => backend.missing("port name or number is required"),
        (name @ "", number) | (name, number @ 0) => {
            backend.field("service.port.name").optional(name, port_name);
            backend.field("service.port.number").optional(number, port_number);
        }
        _ => backend.invalid(Omitted, "cannot set both port name & port number"),
    }
}

/// A reference to an object of any kind.
pub(super) fn check_reference(api_group: &Option<String>, kind: &str, name: &str, at: &Checker) {
    at.field("apiGroup").check(api_group, dns_subdomain);
    at.field("kind").required(kind, path_segment);
    at.field("name").required(name, path_segment);
}

/// Once the cell is full, every further rule counts as more, with a host or without.
fn hosts_cell(rules: &[IngressRule]) -> String {
    let hosts = rules.iter().enumerate().filter(|(_, rule)| !rule.host.is_empty());
    let overflows = hosts.clone().nth(MOST_IN_CELL - 1).is_some_and(|(index, _)| index + 1 < rules.len());
    let cell = first_few(hosts.map(|(_, rule)| &rule.host), if overflows { rules.len() } else { 0 });
    if cell.is_empty() { "*".into() } else { cell }
}
