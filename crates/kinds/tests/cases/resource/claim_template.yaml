base:
  apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: gpu, namespace: shop}
  spec: {spec: {devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}}
cases:
- name: a template has the defaults of a claim
  expect: {"spec.spec.devices.requests[0].exactly.count": 1}
  cells: [gpu, 60m]
- name: a template's metadata has only labels and annotations
  set: {spec.metadata: {name: a, labels: {a: b}}}
  causes: [spec.metadata.name Forbidden]
- name: the spec is fixed
  update: main
  set: {spec.metadata.labels.a: b}
  causes: [spec Invalid]
