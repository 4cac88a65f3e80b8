//! How the settings of a pod reach its containers: security, runtime classes, debugging and resizing.

use coracle_api::{
    core::{Node, Pod},
    node::RuntimeClass,
};
use coracle_testkit::{Machine, in_suite};
use k8s_openapi::api::core::v1 as k8s;
use kube::api::Patch;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    cluster::privileged,
    node::{Bench, IDLE, IMAGE, until_no_trace_is_left},
};

async fn patch(bench: &Bench, name: &str, subresource: &str, spec: Value) {
    let pods = kube::Api::<k8s::Pod>::default_namespaced(bench.cluster.kube().await);
    let patch = Patch::Strategic(json!({"spec": spec}));
    pods.patch_subresource(subresource, name, &Default::default(), &patch).await.expect("a valid change");
}

/// The reason of the pod's condition about a resize, once the node has seen its latest spec.
fn resize_state(pod: &Pod) -> Option<&str> {
    let condition = pod.status.conditions.iter().find(|it| it.r#type.starts_with("PodResize"));
    (pod.status.observed_generation == pod.metadata.generation).then(|| condition.map_or("done", |it| &it.reason))
}

#[test]
fn a_user_namespace_strict_groups_and_allowed_sysctls_reach_the_container() {
    privileged(async {
        let mut bench = Bench::start();
        bench.cluster.stop(Signal::TERM);
        bench.restart(&["--allowed-unsafe-sysctls", "net.core.*"]);
        let sysctl = |name| format!("sysctls: [{{name: {name}, value: '77'}}]");
        let script = "echo $(cat /proc/self/uid_map /proc/sys/net/core/somaxconn) $(stat -c %u:%g /v /etc/hosts /proc/keys) \
            $(stat -L -c %a /var/run/secrets/kubernetes.io/serviceaccount/token) over; exec sleep 999";
        let container = "securityContext: {procMount: Unmasked}, volumeMounts: [{name: v, mountPath: /v}]";
        let ids = "runAsUser: 65534, fsGroup: 9, supplementalGroupsPolicy: Strict";
        let spec = format!(
            "hostUsers: false, volumes: [{{name: v, emptyDir: {{}}}}], securityContext: {{{ids}, {}}}",
            sysctl("net.core.somaxconn")
        );
        bench.run("mapped", script, container, &spec).await;
        bench.run("forbidden", IDLE, "", &format!("securityContext: {{{}}}", sysctl("kernel.msgmax"))).await;

        assert_eq!(bench.until_logged("mapped", "over").await, "0 1879048192 65536 77 0:9 0:0 65534:65534 640 over\n");
        let status = bench.until_phase("mapped", "Running").await.status.container_statuses.remove(0);
        let user = status.user.unwrap().linux.unwrap();
        assert_eq!((user.uid, user.gid, user.supplemental_groups), (65534, 65534, vec![9, 65534]));
        assert_eq!(bench.until_phase("forbidden", "Failed").await.status.reason, "SysctlForbidden");
        let node = bench.cluster.client().api::<Node>("").get(Machine::HOST_NAME).await.unwrap().status;
        assert_eq!(node.features.unwrap().supplemental_groups_policy, Some(true));
        assert_eq!(node.runtime_handlers[0].features.as_ref().unwrap().user_namespaces, Some(true));
    });
}

#[test]
fn a_pod_with_se_linux_options_runs_on_a_host_without_it_and_is_told_so() {
    privileged(async {
        let bench = Bench::start();
        bench.run("portable", IDLE, "", "securityContext: {seLinuxOptions: {level: 's0:c0,c1'}}").await;
        bench.until_phase("portable", "Running").await;
        if !coracle_runtime::Features::of_host().se_linux {
            assert!(bench.event("portable", "NoSELinux").await.contains("seLinuxOptions"));
        }
    });
}

#[test]
fn a_runtime_class_chooses_the_runtime_and_an_unknown_handler_is_named() {
    privileged(async {
        let bench = Bench::start();
        let with_runc = in_suite("oci-runtime").then_some("runc");
        for handler in ["sh", "coracle"].into_iter().chain(with_runc) {
            let mut class = RuntimeClass { handler: handler.into(), ..Default::default() };
            class.metadata.name = handler.into();
            bench.cluster.client().api("").create(&class).await.unwrap();
            let script = "echo $KUBERNETES_SERVICE_HOST $(cat /etc/hostname) over; exec sleep 999";
            bench.run(handler, script, "", &format!("runtimeClassName: {handler}")).await;
        }
        assert!(bench.event("sh", "FailedCreatePodSandBox").await.contains("no runtime for \"sh\""));
        for name in ["coracle"].into_iter().chain(with_runc) {
            assert_eq!(bench.until_logged(name, "over").await, format!("10.96.0.1 {name} over\n"));
        }
        let has_runc_state = |entry: std::fs::DirEntry| entry.path().join("state").exists();
        assert_eq!(std::fs::read_dir("/run").unwrap().flatten().any(has_runc_state), with_runc.is_some());
        for name in ["sh", "coracle"].into_iter().chain(with_runc) {
            bench.delete(name, Some(0)).await;
        }
        until_no_trace_is_left().await;
    });
}

#[test]
fn an_ephemeral_container_sees_the_processes_of_its_target() {
    privileged(async {
        let bench = Bench::start();
        bench.run("app", &format!("echo noted >/tmp/note; echo up; {IDLE}"), "", "").await;
        bench.until_logged("app", "up").await;
        let command = ["sh", "-c", "cat /proc/1/root/tmp/note >/dev/termination-log"];
        let debugger = json!({"name": "look", "image": IMAGE, "command": command, "targetContainerName": "main"});
        patch(&bench, "app", "ephemeralcontainers", json!({"ephemeralContainers": [debugger]})).await;
        let ended = |pod: &Pod| pod.status.ephemeral_container_statuses.first()?.state.terminated.clone();
        assert_eq!(
            ended(&bench.until("app", "it has looked", |pod| ended(pod).is_some()).await).unwrap().message,
            "noted\n"
        );
    });
}

#[test]
fn a_resize_waits_for_room_also_across_a_restart_and_one_that_cannot_fit_is_refused() {
    privileged(async {
        let mut bench = Bench::start();
        let sized = |cpu: i64| json!({"requests": {"cpu": format!("{cpu}m")}, "limits": {"cpu": format!("{cpu}m")}});
        let resize = async |bench: &Bench, cpu, state| {
            patch(bench, "app", "resize", json!({"containers": [{"name": "main", "resources": sized(cpu)}]})).await;
            bench.until("app", state, |pod| resize_state(pod) == Some(state)).await
        };
        let in_force = |pod: Pod| {
            let status = &pod.status.container_statuses[0];
            (status.resources.as_ref().unwrap().limits["cpu"].milli_value(), status.restart_count)
        };
        let script = "cd /sys/fs/cgroup; while sleep 0.05; do cat cpu.max cpu/cpu.cfs_quota_us 2>/dev/null; done";
        bench.run("app", script, &format!("resources: {}", sized(200)), "").await;
        bench.until_phase("app", "Running").await;
        assert_eq!(in_force(resize(&bench, 400, "done").await), (400, 0));
        bench.until_logged("app", "40000").await;

        let node = bench.cluster.client().api::<Node>("").get(Machine::HOST_NAME).await.unwrap();
        let all = node.status.allocatable["cpu"].milli_value();
        bench.run("rival", IDLE, &format!("resources: {}", sized(all - 400)), "").await;
        bench.until_phase("rival", "Running").await;
        assert_eq!(in_force(resize(&bench, all + 1, "Infeasible").await), (400, 0));
        assert_eq!(in_force(resize(&bench, 500, "Deferred").await), (400, 0));

        bench.cluster.stop(Signal::KILL);
        bench.restart(&[]);
        assert_eq!(in_force(resize(&bench, 600, "Deferred").await), (400, 0));
        bench.delete("rival", None).await;
        assert_eq!(
            in_force(bench.until("app", "there is room", |pod| resize_state(pod) == Some("done")).await),
            (600, 0)
        );
        bench.until_logged("app", "60000").await;
    });
}
