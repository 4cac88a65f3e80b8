base:
  apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: shop}}
    template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: main, image: busybox}]}}
cases:
- name: a daemon set replaces one pod at a time
  set: {spec.template.spec.nodeSelector.disk: ssd}
  expect:
    spec.updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
    metadata.annotations: {deprecated.daemonset.template.generation: "1"}
  cells: [web, 0, 0, 0, 0, 0, disk=ssd, 60m, main, busybox, app=shop]
- name: it does not both surge and remove
  set: {spec.updateStrategy.rollingUpdate.maxSurge: 1}
  causes: [spec.updateStrategy.rollingUpdate.maxSurge Invalid]
- name: it either surges or removes
  set: {spec.updateStrategy.rollingUpdate.maxUnavailable: 0%}
  causes: [spec.updateStrategy.rollingUpdate.maxUnavailable Required]
- name: a change of the template is counted
  update: main
  set: {"spec.template.spec.containers[0].image": other, metadata.annotations: null}
  expect: {metadata.generation: 2, "metadata.annotations[deprecated.daemonset.template.generation]": "2"}
- name: other changes leave that count alone
  update: main
  set: {spec.minReadySeconds: 5, "metadata.annotations[deprecated.daemonset.template.generation]": "9"}
  expect: {metadata.generation: 2, "metadata.annotations[deprecated.daemonset.template.generation]": "1"}
- name: the counts of a status are not negative
  update: status
  set: {status.numberReady: -1}
  causes: [status.numberReady Invalid]
