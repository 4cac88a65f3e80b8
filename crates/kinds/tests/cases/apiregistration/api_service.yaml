base:
  apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata: {name: v1.example.com}
  spec:
    group: example.com
    version: v1
    groupPriorityMinimum: 100
    versionPriority: 10
    service: {namespace: tools, name: api}
cases:
- name: a service's availability is not known at first
  expect: {spec.service.port: 443, metadata.generation: null}
  cells: [v1.example.com, tools/api, Unknown, 60m]
- name: a local API is available at once, and v1 needs no group
  set: {metadata.name: v1., spec.group: null, spec.service: null}
  expect: {"status.conditions[0].reason": Local}
  cells: [v1., Local, "True", 60m]
- name: the name follows from the version and the group
  set: {spec.group: null, spec.version: "2"}
  causes: [metadata.name Invalid, spec.group Required, spec.version Invalid]
- name: priorities are bounded
  set: {spec.groupPriorityMinimum: 0, spec.versionPriority: 1001}
  causes: [spec.groupPriorityMinimum Invalid, spec.versionPriority Invalid]
- name: a local API has no TLS settings
  set: {spec.service: null, spec.caBundle: YQ==, spec.insecureSkipTLSVerify: true}
  causes: [spec.caBundle Invalid, spec.insecureSkipTLSVerify Invalid]
- name: a service is named in full, and either verified or not
  set: {spec.service: {port: 0}, spec.caBundle: YQ==, spec.insecureSkipTLSVerify: true}
  causes:
  - spec.service.namespace Required
  - spec.service.name Required
  - spec.service.port Invalid
  - spec.insecureSkipTLSVerify Invalid
- name: the status leaves the labels alone and gives the reason for an outage
  update: status
  set: {metadata.labels.a: b, status.conditions: [{type: Available, status: "False", reason: MissingEndpoints}]}
  expect: {metadata.labels: null}
  cells: [v1.example.com, tools/api, False (MissingEndpoints), 60m]
- name: a condition has a known status
  update: status
  set: {status.conditions: [{type: Available}]}
  causes: ["status.conditions[0].status NotSupported"]
