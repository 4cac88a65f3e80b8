base:
  apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata: {name: high}
  value: 1000000000
cases:
- name: a class preempts by default
  expect: {metadata.generation: 1}
  cells: [high, 1000000000, false, 60m, PreemptLowerPriority]
- name: the highest values are reserved
  set: {value: 1000000001, preemptionPolicy: Always}
  causes: [value Forbidden, preemptionPolicy NotSupported]
- name: a system class has its own value
  set: {metadata.name: system-node-critical, value: 2000001000}
- name: a system class has no other value
  set: {metadata.name: system-node-critical}
  causes: [metadata.name Forbidden]
- name: a system class is not the default
  set: {metadata.name: system-cluster-critical, value: 2000000000, globalDefault: true}
  causes: [metadata.name Forbidden]
- name: the value and the policy do not change
  update: main
  set: {value: 1, preemptionPolicy: Never}
  causes: [value Forbidden, preemptionPolicy Invalid]
- name: other changes leave the generation alone
  update: main
  set: {globalDefault: true}
  expect: {metadata.generation: 1}
