base:
  apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata: {name: leader, finalizers: [unprefixed]}
  spec: {holderIdentity: one, leaseDurationSeconds: 15}
cases:
- name: coordinated election is off
  set: {spec.strategy: Any, spec.preferredHolder: two}
  expect: {spec: {holderIdentity: one, leaseDurationSeconds: 15}}
  cells: [leader, one, 60m]
- name: a lease lasts some time and counts upwards
  set: {spec.leaseDurationSeconds: 0, spec.leaseTransitions: -1}
  causes: [spec.leaseDurationSeconds Invalid, spec.leaseTransitions Invalid]
