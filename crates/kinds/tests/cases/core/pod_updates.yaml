base:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    activeDeadlineSeconds: 100
    tolerations: [{key: a, effect: NoExecute, tolerationSeconds: 5}]
    initContainers: [{name: init, image: a}]
    containers: [{name: main, image: a, resources: {requests: {cpu: 1}}}]
cases:
- name: images, the deadline and tolerations may change, and the status stays
  update: main
  set: {"spec.containers[0].image": b, "spec.initContainers[0].image": b, spec.activeDeadlineSeconds: 50,
        "spec.tolerations[0].tolerationSeconds": 9, status.phase: Running}
  expect: {metadata.generation: 2, status.phase: Pending}
- name: metadata does not count as a generation
  update: main
  set: {metadata.labels.a: b}
  expect: {metadata.generation: 1}
- name: the rest of the spec is fixed
  update: main
  set: {"spec.containers[0].resources.requests.cpu": 2}
  causes: [spec Forbidden]
- name: containers cannot be added
  update: main
  set: {"spec.containers[1]": {name: more, image: a}}
  causes: [spec.containers Forbidden]
- name: the deadline cannot be raised
  update: main
  set: {spec.activeDeadlineSeconds: 101}
  causes: [spec.activeDeadlineSeconds Invalid]
- name: tolerations stay, and gates and AppArmor annotations cannot be added
  update: main
  set:
    spec.tolerations: []
    spec.schedulingGates: [{name: a}]
    metadata.annotations[container.apparmor.security.beta.kubernetes.io/main]: unconfined
  causes: [spec.tolerations Forbidden, "spec.schedulingGates[0].name Forbidden",
           "metadata.annotations[container.apparmor.security.beta.kubernetes.io/main] Forbidden"]
- name: a gated pod's choice of nodes can be narrowed
  update: main
  stored: {spec.schedulingGates: [{name: a}]}
  set:
    spec.schedulingGates: null
    spec.nodeSelector.a: b
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms:
    - matchExpressions: [{key: a, operator: Exists}]
- name: a gated pod's choice of nodes cannot be widened
  update: main
  stored:
    spec.schedulingGates: [{name: a}]
    spec.nodeSelector.a: b
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms:
    - matchExpressions: [{key: a, operator: Exists}]
  set:
    spec.nodeSelector: null
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0].key: b
  causes:
  - spec.nodeSelector Invalid
  - spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0] Invalid

# Subresources.
- name: a resize changes resources and nothing else
  update: resize
  set: {"spec.containers[0].resources.requests.cpu": 2, "spec.containers[0].image": b, metadata.labels.a: b}
  expect: {"spec.containers[0].resources.requests.cpu": "2", "spec.containers[0].image": a, metadata.labels: null, metadata.generation: 2}
- name: a resize keeps each request and the QoS class
  update: resize
  set: {"spec.containers[0].resources": {}}
  causes: [spec Invalid, "spec.containers[0].resources.requests Forbidden"]
- name: only cpu and memory can be resized
  update: resize
  set: {"spec.containers[0].resources.requests.ephemeral-storage": 1Gi}
  causes: [spec Forbidden]
- name: the resize policy is fixed
  update: resize
  set: {"spec.containers[0].resizePolicy": [{resourceName: cpu, restartPolicy: NotRequired}]}
  causes: [spec Forbidden]
- name: a plain init container cannot be resized
  update: resize
  set: {"spec.initContainers[0].resources.requests.cpu": 1}
  causes: [spec Forbidden]
- name: a resize cannot rename containers
  update: resize
  set: {"spec.containers[0].name": other}
  causes: ["spec.containers[0].name Forbidden"]
- name: a resize needs a node that reports resources
  update: resize
  stored: {status.containerStatuses: [{name: main, state: {running: {}}}]}
  set: {"spec.containers[0].resources.requests.cpu": 2}
  causes: [spec Forbidden]
- name: an ephemeral container can be added, and gets its defaults
  update: ephemeralcontainers
  set: {spec.ephemeralContainers: [{name: debug, image: busybox, targetContainerName: main}], "spec.containers[0].image": b}
  expect: {"spec.ephemeralContainers[0].imagePullPolicy": Always, "spec.containers[0].image": a, metadata.generation: 2}
- name: an ephemeral container has a new name, a known target and no claim on resources
  update: ephemeralcontainers
  set: {spec.ephemeralContainers: [{name: init, image: a, targetContainerName: x, ports: [{containerPort: 1}], resources: {limits: {cpu: 1}}}]}
  causes: ["spec.ephemeralContainers[0].name Duplicate", "spec.ephemeralContainers[0].targetContainerName NotFound",
           "spec.ephemeralContainers[0].ports Forbidden", "spec.ephemeralContainers[0].resources Forbidden"]
- name: an ephemeral container cannot be removed
  update: ephemeralcontainers
  stored: {spec.ephemeralContainers: [{name: debug, image: a}]}
  set: {spec.ephemeralContainers: null}
  causes: [spec.ephemeralContainers Forbidden]
- name: a status update keeps the spec, the owners and what it leaves out
  update: status
  stored: {status.observedGeneration: 1, status.conditions: [{type: Ready, status: "False", observedGeneration: 1}]}
  set:
    spec.containers[0].image: b
    metadata.ownerReferences: [{apiVersion: v1, kind: Node, name: a, uid: a}]
    status: {phase: Running, podIP: 10.0.0.1, conditions: [{type: Ready, status: "True"}]}
  expect:
    spec.containers[0].image: a
    metadata.ownerReferences: null
    metadata.generation: 1
    status.qosClass: Burstable
    status.observedGeneration: 1
    status.conditions[0].observedGeneration: 1
    status.podIPs: [{ip: 10.0.0.1}]
- name: a status has one address of each family and keeps its class
  update: status
  set: {status.podIPs: [{ip: 10.0.0.1}, {ip: 10.0.0.2}], status.hostIPs: [{ip: 10.0.0.1}], status.qosClass: Guaranteed,
        status.resourceClaimStatuses: [{name: gpu}]}
  causes: [status.podIPs Invalid, "status.hostIPs[0].ip Invalid", status.qosClass Invalid,
           "status.resourceClaimStatuses[0].name Invalid"]
- name: only a container that will be restarted can come back
  update: status
  stored:
    spec.restartPolicy: OnFailure
    status.initContainerStatuses: [{name: init, state: {terminated: {exitCode: 0}}}]
    status.containerStatuses: [{name: main, state: {terminated: {exitCode: 1}}}]
  set: {"status.initContainerStatuses[0].state": {running: {}}, "status.containerStatuses[0].state": {running: {}}}
  causes: ["status.initContainerStatuses[0].state Forbidden"]

# Deletion and the table.
- name: a pod without a node is deleted at once
  grace: [[null, 0], [5, 0]]
- name: a pod on a node gets the time that is asked for, or its own
  set: {spec.nodeName: n1}
  grace: [[null, 30], [5, 5], [0, 0], [-1, 1]]
- name: a pod that has ended is deleted at once, and shows how it ended
  update: status
  stored: {spec.nodeName: n1, metadata.deletionTimestamp: "2025-01-01T00:30:00Z"}
  set: {status.phase: Failed, status.containerStatuses: [{name: main, state: {terminated: {exitCode: 137, signal: 9}}}]}
  grace: [[null, 0]]
  cells: [web, 0/1, "Signal:9", "0", 60m, <none>, n1, <none>, <none>]
- name: the table shows the progress of initialization
  update: status
  set: {status.initContainerStatuses: [{name: init, restartCount: 2, state: {waiting: {reason: PodInitializing}}}]}
  cells: [web, 0/1, "Init:0/1", "2", 60m, <none>, <none>, <none>, <none>]
- name: the table shows why a container waits and when it last ended, but not the restarts of initialization
  update: status
  set:
    status.phase: Running
    status.initContainerStatuses: [{name: init, restartCount: 2, state: {terminated: {exitCode: 0}}}]
    status.containerStatuses:
    - {name: main, restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}},
       lastState: {terminated: {exitCode: 1, finishedAt: "2025-01-01T00:59:00Z"}}}
  cells: [web, 0/1, CrashLoopBackOff, 3 (60s ago), 60m, <none>, <none>, <none>, <none>]
- name: the table counts a sidecar as a container, and shows a deletion
  update: status
  stored: {"spec.initContainers[0].restartPolicy": Always, metadata.deletionTimestamp: "2025-01-01T00:30:00Z"}
  set:
    status.phase: Running
    status.podIP: 10.0.0.1
    status.initContainerStatuses: [{name: init, started: true, ready: true, state: {running: {}}}]
    status.containerStatuses: [{name: main, ready: true, state: {running: {}}}]
  cells: [web, 2/2, Terminating, "0", 60m, 10.0.0.1, <none>, <none>, <none>]
