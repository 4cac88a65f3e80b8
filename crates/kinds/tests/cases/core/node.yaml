base:
  apiVersion: v1
  kind: Node
  metadata: {name: one, labels: {node-role.kubernetes.io/worker: "", kubernetes.io/role: edge}}
  spec: {podCIDR: 10.244.0.0/24, providerID: "metal://one", unschedulable: true}
  status:
    capacity: {cpu: "2", pods: "110"}
    conditions: [{type: Ready, status: "True"}]
    addresses: [{type: InternalIP, address: 192.0.2.1}]
    nodeInfo: {kubeletVersion: v1.34.0}
cases:
- name: a node registers with its status
  expect: {status.allocatable: {cpu: "2", pods: "110"}, spec.podCIDRs: [10.244.0.0/24]}
  cells: [one, "Ready,SchedulingDisabled", "edge,worker", 60m, v1.34.0, 192.0.2.1, <none>, <unknown>, <unknown>, <unknown>]
- name: podCIDR wins over a list that disagrees
  set: {spec.podCIDRs: [10.245.0.0/24, "fd00::/64"]}
  expect: {spec.podCIDRs: [10.244.0.0/24]}
- name: there is one range of each family
  set: {spec.podCIDRs: [10.244.0.0/24, 10.245.0.0/24]}
  causes: [spec.podCIDRs Invalid]
- name: taints have an effect and differ in key or effect
  set: {spec.taints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoSchedule}, {key: a}]}
  causes: ["metadata.taints[1] Duplicate", "metadata.taints[2].effect Required"]
- name: the scheduler's old annotations are checked
  set:
    metadata.annotations:
      scheduler.alpha.kubernetes.io/taints: "{"
      scheduler.alpha.kubernetes.io/preferAvoidPods: '{"preferAvoidPods": [{}]}'
  causes: [metadata.annotations Invalid, "metadata.annotations.scheduler.alpha.kubernetes.io/preferAvoidPods[0].PodSignature Required"]
- name: dynamic configuration is dropped
  set: {spec.configSource: {}, status.config: {}}
  expect: {spec.configSource: null, status.config: null}
- name: the range and the provider are set once
  update: main
  set: {spec.podCIDR: 10.245.0.0/24, spec.providerID: null, spec.externalID: a}
  causes: [spec.podCIDRs Forbidden, spec.providerID Forbidden, spec.externalID Forbidden]
- name: an update leaves the status alone
  update: main
  set: {status.capacity.cpu: "4"}
  expect: {status.capacity.cpu: "2"}
- name: a status has whole pods and distinct addresses
  update: status
  set: {status.capacity.pods: "1.5", "status.addresses[1]": {type: InternalIP, address: 192.0.2.1}}
  causes: [status.capacity.pods Invalid, "status.addresses[1] Duplicate"]
