//! Node ports, and the port on which load balancers check a node's health.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use coracle_api::{
    ApiError,
    core::{Service, ServiceSpec},
};

use super::{Asset, Reservation, candidates, refusal};

const RANGE: RangeInclusive<i32> = 30000..=32767;
/// How many of the lowest are given out last.
const RESERVED: u128 = 86;
/// A dry run shows numbers above this one, which are never given out, as upstream does.
const DRY_RUN_BASE: i32 = 32768;

#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Unavailable {
    #[error("provided port is not in the valid range. The range of valid ports is {}-{}", RANGE.start(), RANGE.end())]
    OutOfRange,
    #[error("provided port is already allocated")]
    Taken,
    #[error("range is full")]
    Full,
}

pub fn assign(service: &mut Service, old: Option<&ServiceSpec>, reservation: &mut Reservation) -> Result<(), ApiError> {
    let spec = &mut service.spec;
    let assigned = match old {
        _ if spec.r#type != "NodePort" && spec.r#type != "LoadBalancer" => return Ok(()),
        Some(old) => reassign(spec, old, reservation),
        None => assign_new(spec, reservation),
    };
    assigned.map_err(|(index, cause)| match cause {
        Unavailable::Full => ApiError::internal(format_args!("failed to allocate a nodePort: {cause}")),
        _ => refusal(service, |at| {
            at.field("spec.ports").index(index).field("nodePort").invalid(service.spec.ports[index].node_port, cause);
        }),
    })?;

    let spec = &mut service.spec;
    if has_health_check(spec) && !old.is_some_and(has_health_check) {
        let wanted = spec.health_check_node_port;
        let refuse =
            |cause| ApiError::internal(format_args!("failed to allocate HealthCheck NodePort {wanted}: {cause}"));
        spec.health_check_node_port = take(wanted, reservation).map_err(refuse)?;
    }
    Ok(())
}

/// Ports that have the same number, and so differ in protocol, share a node port unless they ask for others.
fn assign_new(spec: &mut ServiceSpec, reservation: &mut Reservation) -> Result<(), (usize, Unavailable)> {
    let stated = spec.ports.iter().rev().filter(|port| port.node_port != 0);
    let stated: BTreeMap<_, _> = stated.map(|port| (port.port, port.node_port)).collect();
    let (is_automatic, mut shared) = (is_automatic(spec), BTreeMap::new());
    for (index, port) in spec.ports.iter_mut().enumerate().filter(|(_, port)| is_automatic || port.node_port != 0) {
        let twin = shared.get(&port.port).copied();
        if port.node_port == 0 {
            port.node_port = twin.or(stated.get(&port.port).copied()).unwrap_or(0);
        }
        if twin != Some(port.node_port) {
            port.node_port = take(port.node_port, reservation).map_err(|cause| (index, cause))?;
            shared.entry(port.port).or_insert(port.node_port);
        }
    }
    Ok(())
}

/// Any port may use a node port that the Service has.
fn reassign(
    spec: &mut ServiceSpec,
    old: &ServiceSpec,
    reservation: &mut Reservation,
) -> Result<(), (usize, Unavailable)> {
    let mut held: BTreeSet<_> = old.ports.iter().map(|port| port.node_port).collect();
    let is_automatic = is_automatic(spec);
    for (index, port) in spec.ports.iter_mut().enumerate() {
        let is_new = if port.node_port == 0 { is_automatic } else { held.insert(port.node_port) };
        if is_new {
            port.node_port = take(port.node_port, reservation).map_err(|cause| (index, cause))?;
        }
    }
    Ok(())
}

/// Zero asks for any port.
fn take(wanted: i32, reservation: &mut Reservation) -> Result<i32, Unavailable> {
    match wanted {
        0 if reservation.is_dry => {
            let highest = if let Some(Asset::Port(last)) = reservation.assets().last() { *last } else { DRY_RUN_BASE };
            let next = highest.max(0).saturating_add(1);
            reservation.claim(Asset::Port(next));
            Ok(next)
        }
        0 => {
            let mut ports = candidates(*RANGE.start() as u128, *RANGE.end() as u128, RESERVED).map(|it| it as i32);
            ports.find(|port| reservation.claim(Asset::Port(*port))).ok_or(Unavailable::Full)
        }
        _ if !RANGE.contains(&wanted) && !reservation.is_dry => Err(Unavailable::OutOfRange),
        _ => reservation.claim(Asset::Port(wanted)).then_some(wanted).ok_or(Unavailable::Taken),
    }
}

fn is_automatic(spec: &ServiceSpec) -> bool {
    spec.r#type == "NodePort" || spec.allocate_load_balancer_node_ports != Some(false)
}

fn has_health_check(spec: &ServiceSpec) -> bool {
    spec.r#type == "LoadBalancer" && spec.external_traffic_policy == "Local"
}
