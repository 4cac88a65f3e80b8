base:
  apiVersion: storage.k8s.io/v1
  kind: CSIStorageCapacity
  metadata: {name: zone-a}
  storageClassName: fast
  capacity: 1Ti
cases:
- name: a capacity has a class and is not negative
  set: {storageClassName: null, capacity: "-1"}
  causes: [storageClassName Invalid, capacity Invalid]
- name: a beta label gets a warning
  set: {"nodeTopology.matchLabels[beta.kubernetes.io/os]": linux}
  warnings: [deprecated]
- name: only the amounts change
  update: main
  set: {storageClassName: slow, nodeTopology: {}, capacity: 2Ti}
  causes: [storageClassName Invalid, nodeTopology Invalid]
