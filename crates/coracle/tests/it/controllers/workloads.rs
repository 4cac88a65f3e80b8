//! Jobs, StatefulSets, DaemonSets and what surrounds them.

use coracle_api::Time;
use coracle_api::apps::{ControllerRevision, DaemonSet, Deployment, StatefulSet};
use coracle_api::batch::{CronJob, Job};
use coracle_api::core::{Endpoints, Node, PersistentVolumeClaim, Pod, ReplicationController, Service};
use coracle_api::discovery::EndpointSlice;
use coracle_api::policy::PodDisruptionBudget;
use coracle_api::resource::{ResourceClaim, ResourceClaimTemplate};
use coracle_client::Patch;
use serde_json::{Value, json};

use super::{Space, names, pod_spec, with_space, workload};

fn job_spec() -> Value {
    let mut pod = pod_spec("v1");
    pod["restartPolicy"] = "Never".into();
    json!({"template": {"spec": pod}})
}

fn named(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec})
}

impl Space {
    async fn report_phase(&self, pod: &str, phase: &str) {
        let patch = Patch::Merge(json!({"status": {"phase": phase}}));
        self.api::<Pod>().patch_status(pod, patch).await.expect("the server accepts it");
    }

    async fn add_ready_node(&self, name: &str) {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        self.create::<Node>(json!({"metadata": {"name": name}, "status": status})).await;
        self.until(|all: &[Node]| all.iter().all(|node| node.spec.taints.is_empty())).await;
    }
}

#[test]
fn a_job_counts_each_pod_once_and_expires() {
    with_space(async |space| {
        let mut spec = job_spec();
        (spec["completionMode"], spec["backoffLimitPerIndex"]) = ("Indexed".into(), 0.into());
        (spec["completions"], spec["parallelism"]) = (3.into(), 3.into());
        space.create::<Job>(named("shards", spec)).await;
        let pods = space.until(|pods: &[Pod]| pods.len() == 3).await;
        for (pod, phase) in names(&pods).into_iter().zip(["Succeeded", "Failed", "Succeeded"]) {
            space.report_phase(pod, phase).await;
        }
        let has_failed = |jobs: &[Job]| jobs[0].status.conditions.iter().any(|it| it.r#type == "Failed");
        let status = space.until(has_failed).await.remove(0).status;
        assert_eq!((status.succeeded, status.failed, &*status.completed_indexes), (2, 1, "0,2"));
        space.merge::<Job>("shards", json!({"spec": {"ttlSecondsAfterFinished": 0}})).await;
        space.until_none::<Job>().await;
        space.until_none::<Pod>().await;
    });
}

#[test]
fn a_cron_job_makes_up_for_a_missed_run_and_takes_its_pods_with_it() {
    with_space(async |space| {
        let spec = json!({"schedule": "@yearly", "timeZone": "Asia/Tokyo", "jobTemplate": {"spec": job_spec()}});
        space.create::<CronJob>(named("yearly", spec)).await;
        let long_ago = Time::now().plus_seconds(-400 * 86_400).to_string();
        let patch = Patch::Merge(json!({"status": {"lastScheduleTime": long_ago}}));
        space.api::<CronJob>().patch_status("yearly", patch).await.unwrap();
        space.until(|all: &[CronJob]| all[0].status.active.len() == 1).await;
        let jobs = space.until(|jobs: &[Job]| jobs.len() == 1 && jobs[0].status.active == 1).await;
        assert!(jobs[0].metadata.annotations.values().any(|time| time.ends_with("-01-01T00:00:00+09:00")));
        space.delete::<CronJob>("yearly", "Background").await;
        space.until_none::<Pod>().await;
    });
}

#[test]
fn a_stateful_set_grows_in_order_rolls_and_drops_the_claims_that_it_scales_away() {
    with_space(async |space| {
        let mut set = workload(2, pod_spec("v1"));
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
        set["spec"]["volumeClaimTemplates"] = json!([named("data", claim)]);
        set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
        space.create::<StatefulSet>(set).await;
        for (image, order) in [("v1", ["web-0", "web-1"]), ("v2", ["web-1", "web-0"])] {
            space.merge::<StatefulSet>("web", workload(2, pod_spec(image))).await;
            for name in order {
                let is_new = |pod: &Pod| pod.metadata.name == name && pod.spec.containers[0].image == image;
                space.until(|pods: &[Pod]| pods.iter().any(is_new)).await;
                space.report_ready(name).await;
            }
        }
        space.until(|all: &[StatefulSet]| all[0].status.current_revision == all[0].status.update_revision).await;
        space.until(|all: &[ControllerRevision]| all.len() == 2).await;
        space.merge::<StatefulSet>("web", json!({"spec": {"replicas": 1}})).await;
        space.until(|all: &[PersistentVolumeClaim]| names(all) == ["data-web-0"]).await;
    });
}

#[test]
fn a_daemon_set_follows_the_nodes_and_rolls_back_by_the_patch_in_a_revision() {
    with_space(async |space| {
        let set = |image| {
            let mut set = workload(0, pod_spec(image));
            set["spec"]["replicas"].take();
            set
        };
        let all_run = |count, image| {
            move |pods: &[Pod]| pods.len() == count && pods.iter().all(|it| it.spec.containers[0].image == image)
        };
        space.create::<DaemonSet>(set("v1")).await;
        for (count, node) in [(1, "one"), (2, "two")] {
            space.add_ready_node(node).await;
            space.until(all_run(count, "v1")).await;
        }
        let first = space.until(|all: &[ControllerRevision]| all.len() == 1).await.remove(0);
        space.merge::<DaemonSet>("web", set("v2")).await;
        space.until(all_run(2, "v2")).await;
        let undo = Patch::Strategic(serde_json::from_slice(&first.data.0).unwrap());
        space.api::<DaemonSet>().patch("web", undo).await.unwrap();
        space.until(all_run(2, "v1")).await;
        space.until(|all: &[ControllerRevision]| all.len() == 2 && all.iter().any(|it| it.revision == 3)).await;
    });
}

#[test]
fn a_budget_expects_the_replicas_that_the_controllers_of_its_pods_ask_for() {
    with_space(async |space| {
        space.create::<Deployment>(workload(2, pod_spec("v1"))).await;
        let template = json!({"metadata": {"labels": {"app": "old"}}, "spec": pod_spec("v1")});
        space.create::<ReplicationController>(named("old", json!({"template": template}))).await;
        space.create::<PodDisruptionBudget>(named("all", json!({"maxUnavailable": 1, "selector": {}}))).await;
        for pod in names(&space.until(|pods: &[Pod]| pods.len() == 3).await) {
            space.report_ready(pod).await;
        }
        let status =
            space.until(|all: &[PodDisruptionBudget]| all[0].status.current_healthy == 3).await.remove(0).status;
        assert_eq!([status.expected_pods, status.desired_healthy, status.disruptions_allowed], [3, 2, 1]);
    });
}

#[test]
fn a_taint_evicts_the_pods_that_do_not_tolerate_it_and_a_node_out_of_service_loses_them() {
    with_space(async |space| {
        space.add_ready_node("shaky").await;
        for (name, seconds) in [("brief", Some(1)), ("lasting", None)] {
            let mut pod = pod_spec("v1");
            pod["nodeName"] = "shaky".into();
            pod["tolerations"] = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
            space.create::<Pod>(named(name, pod)).await;
        }
        let taints = json!([{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]);
        space.merge::<Node>("shaky", json!({"spec": {"taints": taints}})).await;
        let brief = space.until(|pods: &[Pod]| pods[0].metadata.deletion_timestamp.is_some()).await.remove(0);
        assert!(brief.status.conditions.iter().any(|it| it.reason == "DeletionByTaintManager"));
        let down = Patch::Merge(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
        space.api::<Node>().patch_status("shaky", down).await.unwrap();
        space.until(|pods: &[Pod]| names(pods) == ["lasting"]).await;
    });
}

#[test]
fn endpoints_follow_a_selector_and_hand_written_ones_are_mirrored() {
    with_space(async |space| {
        space.add_ready_node("home").await;
        let mut pod = pod_spec("v1");
        pod["nodeName"] = "home".into();
        space.create::<Pod>(json!({"metadata": {"name": "web", "labels": {"app": "web"}}, "spec": pod})).await;
        space.report_ready("web").await;
        let ports = json!([{"port": 80}]);
        space.create::<Service>(named("chosen", json!({"ports": ports, "selector": {"app": "web"}}))).await;
        space.until(|all: &[Endpoints]| all.iter().flat_map(|it| &it.subsets).any(|it| it.addresses.len() == 1)).await;

        space.create::<Service>(named("manual", json!({"ports": ports}))).await;
        let subsets = json!([{"addresses": [{"ip": "192.0.2.1"}], "ports": ports}]);
        space.create::<Endpoints>(json!({"metadata": {"name": "manual"}, "subsets": subsets})).await;
        space
            .until(|all: &[EndpointSlice]| {
                all.iter().flat_map(|it| &it.endpoints).any(|it| it.addresses == ["192.0.2.1"])
            })
            .await;
        for service in ["chosen", "manual"] {
            space.delete::<Service>(service, "Background").await;
        }
        space.until_none::<Endpoints>().await;
        space.until_none::<EndpointSlice>().await;
    });
}

#[test]
fn a_pod_gets_a_claim_once_its_template_exists_and_loses_it_when_it_ends() {
    with_space(async |space| {
        let mut pod = pod_spec("v1");
        pod["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]);
        space.create::<Pod>(named("trainer", pod)).await;
        let devices = json!({"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com"}}]});
        space.create::<ResourceClaimTemplate>(named("one-gpu", json!({"spec": {"devices": devices}}))).await;
        let pod = space.until(|pods: &[Pod]| !pods[0].status.resource_claim_statuses.is_empty()).await.remove(0);
        let name = pod.status.resource_claim_statuses[0].resource_claim_name.clone().unwrap();
        space.until(|all: &[ResourceClaim]| names(all) == [&name]).await;
        space.report_phase("trainer", "Succeeded").await;
        space.until_none::<ResourceClaim>().await;
    });
}
