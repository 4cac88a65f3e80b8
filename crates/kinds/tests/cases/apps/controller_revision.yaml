base: {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: web-1}, revision: 1, data: {a: 1}}
cases:
- name: the table shows the controller and all 64 bits of the revision
  set:
    revision: 9007199254740993
    metadata.ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: web, uid: a, controller: true}]
  cells: [web-1, daemonset.apps/web, 9007199254740993, 60m]
- name: the data is an object
  set: {data: [1], revision: -1}
  causes: [data Required, revision Invalid]
- name: the number may change
  update: main
  set: {revision: 2}
- name: the data is fixed
  update: main
  set: {data.a: 2}
  causes: [data Invalid]
