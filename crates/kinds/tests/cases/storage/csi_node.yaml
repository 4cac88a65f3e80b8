base:
  apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: one}
  spec:
    drivers: [{name: csi.example.com, nodeID: a}]
cases:
- name: drivers are distinct and know the node
  set: {"spec.drivers[1]": {name: csi.example.com, topologyKeys: [a, a], allocatable: {count: -1}}}
  causes: ["spec.drivers[1] Duplicate", "spec.drivers[1].name Duplicate", "spec.drivers[1].nodeID Required", "spec.drivers[1].allocatable.count Invalid"]
- name: a driver may be added
  update: main
  set: {"spec.drivers[1]": {name: other, nodeID: a}}
  cells: [one, 2, 60m]
- name: a driver does not change
  update: main
  set: {"spec.drivers[0].nodeID": b}
  causes: [spec.drivers Invalid]
