//! What a node reports about its pods, through `nodes/proxy` and `metrics.k8s.io`.

use coracle_api::core::Pod;
use serde_json::{Value, Value::Null, json};

use crate::{
    cluster::{eventually, privileged},
    node::{Bench, IDLE},
    outside::Api,
};

const NODE: &str = "/api/v1/nodes/node-1/proxy";
const METRICS: &str = "/apis/metrics.k8s.io/v1beta1";
const BUSY: &str = "trap 'exit 0' TERM; while :; do :; done";

/// The value of the one sample whose line starts with `name` and holds all of `labels`.
async fn sample(api: &Api, page: &str, name: &str, labels: &[&str]) -> Option<f64> {
    let page = api.get(&format!("{NODE}/{page}")).await;
    let is_it = |line: &&str| line.starts_with(name) && labels.iter().all(|label| line.contains(label));
    let lines = Vec::from_iter(page.as_str().expect("text").lines().filter(is_it));
    assert!(lines.len() <= 1, "{lines:?}");
    lines.first()?.split(' ').nth(1)?.parse().ok()
}

fn number(value: &Value, pointer: &str) -> u64 {
    value.pointer(pointer).and_then(Value::as_u64).unwrap_or_else(|| panic!("no {pointer} in {value}"))
}

#[test]
fn usage_is_reported_in_every_form_and_an_autoscaler_acts_on_it() {
    privileged(async {
        let bench = Bench::start();
        let api = Api::of(&bench.cluster).await;
        let script = format!("cat /bin/sh >/v/file; cat /bin/sh >/file; echo written; {BUSY}");
        let container = json!({
            "name": "main", "image": crate::node::IMAGE, "command": ["sh", "-c", script],
            "resources": {"requests": {"cpu": "2m"}, "limits": {"cpu": "100m", "memory": "64Mi"}},
            "volumeMounts": [{"name": "v", "mountPath": "/v"}],
        });
        let spec = json!({"containers": [container], "volumes": [{"name": "v", "emptyDir": {}}]});
        let template = json!({"metadata": {"labels": {"app": "busy"}}, "spec": spec});
        let spec = json!({"replicas": 1, "selector": {"app": "busy"}, "template": template});
        api.ok("POST ~/replicationcontrollers", json!({"metadata": {"name": "busy"}, "spec": spec})).await;
        let first = async || bench.api::<Pod>().list(&Default::default()).await.ok()?.pop();
        let name = eventually("the pod", first).await.metadata.name;
        bench.until_phase(&name, "Running").await;
        bench.until_logged(&name, "written").await;

        // The very first answer has rates.
        let summary = api.get(&format!("{NODE}/stats/summary")).await;
        let pod = &summary["pods"][0];
        assert_eq!(pod["podRef"]["name"], *name);
        assert!((1..200_000_000).contains(&number(pod, "/containers/0/cpu/usageNanoCores")), "{pod}");
        let memory = |field| number(pod, &format!("/containers/0/memory/{field}"));
        assert_eq!(memory("workingSetBytes") + memory("availableBytes"), 64 << 20);
        // A CRI runtime measures writable layers only now and then.
        let has_layer = |summary: &Value| number(summary, "/pods/0/containers/0/rootfs/usedBytes") > 10_000;
        let measured = async || Some(api.get(&format!("{NODE}/stats/summary")).await).filter(has_layer);
        let summary = eventually("the layer is measured", measured).await;
        let pod = &summary["pods"][0];
        let on_disk = ["/containers/0/rootfs", "/containers/0/logs", "/volume/0"]
            .map(|it| number(pod, &format!("{it}/usedBytes")));
        assert!(on_disk[2] > 10_000, "{pod}");
        assert_eq!(number(pod, "/ephemeral-storage/usedBytes"), on_disk.iter().sum::<u64>());
        assert_eq!(pod["network"]["name"], "eth0");
        for figure in [
            "cpu/usageNanoCores",
            "memory/availableBytes",
            "fs/capacityBytes",
            "runtime/imageFs/usedBytes",
            "rlimit/maxpid",
        ] {
            assert!(number(&summary, &format!("/node/{figure}")) > 0, "{figure}");
        }

        let (of_pod, of_container) = (&*format!("pod=\"{name}\""), "container=\"main\"");
        for (page, metric, labels, least) in [
            ("metrics/resource", "container_cpu_usage_seconds_total{", &[of_pod, of_container][..], 0.001),
            ("metrics/resource", "pod_memory_working_set_bytes{", &[of_pod], 1.0),
            ("metrics/resource", "node_cpu_usage_seconds_total ", &[], 1.0),
            ("metrics/cadvisor", "container_spec_cpu_quota{", &[of_pod, of_container], 10_000.0),
            ("metrics/cadvisor", "container_cpu_cfs_periods_total{", &[of_pod, of_container], 1.0),
            ("metrics/cadvisor", "container_network_receive_bytes_total{", &[of_pod, "eth0"], 0.0),
            ("metrics", "kubelet_running_pods ", &[], 1.0),
        ] {
            assert!(sample(&api, page, metric, labels).await >= Some(least), "{metric}");
        }
        assert_eq!(
            api.get(&format!("{NODE}/configz")).await["kubeletconfig"]["evictionHard"]["memory.available"],
            "100Mi"
        );

        let path = format!("{METRICS}/namespaces/default/pods/{name}");
        let measured = eventually("its metrics", async || {
            Some(api.ask(&format!("GET {path}"), Null).await).filter(|it| it.code == 200)
        })
        .await
        .body;
        assert_eq!((&measured["kind"], &measured["metadata"]["labels"]["app"]), (&json!("PodMetrics"), &json!("busy")));
        assert!(measured["containers"][0]["usage"]["cpu"].is_string(), "{measured}");
        for (query, count) in
            [("pods", 1), ("pods?labelSelector=app=other", 0), ("nodes?fieldSelector=metadata.name=node-1", 1)]
        {
            assert_eq!(
                api.get(&format!("{METRICS}/{query}")).await["items"].as_array().map(Vec::len),
                Some(count),
                "{query}"
            );
        }
        api.refused(&format!("GET {METRICS}/nodes/absent"), Null, 404, "not found").await;
        api.refused(&format!("GET {METRICS}/pods?fieldSelector=a=b"), Null, 400, "not supported").await;
        api.refused(&format!("DELETE {path}"), Null, 405, "delete").await;
        let stranger = api.ask_with(&format!("GET {path}"), &[("impersonate-user", "stranger")], Null).await;
        assert_eq!(stranger.code, 403);

        let target = json!({"apiVersion": "v1", "kind": "ReplicationController", "name": "busy"});
        let spec = json!({"scaleTargetRef": target, "maxReplicas": 2, "targetCPUUtilizationPercentage": 10});
        let autoscalers = "POST /apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers";
        api.ok(autoscalers, json!({"metadata": {"name": "h"}, "spec": spec})).await;
        assert!(bench.event("h", "SuccessfulRescale").await.starts_with("New size: 2; reason: cpu"));
        assert_eq!(api.get("~/replicationcontrollers/busy").await["spec"]["replicas"], 2);
    });
}

#[test]
fn probes_are_counted_under_the_pods_name_and_failures_start_afresh_with_each_container() {
    privileged(async {
        let bench = Bench::start();
        let api = Api::of(&bench.cluster).await;
        // The second failure ends the first container. The third is the only one of the next.
        let check = "echo >>/v/runs; [ $(stat -c %s /v/runs) -gt 3 ]";
        let probes = format!(
            "livenessProbe: {{exec: {{command: [sh, -c, {check:?}]}},
                periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 2}},
             volumeMounts: [{{name: v, mountPath: /v}}]"
        );
        bench.run("probed", IDLE, &probes, "volumes: [{name: v, emptyDir: {}}]").await;
        let absent =
            "livenessProbe: {exec: {command: [absent]}, periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 1}";
        bench.run("unasked", IDLE, absent, "").await;
        let count = async |pod: &str, result: &str| {
            let labels = [&*format!("pod=\"{pod}\""), "probe_type=\"Liveness\"", &format!("result=\"{result}\"")];
            sample(&api, "metrics/probes", "prober_probe_total{", &labels).await
        };
        bench.until_phase("probed", "Running").await;
        eventually("a success", async || count("probed", "successful").await).await;
        assert_eq!(count("probed", "failed").await, Some(3.0));
        let restarts = |pod: Pod| pod.status.container_statuses[0].restart_count;
        assert_eq!(restarts(bench.until("probed", "a restart", |pod| restarts(pod.clone()) > 0).await), 1);

        eventually("two probes without a result", async || {
            count("unasked", "unknown").await.filter(|count| *count > 1.0)
        })
        .await;
        assert!(bench.event("unasked", "Unhealthy").await.starts_with("Liveness probe errored"));
        assert_eq!(restarts(bench.until_phase("unasked", "Running").await), 0);

        bench.delete("probed", None).await;
        eventually("its counts are gone", async || count("probed", "failed").await.is_none().then_some(())).await;
    });
}
