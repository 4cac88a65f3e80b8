base:
  apiVersion: v1
  kind: ReplicationController
  metadata: {name: web}
  spec:
    template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: main, image: busybox}]}}
cases:
- name: the selector and the labels default to the template's labels
  expect: {spec.selector: {app: shop}, metadata.labels: {app: shop}, spec.replicas: 1}
  scale: {spec.replicas: 1, status.selector: app=shop}
  cells: [web, 1, 0, 0, 60m, main, busybox, app=shop]
- name: a template is required
  set: {spec.template: null}
  causes: [spec.template Required, spec.selector Required]
- name: the selector matches the template
  set: {spec.selector.app: other}
  causes: [spec.template.metadata.labels Invalid]
- name: the selector may change
  update: main
  set: {spec.selector.app: other, spec.template.metadata.labels.app: other}
  expect: {metadata.generation: 2}
- name: it can be scaled
  update: scale
  set: {spec.replicas: 0}
  expect: {spec.replicas: 0}
- name: no count exceeds the replicas
  update: status
  set: {status.fullyLabeledReplicas: 1}
  causes: [status.fullyLabeledReplicas Invalid]
