base:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 3Gi}}
cases:
- name: a new claim is pending
  cells: [data, Pending, "", "", "", "", <unset>, 60m, Filesystem]
- name: a claim asks for storage
  set: {spec.resources: null}
  causes: ["spec.resources[storage] Required"]
- name: dataSource fills in dataSourceRef
  set: {spec.dataSource: &clone {apiGroup: null, kind: PersistentVolumeClaim, name: a}}
  expect: {spec.dataSourceRef: *clone}
- name: dataSourceRef may name any kind
  set: {spec.dataSourceRef: &custom {apiGroup: a.io, kind: Seed, name: a}}
  expect: {spec.dataSource: *custom}
- name: other kinds in dataSource, and other namespaces, are dropped
  set: {spec.dataSource: *custom, spec.dataSourceRef: {kind: PersistentVolumeClaim, name: a, namespace: b}}
  expect: {spec.dataSource: null, spec.dataSourceRef: null}
- name: a claim may gain a volume and a class
  update: main
  set: {spec.volumeName: disk, spec.storageClassName: fast}
- name: a class may move from the annotation to the field
  update: main
  stored: &annotated {"metadata.annotations[volume.beta.kubernetes.io/storage-class]": fast}
  set: {metadata.annotations: null, spec.storageClassName: fast}
- name: a class may not change on the way
  update: main
  stored: *annotated
  set: {metadata.annotations: null, spec.storageClassName: slow}
  causes: [spec Forbidden, metadata.annotations.volume.beta.kubernetes.io/storage-class Invalid]
- name: a claim that is not bound keeps its size
  update: main
  set: {spec.resources.requests.storage: 4Gi}
  causes: [spec Forbidden]
- name: a bound claim may back off from an expansion
  update: main
  stored: &bound
    spec.volumeName: disk
    spec.volumeAttributesClassName: gold
    status: {phase: Bound, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], currentVolumeAttributesClassName: gold}
  set: {spec.resources.requests.storage: 2Gi, spec.volumeAttributesClassName: silver}
  cells: [data, Bound, disk, 1Gi, RWO, "", silver, 60m, Filesystem]
- name: a bound claim keeps its capacity and some attributes
  update: main
  stored: *bound
  set: {spec.resources.requests.storage: 1Gi, spec.volumeAttributesClassName: null}
  causes: [spec.resources.requests.storage Forbidden, spec.volumeAttributesClassName Forbidden]
- name: a status speaks of storage in known states
  update: status
  set: {status.allocatedResources: {cpu: "1", storage: "-1"}, status.allocatedResourceStatuses.storage: Odd}
  causes: [status.allocatedResources NotSupported, "status.allocatedResources[storage] Invalid", status.allocatedResourceStatuses NotSupported]
- name: a changed group is refused as a change
  update: main
  stored: {spec.dataSource: *custom, spec.dataSourceRef: *custom}
  set: {spec.dataSource.apiGroup: "!", spec.dataSourceRef.apiGroup: "!"}
  causes: [spec Forbidden]
