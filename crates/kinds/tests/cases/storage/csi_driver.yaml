base:
  apiVersion: storage.k8s.io/v1
  kind: CSIDriver
  metadata: {name: csi.example.com}
  spec: {nodeAllocatableUpdatePeriodSeconds: 1}
cases:
- name: defaults
  expect: {spec.fsGroupPolicy: ReadWriteOnceWithFSType, spec.nodeAllocatableUpdatePeriodSeconds: null, metadata.generation: null}
  cells: [csi.example.com, true, false, false, <unset>, false, Persistent, 60m]
- name: tokens have distinct audiences and last ten minutes
  set: {spec.tokenRequests: [{audience: a, expirationSeconds: 599}, {audience: a}]}
  causes: ["spec.tokenRequests[0].expirationSeconds Invalid", "spec.tokenRequests[1].audience Duplicate"]
- name: the first change makes generation 1
  update: main
  set: {spec.podInfoOnMount: true}
  expect: {metadata.generation: 1}
- name: attachment and modes are fixed
  update: main
  set: {spec.attachRequired: false, spec.volumeLifecycleModes: [Ephemeral]}
  causes: [spec.attachedRequired Invalid, spec.volumeLifecycleModes Invalid]
