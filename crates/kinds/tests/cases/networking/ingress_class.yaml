base:
  apiVersion: networking.k8s.io/v1
  kind: IngressClass
  metadata: {name: public}
  spec:
    controller: example.com/proxy
    parameters: {apiGroup: example.com, kind: Settings, name: a}
cases:
- name: parameters are cluster-wide by default
  expect: {spec.parameters.scope: Cluster}
  cells: [public, example.com/proxy, Settings.example.com/a, 60m]
- name: cluster-wide parameters have no namespace
  set: {spec.parameters.namespace: a}
  causes: [spec.parameters.namespace Forbidden]
- name: other parameters have one
  set: {spec.parameters.scope: Namespace}
  causes: [spec.parameters.namespace Required]
- name: the controller is fixed
  update: main
  set: {spec.controller: example.com/other}
  causes: [spec.controller Invalid]
