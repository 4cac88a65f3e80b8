base:
  apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: {name: sandboxed}
  handler: runsc
cases:
- name: a deprecated label draws a warning
  set: {scheduling.nodeSelector: {beta.kubernetes.io/os: linux}}
  warnings: ["scheduling.nodeSelector: beta.kubernetes.io/os is deprecated"]
  cells: [sandboxed, runsc, 60m]
- name: the handler is a label and the overhead is like limits
  set: {handler: null, overhead.podFixed: {cpu: "-1"}, scheduling.nodeSelector: {a: b c}}
  causes: [handler Invalid, "overhead.limits[cpu] Invalid", scheduling.nodeSelector Invalid]
- name: tolerations are valid and differ in more than their seconds
  set:
    scheduling.tolerations:
    - {key: a, effect: NoExecute}
    - {key: a, effect: NoExecute, tolerationSeconds: 1}
    - {key: a, effect: Some}
  causes: ["scheduling.tolerations[1] Duplicate", "scheduling.tolerations.tolerations[2].effect NotSupported"]
- name: the handler does not change
  update: main
  set: {handler: runc}
  causes: [handler Invalid]
