base:
  apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: shop}}
    template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: main, image: busybox}]}}
cases:
- name: a set has one replica, and shows its whole selector
  set: {spec.selector.matchExpressions: [{key: tier, operator: NotIn, values: [b, a]}]}
  cells: [web, 1, 0, 0, 60m, main, busybox, "app=shop,tier notin (a,b)"]
- name: numbers are not negative
  set: {spec.replicas: -1, spec.minReadySeconds: -1}
  causes: [spec.replicas Invalid, spec.minReadySeconds Invalid]
- name: the selector is fixed
  update: main
  set: {spec.selector.matchExpressions: [{key: app, operator: Exists}]}
  causes: [spec.selector Invalid]
- name: it can be scaled
  update: scale
  set: {spec.replicas: 4}
  scale: {spec.replicas: 4}
- name: no count exceeds the replicas
  update: status
  set: {status.readyReplicas: 1}
  causes: [status.readyReplicas Invalid]
