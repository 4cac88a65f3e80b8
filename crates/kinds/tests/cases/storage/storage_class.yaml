base:
  apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
  provisioner: Example.com/disk
cases:
- name: the table marks the default class
  cells: [fast (default), Example.com/disk, Delete, Immediate, false, 60m]
- name: a class does not recycle, and its parameters are bounded
  set: {reclaimPolicy: Recycle, parameters.a: {repeat: x, times: 262144}}
  causes: [reclaimPolicy NotSupported, parameters TooLong]
- name: topologies differ in more than order
  set: {allowedTopologies: [{matchLabelExpressions: [{key: a, values: [b, c]}]}, {matchLabelExpressions: [{key: a, values: [c, b]}]}]}
  causes: ["allowedTopologies[1].matchLabelExpressions Duplicate"]
- name: how volumes are made does not change
  update: main
  set: {provisioner: a, parameters.a: b, reclaimPolicy: Retain, volumeBindingMode: WaitForFirstConsumer, allowVolumeExpansion: true}
  causes: [provisioner Forbidden, parameters Forbidden, reclaimPolicy Forbidden, volumeBindingMode Invalid]
