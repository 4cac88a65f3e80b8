use coracle_api::table::RESOURCES;
use coracle_api::{json, yaml};

use super::*;

/// Explains the first of these objects, given one a line as `Kind name fields`. A uid is its object's name.
fn report(objects: &str) -> String {
    let mut evidence = Evidence::default();
    let (mut volumes, mut classes) = (Vec::new(), Vec::new());
    for line in objects.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let [kind, name, fields] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let mut tree = yaml::parse(format!("{{{fields}}}").as_bytes()).unwrap().0;
        (tree["metadata"]["name"], tree["metadata"]["uid"]) = (name.into(), name.into());
        let resource = RESOURCES.iter().find(|resource| resource.kind == kind).unwrap();
        let mut message = resource.message.blank().unwrap();
        json::read_value_into(&mut *message, &tree).unwrap();
        let object = Object::new(&*message);
        match kind {
            "Pod" => evidence.add_load(&object.decode().unwrap()),
            "Node" => evidence.nodes.push(object.decode().unwrap()),
            "PersistentVolume" => volumes.push(object.decode().unwrap()),
            "StorageClass" => classes.push(object.decode().unwrap()),
            "Event" => evidence.add_warnings(json::from_value(&tree).into_iter()),
            _ => {}
        }
        evidence.items.push(Item { group: resource.group.into(), kind: kind.into(), object });
    }
    let claims = evidence.items.iter().filter(|item| item.as_claim().is_some()).cloned().collect();
    evidence.storage = storage::Storage { claims: Some(claims), volumes: Some(volumes), classes: Some(classes) };
    examine(&evidence.items[0], &evidence, 0).to_string()
}

#[test]
fn a_workload_is_followed_down_to_the_rule_and_the_amount() {
    let pod = "metadata: {ownerReferences: [{uid: set}]}, spec: {containers: [{resources: {requests: {cpu: '2'}}}]}, \
               status: {conditions: [{type: PodScheduled, status: 'False', message: no room}]}";
    let found = report(&format!(
        "Deployment web spec: {{replicas: 2}}, status: {{updatedReplicas: 2}}
         ReplicaSet old metadata: {{ownerReferences: [{{uid: web}}]}}, spec: {{replicas: 0}}
         ReplicaSet set metadata: {{ownerReferences: [{{uid: web}}]}}, spec: {{replicas: 2}}
         Pod a {pod}
         Pod b {pod}
         Pod tenant spec: {{nodeName: busy, containers: [{{resources: {{requests: {{cpu: 2500m}}}}}}]}}
         Node busy status: {{allocatable: {{cpu: '4', pods: '9'}}}}
         Node tiny status: {{allocatable: {{cpu: '1', pods: '9'}}}}
         Node gpu spec: {{taints: [{{key: gpu, effect: NoSchedule}}]}}"
    ));
    let expected = "\
deployment/web has 0 of 2 pods ready.
  replicaset/set has 0 of 2 pods ready.
    pod/a (and 1 more like it) fits no node.
      The scheduler says: no room
      On gpu: the taint gpu:NoSchedule.
        Fix: Give the pod a toleration for it, or remove the taint.
      On busy, tiny: too little cpu.
        It requests 2. The most is free on busy: 1500m of 4, which is 500m short.
        Fix: Request at most 1500m. Or free 500m there.
";
    assert_eq!(found, expected);
}

#[test]
fn each_cause_is_named() {
    let running = |state: &str| {
        let spec = "nodeName: k, containers: [{name: c, image: app, resources: {limits: {memory: 1Gi}}}]";
        format!("Pod p spec: {{{spec}}}, status: {{containerStatuses: [{{name: c, {state}}}]}}")
    };
    let crashing = |end: &str| {
        running(&format!("state: {{waiting: {{reason: CrashLoopBackOff}}}}, lastState: {{terminated: {{{end}}}}}"))
    };
    let event = |reason, message| {
        format!(
            "\nEvent e reason: {reason}, message: '{message}', involvedObject: {{uid: p, fieldPath: 'spec.containers{{c}}'}}"
        )
    };
    let unplaced = |spec: &str, message: &str| {
        format!("Pod p spec: {{{spec}}}, status: {{conditions: [{{type: PodScheduled, message: {message}}}]}}")
            + "\nNode k status: {allocatable: {pods: '9'}}"
    };
    let (deleted, port) = ("deletionTimestamp: '2030-01-01T00:00:00Z'", "containers: [{ports: [{hostPort: 80}]}]");
    for (objects, expected) in [
        (
            running("state: {waiting: {reason: ImagePullBackOff}}") + &event("Failed", "Failed to pull: 404"),
            "pulled.\n    Failed to pull: 404",
        ),
        (
            running("state: {running: {}}") + &event("Unhealthy", "Readiness probe failed: 500"),
            "fails its readiness probe",
        ),
        (crashing("exitCode: 137") + &event("Unhealthy", "Liveness probe failed"), "fails its liveness probe"),
        (crashing("exitCode: 3"), "The container c exited with code 3."),
        (crashing("exitCode: 137, reason: OOMKilled"), "more than its limit of 1Gi"),
        (
            running("state: {waiting: {reason: ContainerCreating}}") + &event("FailedMount", "no map"),
            "no map\n  A volume cannot",
        ),
        (running("ready: true") + "\nNode k status: {}", "the node k, which is not ready"),
        ("Pod p spec: {schedulingGates: [{name: wait}]}".into(), "scheduling gates wait"),
        ("Pod p spec: {schedulerName: other}".into(), "its scheduler, other"),
        (unplaced("nodeSelector: {disk: ssd}", "none"), "On k: no match for disk=ssd."),
        (unplaced(port, "none") + &format!("\nPod q spec: {{nodeName: k, {port}}}"), "host port is held by /q"),
        (unplaced("", "didn't match pod topology spread constraints"), "On k: there is room, but its topology spread"),
        (
            format!("StatefulSet p spec: {{replicas: 1}}{}", event("FailedCreate", "exceeded quota: q")),
            "A quota is exhausted.",
        ),
        (
            format!("ConfigMap m metadata: {{{deleted}, finalizers: [a.test/hold]}}"),
            "The finalizer a.test/hold holds it",
        ),
        (
            format!("Namespace s metadata: {{{deleted}}}\nJob j metadata: {{{deleted}, finalizers: [x]}}"),
            "job/j is being deleted",
        ),
        (
            "Job j status: {conditions: [{type: Failed, status: 'True', reason: DeadlineExceeded}]}".into(),
            "DeadlineExceeded",
        ),
        ("Deployment d spec: {replicas: 1, paused: true}".into(), "paused"),
        ("Service s spec: {selector: {app: web}}".into(), "selects no pod"),
        ("ConfigMap m metadata: {ownerReferences: [{uid: m}]}".into(), "has no warnings"),
        (r#"Pod p status: {phase: Failed, reason: Evicted, message: "\e[2J\nFix: no"}"#.into(), r"\u{1b}[2J\nFix: no"),
    ] {
        let found = report(&objects);
        assert!(found.contains(expected), "{objects}\n{found}");
    }
}

#[test]
fn a_pod_is_followed_to_its_claim_and_a_claim_to_what_it_lacks() {
    let pod = |spec| format!("\nPod p spec: {{{spec} volumes: [{{persistentVolumeClaim: {{claimName: c}}}}]}}");
    let claim = |class, rest: &str| {
        let spec = format!("spec: {{storageClassName: {class}, resources: {{requests: {{storage: 2Gi}}}}}}");
        let late = "StorageClass late provisioner: a.test/disks, volumeBindingMode: WaitForFirstConsumer";
        format!("\nPersistentVolumeClaim c {spec}, {rest}\n{late}")
    };
    let placed = "metadata: {annotations: {volume.kubernetes.io/selected-node: k}}";
    let failed = "\nEvent e involvedObject: {uid: c}, reason: ProvisioningFailed, message: no mkfs.ext4";
    let growing = |stage| {
        let status =
            format!("phase: Bound, capacity: {{storage: 1Gi}}, allocatedResourceStatuses: {{storage: {stage}}}");
        claim("late", &format!("status: {{{status}}}"))
    };
    for (objects, expected) in [
        (pod(""), "waits for its volumes.\n  The claim c does not exist."),
        (pod("") + &claim("fast", ""), "persistentvolumeclaim/c asks for the class fast, which does not exist."),
        (pod("") + &claim("late", ""), "has not been looked at by its scheduler"),
        (pod("nodeName: k,") + &claim("late", ""), "the pod's nodeName bypasses that"),
        (pod("") + &claim("late", placed), "waits for the provisioner a.test/disks."),
        (pod("") + &claim("late", placed) + failed, "cannot be provisioned.\n    no mkfs.ext4"),
        (claim("late", ""), "when a pod first uses it"),
        (claim("null", ""), "none is the default"),
        (claim("''", "") + "\nPersistentVolume v spec: {capacity: {storage: 1Gi}}", "v: requested PV is too small"),
        (growing("NodeResizePending") + &pod(""), "Restart pod/p"),
        (growing("ControllerResizeInfeasible"), "Ask for less, but for more than 1Gi."),
        (claim("late", "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}") + &pod(""), "It is used by pod/p."),
    ] {
        let found = report(&objects);
        assert!(found.contains(expected), "{objects}\n{found}");
    }
}
