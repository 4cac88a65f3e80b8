//! Probes and lifecycle hooks.

use coracle_api::core::{Container, ExecAction, HTTPGetAction, LifecycleHandler, Probe, TCPSocketAction};

use crate::check::{Checker, Choice, must};
use crate::rules::names::http_header_name;
use crate::rules::net::{port_number, port_number_or_name};
use crate::rules::numbers::{between, non_negative, positive};

pub(super) fn check_probes_and_hooks(container: &Container, grace_period: Option<i64>, at: &Checker) {
    at.field("lifecycle").nested(&container.lifecycle, |hooks, at| {
        at.field("postStart").nested(&hooks.post_start, |hook, at| check_hook(hook, grace_period, at));
        at.field("preStop").nested(&hooks.pre_stop, |hook, at| check_hook(hook, grace_period, at));
    });
    for (field, probe) in [("livenessProbe", &container.liveness_probe), ("startupProbe", &container.startup_probe)] {
        at.field(field).nested(probe, |probe, at| {
            check_probe(probe, at);
            at.field("successThreshold").check(probe.success_threshold, |count| must(count == 1, "must be 1"));
            at.field("terminationGracePeriodSeconds").check(probe.termination_grace_period_seconds, positive);
        });
    }
    at.field("readinessProbe").nested(&container.readiness_probe, |probe, at| {
        check_probe(probe, at);
        at.field("successThreshold").check(probe.success_threshold, non_negative);
        at.field("terminationGracePeriodSeconds")
            .check(probe.termination_grace_period_seconds, |_| must(false, "must not be set for readinessProbes"));
    });
}

fn check_probe(probe: &Probe, at: &Checker) {
    let handler = &probe.probe_handler;
    common_actions(&handler.exec, &handler.http_get, &handler.tcp_socket, at)
        .or("grpc", &handler.grpc, |grpc, at| _ = at.field("port").check(grpc.port, port_number))
        .required();
    at.field("initialDelaySeconds").check(probe.initial_delay_seconds, non_negative);
    at.field("timeoutSeconds").check(probe.timeout_seconds, non_negative);
    at.field("periodSeconds").check(probe.period_seconds, non_negative);
    at.field("failureThreshold").check(probe.failure_threshold, non_negative);
}

fn check_hook(hook: &LifecycleHandler, grace_period: Option<i64>, at: &Checker) {
    common_actions(&hook.exec, &hook.http_get, &hook.tcp_socket, at)
        .or("sleep", &hook.sleep, |sleep, at| {
            at.check(sleep.seconds, |seconds| {
                between(0, grace_period.unwrap_or(i64::MAX))(seconds)
                    .map_err(|rule| format!("{rule}, to fit in terminationGracePeriodSeconds").into())
            });
        })
        .required();
}

fn common_actions<'a>(
    exec: &Option<Box<ExecAction>>,
    http_get: &Option<Box<HTTPGetAction>>,
    tcp_socket: &Option<Box<TCPSocketAction>>,
    at: &'a Checker,
) -> Choice<'a> {
    Choice::of("handler type", at)
        .or("exec", exec, |exec, at| _ = at.field("command").present(&exec.command))
        .or("httpGet", http_get, check_http_get)
        .or("tcpSocket", tcp_socket, |socket, at| _ = at.field("port").check(&socket.port, port_number_or_name))
}

fn check_http_get(action: &HTTPGetAction, at: &Checker) {
    at.field("port").check(&action.port, port_number_or_name);
    at.field("scheme").one_of(&action.scheme, &["HTTP", "HTTPS"]);
    for header in &action.http_headers {
        at.field("httpHeaders").check(&header.name, http_header_name);
    }
}
