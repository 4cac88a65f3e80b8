//! What the node does for a pod, seen from outside and from inside real containers.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc,
    thread,
};

use coracle_api::core::{ConfigMap, ContainerStatus, Pod, Secret};
use coracle_testkit::Machine;

use crate::{
    cluster::privileged,
    node::{Bench, IDLE, IMAGE, until_no_trace_is_left},
};

fn main_status(pod: &Pod) -> ContainerStatus {
    pod.status.container_statuses.first().cloned().unwrap_or_default()
}

fn waits_with(reason: &str) -> impl Fn(&Pod) -> bool {
    move |pod| main_status(pod).state.waiting.is_some_and(|waiting| waiting.reason == reason)
}

#[test]
fn a_pod_that_ends_keeps_its_exit_code_message_and_log_until_it_is_deleted() {
    privileged(async {
        let bench = Bench::start();
        let fallback = "terminationMessagePolicy: FallbackToLogsOnError";
        bench.run("wrote", "echo out; echo why >/dev/termination-log; exit 3", fallback, "restartPolicy: Never").await;
        bench.run("logged", "echo out; exit 3", fallback, "restartPolicy: Never").await;
        for (name, message) in [("wrote", "why\n"), ("logged", "out\n")] {
            let ended = main_status(&bench.until_phase(name, "Failed").await).state.terminated.unwrap();
            assert_eq!((ended.exit_code, &*ended.reason, &*ended.message), (3, "Error", message));
            assert_eq!(bench.until_logged(name, "out").await, "out\n");
            bench.delete(name, None).await;
        }
        until_no_trace_is_left().await;
    });
}

#[test]
fn a_pod_that_cannot_run_says_why() {
    privileged(async {
        let bench = Bench::start();
        let mounting = "volumeMounts: [{name: v, mountPath: /v}]";
        bench.run("crash", "exit 1", "", "").await;
        bench.run("root", IDLE, "", "securityContext: {runAsNonRoot: true}").await;
        bench.run("git", IDLE, mounting, "volumes: [{name: v, gitRepo: {repository: r}}]").await;
        bench.run("large", IDLE, "resources: {requests: {cpu: '9999'}}", "nodeName: node-1").await;
        bench
            .create::<Pod>("metadata: {name: absent}, spec: {containers: [{name: a, image: '127.0.0.1:1/no:1'}]}")
            .await;

        assert_eq!(
            main_status(&bench.until("crash", "back-off", waits_with("CrashLoopBackOff")).await).restart_count,
            1
        );
        bench.until("root", "a refusal", waits_with("CreateContainerConfigError")).await;
        assert!(bench.event("git", "Unsupported").await.contains("gitRepo volumes"));
        assert_eq!(bench.until_phase("git", "Failed").await.status.reason, "Unsupported");
        assert_eq!(bench.until_phase("large", "Failed").await.status.reason, "OutOfcpu");
        bench.until("absent", "a failed pull", waits_with("ImagePullBackOff")).await;
        for name in ["crash", "root", "git", "large", "absent"] {
            bench.delete(name, None).await;
        }
        until_no_trace_is_left().await;
    });
}

#[test]
fn settings_reach_the_container_once_they_exist_and_files_follow_changes() {
    privileged(async {
        let bench = Bench::start();
        let script = "echo $BOTH $KUBERNETES_SERVICE_HOST $(cat /s/inner) $(stat -c '%a %g' /s/inner /e)
            stat -L -c '%a %u' /var/run/secrets/kubernetes.io/serviceaccount/token
            while [ $(cat /s/mode) = fast ]; do sleep 0.05; done; cat /s/mode";
        let container = "env: [{name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode}}},
                {name: IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}, {name: BOTH, value: '$(MODE)@$(IP)'}],
            volumeMounts: [{name: s, mountPath: /s}, {name: l, mountPath: /s/inner, subPath: key}, {name: e, mountPath: /e}]";
        let spec = "restartPolicy: Never, securityContext: {runAsUser: 1000, fsGroup: 2000},
            volumes: [{name: s, configMap: {name: settings}}, {name: e, emptyDir: {}},
                {name: l, secret: {secretName: login, defaultMode: 256}}]";
        bench.create::<Secret>("metadata: {name: login}, stringData: {key: hunter2}").await;
        bench.run("app", script, container, spec).await;
        assert!(bench.event("app", "FailedMount").await.contains(r#"configmap "settings" not found"#));

        bench.create::<ConfigMap>("metadata: {name: settings}, data: {mode: fast}").await;
        let seen = bench.until_logged("app", " 1000\n").await;
        assert_eq!(seen, "fast@10.200.0.1 10.96.0.1 hunter2 440 2000 2777 2000\n640 1000\n");
        bench
            .api::<ConfigMap>()
            .modify("settings", |map| _ = map.data.insert("mode".into(), "safe".into()))
            .await
            .unwrap();
        bench.until_logged("app", "safe").await;
    });
}

#[test]
fn init_containers_hooks_and_signals_come_in_order() {
    privileged(async {
        let (bench, folder) = (Bench::start(), tempfile::tempdir().unwrap());
        let mounting = "volumeMounts: [{name: v, mountPath: /v}]";
        let hook = |word| format!("{{exec: {{command: [sh, -c, 'echo {word} >>/v/order']}}}}");
        let init = format!("{{name: init, image: {IMAGE}, command: [sh, -c, 'echo init >>/v/order'], {mounting}}}");
        let script = "trap 'echo term >>/v/order' TERM; echo trapped; while :; do sleep 999 & wait; done";
        let container = format!("{mounting}, lifecycle: {{postStart: {}, preStop: {}}}", hook("post"), hook("pre"));
        let spec = format!("initContainers: [{init}], volumes: [{{name: v, hostPath: {{path: {:?}}}}}]", folder.path());
        bench.run("stubborn", script, &container, &spec).await;
        bench.until("stubborn", "it is ready", |pod| main_status(pod).ready).await;
        bench.until_logged("stubborn", "trapped").await;

        bench.delete("stubborn", Some(3)).await;
        assert_eq!(fs::read_to_string(folder.path().join("order")).unwrap(), "init\npost\npre\nterm\n");
    });
}

#[test]
fn an_http_probe_follows_redirects_with_the_users_headers_and_a_dead_container_is_restarted() {
    privileged(async {
        let (bench, server) = (Bench::start(), TcpListener::bind((Machine::ADDRESS, 8080)).unwrap());
        let (requests, seen) = mpsc::channel();
        thread::spawn(move || {
            for mut stream in server.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                let answer = if head.starts_with("GET /a/new ") { "200 OK" } else { "302 Found\r\nLocation: new" };
                _ = write!(stream, "HTTP/1.1 {answer}\r\nContent-Length: 0\r\n\r\n");
                _ = requests.send(head);
            }
        });
        let get = "{host: 10.200.0.1, port: web, path: '/a/old one', httpHeaders: [{name: accept, value: text/mine}]}";
        let probes = format!("ports: [{{name: web, containerPort: 8080}}], readinessProbe: {{httpGet: {get}}}");
        bench.run("ready", IDLE, &probes, "").await;
        let dying =
            "livenessProbe: {exec: {command: [sh, -c, 'echo ill; exit 1']}, periodSeconds: 1, failureThreshold: 1}";
        bench.run("dead", IDLE, dying, "").await;
        bench.run("closed", IDLE, "readinessProbe: {tcpSocket: {port: 1}, periodSeconds: 1}", "").await;

        bench.until("ready", "it is ready", |pod| main_status(pod).ready).await;
        let first = seen.recv().unwrap();
        assert!(
            first.starts_with("GET /a/old%20one ") && first.contains("text/mine") && !first.contains("*/*"),
            "{first}"
        );
        assert!(seen.recv().unwrap().starts_with("GET /a/new "));
        assert_eq!(bench.event("dead", "Unhealthy").await, "Liveness probe failed: ill\n");
        bench.until("dead", "a restart", |pod| main_status(pod).restart_count > 0).await;
        assert!(bench.event("closed", "Unhealthy").await.contains("refused"));
        assert!(!main_status(&bench.until_phase("closed", "Running").await).ready);
    });
}
