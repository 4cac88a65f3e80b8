//! Device plugins and DRA drivers, seen from inside real containers.

use std::{
    fs,
    future::ready,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use coracle_api::{
    core::{Node, Pod},
    resource::{DeviceClass, ResourceClaim, ResourceSlice},
};
use coracle_grpc::{Channel, Routes};
use coracle_plugins::{
    Plugin,
    devices::protocol::*,
    dra::protocol::{self as dra, Claims, Preparation, Preparations, SERVICES, Unpreparations},
    pod_resources,
    registration::DRA_PLUGIN,
};
use coracle_testkit::Machine;
use futures_util::stream;
use rustix::process::Signal;
use tokio::{net::UnixListener, sync::watch};

use crate::{
    cluster::{eventually, privileged},
    node::{Bench, IDLE},
};

const GPU: &str = "a.test/gpu";
const PATIENCE: Duration = Duration::from_secs(60);

type Calls = Arc<Mutex<Vec<String>>>;

fn note(calls: &Calls, call: String) {
    calls.lock().expect("no call has panicked").push(call);
}

fn serve(routes: Routes, socket: &str) {
    fs::create_dir_all(Path::new(socket).parent().expect("a full path")).expect("a folder");
    tokio::spawn(routes.serve(UnixListener::bind(socket).expect("a free path")));
}

/// Its device `X` sets `FROM_CDI=X`, and any of them adds `/dev/control`.
fn write_cdi_file() {
    let device = |name| format!("{{name: {name}, containerEdits: {{env: [FROM_CDI={name}]}}}}");
    let common = "{deviceNodes: [{path: /dev/control, type: c, major: 1, minor: 7}], additionalGids: [44]}";
    let devices = ["a", "b", "c"].map(device).join(", ");
    fs::create_dir_all("/var/run/cdi").expect("a folder");
    fs::write("/var/run/cdi/gpu.yaml", format!("{{kind: {GPU}, containerEdits: {common}, devices: [{devices}]}}"))
        .expect("a file");
}

/// Has the devices `a` to `c`, of which those in `healthy` are, and prefers the last.
async fn start_plugin(healthy: &watch::Sender<&'static str>, calls: &Calls) {
    let (healthy, calls) = (healthy.clone(), calls.clone());
    let lists = move |()| {
        let mut changes = healthy.subscribe();
        changes.mark_changed();
        stream::unfold(changes, async |mut changes| {
            changes.changed().await.ok()?;
            let health = |id| if changes.borrow().contains(id) { HEALTHY } else { "Unhealthy" }.into();
            let devices = ["a", "b", "c"].map(|id| Device { id: id.into(), health: health(id), topology: None });
            Some((Ok(DeviceList { devices: devices.into() }), changes))
        })
    };
    let allocate = |mut request: IdLists| {
        let id = request.containers.remove(0).ids.join(",");
        let allocation = Allocation {
            env: [("GPUS".into(), id.clone())].into(),
            mounts: vec![Mount { container_path: "/driver".into(), host_path: "/var/run/cdi".into(), read_only: true }],
            devices: vec![DeviceFile {
                container_path: "/dev/gpu".into(),
                host_path: "/dev/zero".into(),
                permissions: "rw".into(),
            }],
            cdi_devices: vec![CdiDevice { name: format!("{GPU}={id}") }],
            ..Default::default()
        };
        ready(Ok(Allocations { containers: vec![allocation] }))
    };
    let prefer = |mut all: Choices| {
        let ids = all.containers.remove(0).available.into_iter().rev().collect();
        ready(Ok(IdLists { containers: vec![Ids { ids }] }))
    };
    let routes = Routes::default()
        .unary(&OPTIONS, |()| ready(Ok(Options { needs_pre_start: true, has_preferences: true })))
        .streaming(&LIST_AND_WATCH, lists)
        .unary(&PREFER, prefer)
        .unary(&ALLOCATE, allocate)
        .unary(&PRE_START, move |Ids { ids }| {
            note(&calls, ids.join(","));
            ready(Ok(()))
        });
    let node = Channel::unix(Path::new("/var/lib/kubelet/device-plugins/kubelet.sock"));
    let register = async |endpoint: &str, resource: &str| {
        let registration =
            Registration { version: VERSION.into(), endpoint: endpoint.into(), resource: resource.into() };
        node.call(&REGISTER, registration, PATIENCE).await.map_err(|status| status.message().to_owned())
    };
    let is_refused = async || register("gpu.sock", "cpu").await.err().filter(|it| it.contains("is invalid"));
    eventually("the node listens", is_refused).await;
    assert!(register("../gpu.sock", GPU).await.expect_err("a path is refused").contains("not the name of a socket"));
    serve(routes, "/var/lib/kubelet/device-plugins/gpu.sock");
    register("gpu.sock", GPU).await.expect("it is accepted");
}

async fn until_allocatable(bench: &Bench, count: i64) {
    eventually("the node counts its devices", async || {
        let status = bench.cluster.client().api::<Node>("").get(Machine::HOST_NAME).await.ok()?.status;
        ((status.capacity.get(GPU)?.value(), status.allocatable.get(GPU)?.value()) == (3, count)).then_some(())
    })
    .await;
}

async fn resources_of(pod: &str) -> pod_resources::Container {
    let node = Channel::unix(Path::new("/var/lib/kubelet/pod-resources/kubelet.sock"));
    let name = pod_resources::PodName { name: pod.into(), namespace: "default".into() };
    node.call(&pod_resources::GET, name, PATIENCE).await.expect("an answer").pod.expect("a pod").containers.remove(0)
}

#[test]
fn a_plugins_devices_reach_containers_and_stay_theirs_across_a_restart() {
    privileged(async {
        let (mut bench, healthy, started) = (Bench::start(), watch::Sender::new("abc"), Calls::default());
        write_cdi_file();
        start_plugin(&healthy, &started).await;
        until_allocatable(&bench, 3).await;
        let script = format!("echo $GPUS $FROM_CDI $(stat -c %t:%T /dev/gpu /dev/control) /driver/* </dev/gpu; {IDLE}");
        let limit = format!("resources: {{limits: {{{GPU}: '1'}}}}");
        bench.run("first", &script, &limit, "").await;
        assert_eq!(bench.until_logged("first", "\n").await, "c c 1:5 1:7 /driver/gpu.yaml\n");

        bench.cluster.stop(Signal::KILL);
        bench.restart(&[]);
        until_allocatable(&bench, 0).await;
        bench.run("second", &script, &limit, "nodeName: node-1").await;
        assert!(bench.event("second", "Failed").await.contains("the device plugin for a.test/gpu is not running"));
        healthy.send_replace("ac");
        start_plugin(&healthy, &started).await;
        until_allocatable(&bench, 2).await;
        bench.until_logged("second", "a a").await;
        assert_eq!(resources_of("first").await.devices[0].ids, ["c"]);

        bench.delete("first", None).await;
        healthy.send_replace("abc");
        until_allocatable(&bench, 3).await;
        bench.run("third", &script, &limit, "").await;
        bench.until_logged("third", "c c").await;
        assert_eq!(*started.lock().unwrap(), ["c", "a", "c"]);
    });
}

fn start_driver(calls: &Calls) {
    let (preparing, unpreparing) = (calls.clone(), calls.clone());
    let prepare = move |mut all: Claims| {
        let claim = all.claims.remove(0);
        note(&preparing, format!("prepare {}", claim.name));
        let device = |(request, name): (&str, &str)| dra::Device {
            requests: vec![request.into()],
            pool: "pool".into(),
            name: name.into(),
            cdi_names: vec![format!("{GPU}={name}")],
        };
        let devices = [("one", "a"), ("other", "b")].map(device).into();
        ready(Ok(Preparations { claims: [(claim.uid, Preparation { devices, error: String::new() })].into() }))
    };
    let unprepare = move |mut all: Claims| {
        let claim = all.claims.remove(0);
        note(&unpreparing, format!("unprepare {}", claim.name));
        ready(Ok(Unpreparations { claims: [(claim.uid, Default::default())].into() }))
    };
    let (service, endpoint) = (&SERVICES[0], "/var/lib/kubelet/plugins/a.test/dra.sock");
    serve(Routes::default().unary(&service.prepare, prepare).unary(&service.unprepare, unprepare), endpoint);
    let plugin = Plugin { name: "a.test".into(), endpoint: endpoint.into(), versions: vec![service.name.into()] };
    serve(plugin.registration_routes(DRA_PLUGIN, drop), "/var/lib/kubelet/plugins_registry/a.test-reg.sock");
}

#[test]
fn a_claim_is_prepared_for_its_first_pod_and_unprepared_after_its_last() {
    privileged(async {
        let (mut bench, calls) = (Bench::start(), Calls::default());
        write_cdi_file();
        let pool = "driver: a.test, nodeName: node-1, pool: {name: pool, resourceSliceCount: 1}";
        let requests =
            ["one", "other"].map(|name| format!("{{name: {name}, exactly: {{deviceClassName: gpu}}}}")).join(", ");
        bench.create::<DeviceClass>("metadata: {name: gpu}").await;
        bench
            .create::<ResourceSlice>(&format!(
                "metadata: {{name: s}}, spec: {{{pool}, devices: [{{name: a}}, {{name: b}}]}}"
            ))
            .await;
        bench
            .create::<ResourceClaim>(&format!(
                "metadata: {{name: shared}}, spec: {{devices: {{requests: [{requests}]}}}}"
            ))
            .await;
        let script = format!("echo $FROM_CDI /dev/control*; cat /proc/self/status; {IDLE}");
        for request in ["one", "other"] {
            let used = format!("resources: {{claims: [{{name: c, request: {request}}}]}}");
            bench.run(request, &script, &used, "resourceClaims: [{name: c, resourceClaimName: shared}]").await;
        }
        assert!(bench.event("one", "FailedPrepareDynamicResources").await.contains("a.test is not registered"));
        start_driver(&calls);
        for (pod, device) in [("one", "a"), ("other", "b")] {
            let log = bench.until_logged(pod, "Groups").await;
            assert!(log.starts_with(&format!("{device} /dev/control\n")), "{log}");
            assert!(log.lines().any(|line| line.starts_with("Groups") && line.contains("44")), "{log}");
            assert_eq!(resources_of(pod).await.claims[0].devices[0].name, device);
        }
        bench.delete("one", None).await;
        assert_eq!(*calls.lock().unwrap(), ["prepare shared"]);

        bench.cluster.stop(Signal::KILL);
        bench.restart(&["--without", "node"]);
        bench.delete("other", Some(0)).await;
        assert!(bench.api::<Pod>().get("other").await.is_err());
        bench.cluster.stop(Signal::TERM);
        bench.restart(&[]);
        eventually("it is unprepared", async || {
            (*calls.lock().unwrap() == ["prepare shared", "unprepare shared"]).then_some(())
        })
        .await;
    });
}
