base:
  apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: shop}}
    template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: main, image: busybox}]}}
    volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
cases:
- name: a stateful set is ordered and keeps its claims
  expect:
    spec.podManagementPolicy: OrderedReady
    spec.updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}
    spec.persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
    spec.volumeClaimTemplates[0].spec.volumeMode: Filesystem
    spec.volumeClaimTemplates[0].status.phase: Pending
  cells: [web, 0/1, 60m, main, busybox]
- name: a claim can be mounted, and maxUnavailable is dropped
  set: {"spec.template.spec.containers[0].volumeMounts": [{name: data, mountPath: /d}], spec.updateStrategy.rollingUpdate.maxUnavailable: 2}
  expect: {spec.updateStrategy.rollingUpdate: {partition: 0}, spec.template.spec.volumes: null}
- name: its names are DNS labels and its claims are valid
  set: {metadata.name: a.b, spec.serviceName: a.b, "spec.volumeClaimTemplates[0].spec.accessModes": null, spec.ordinals.start: -1}
  causes: [metadata.name Invalid, spec.serviceName Invalid, "spec.volumeClaimTemplates[0].spec.accessModes Required",
           spec.ordinals.start Invalid]
- name: OnDelete has no rolling update
  update: main
  set: {spec.updateStrategy.type: OnDelete}
  causes: [spec.updateStrategy.rollingUpdate Invalid]
- name: the claims are fixed
  update: main
  set: {"spec.volumeClaimTemplates[0].spec.resources.requests.storage": 2Gi}
  causes: [spec Forbidden]
- name: the template and the history may change
  update: main
  set: {"spec.template.spec.containers[0].image": other, spec.revisionHistoryLimit: -1}
  warnings: [spec.revisionHistoryLimit]
- name: it can be scaled
  update: scale
  set: {spec.replicas: 2}
  expect: {spec.replicas: 2}
- name: no count exceeds the replicas
  update: status
  set: {status.currentReplicas: 1}
  causes: [status.currentReplicas Invalid]
