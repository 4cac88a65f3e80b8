base:
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: shop}}
    template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: main, image: busybox}]}}
cases:
- name: a deployment rolls by quarters
  set: {status.replicas: 3}
  expect:
    spec.strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
    spec.revisionHistoryLimit: 10
    spec.progressDeadlineSeconds: 600
    status: {}
  scale: {metadata.name: web, spec.replicas: 1, status.selector: app=shop}
  cells: [web, 0/1, 0, 0, 60m, main, busybox, app=shop]
- name: a selector is required
  set: {spec.selector: null}
  causes: [spec.selector Required, spec.template.metadata.labels Invalid]
- name: a selector is not empty
  set: {spec.selector: {}}
  causes: [spec.selector Invalid]
- name: a selector that cannot be read hides the faults of the template
  set: {spec.selector.matchLabels.app: a b, spec.template.spec.containers: null}
  causes: [spec.selector Invalid, spec.selector.matchLabels Invalid]
- name: its pods run until they are deleted
  set: {spec.template.spec.restartPolicy: Never, spec.template.spec.activeDeadlineSeconds: 5}
  causes: [spec.template.spec.restartPolicy NotSupported, spec.template.spec.activeDeadlineSeconds Forbidden]
- name: a rolling update can move, and has time to
  set: {spec.strategy.rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}, spec.minReadySeconds: 600}
  causes: [spec.strategy.rollingUpdate.maxUnavailable Invalid, spec.progressDeadlineSeconds Invalid]
- name: only the surge may pass 100%
  set: {spec.strategy.rollingUpdate: {maxSurge: 200%, maxUnavailable: 101%}}
  causes: [spec.strategy.rollingUpdate.maxUnavailable Invalid]
- name: Recreate has no rolling update
  update: main
  set: {spec.strategy.type: Recreate}
  causes: [spec.strategy.rollingUpdate Forbidden]
- name: the selector is fixed
  update: main
  set: {spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b}
  causes: [spec.selector Invalid]
- name: annotations count as a generation
  update: main
  set: {metadata.annotations.a: b}
  expect: {metadata.generation: 2}
- name: annotations pass through the status, but labels and the spec do not
  update: status
  set: {metadata.annotations.a: b, metadata.labels.a: b, spec.replicas: 5, status.replicas: 1, status.terminatingReplicas: 1}
  expect: {metadata.annotations.a: b, metadata.labels: null, metadata.generation: 1, spec.replicas: 1, status: {replicas: 1}}
- name: the counts of a status are consistent
  update: status
  stored: {status.collisionCount: 1}
  set: {status: {replicas: 2, updatedReplicas: 3, readyReplicas: 1, availableReplicas: 2}}
  causes: [status.updatedReplicas Invalid, status.availableReplicas Invalid, status.collisionCount Invalid]
- name: scaling is a new generation
  update: scale
  set: {spec.replicas: 3}
  expect: {spec.replicas: 3, metadata.generation: 2}
- name: a scale is not negative
  update: scale
  set: {spec.replicas: -1}
  causes: [spec.replicas Invalid]
