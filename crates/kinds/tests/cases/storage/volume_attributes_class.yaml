base:
  apiVersion: storage.k8s.io/v1
  kind: VolumeAttributesClass
  metadata: {name: gold}
  driverName: csi.example.com
  parameters: {iops: "500"}
cases:
- name: the table names the driver
  cells: [gold, csi.example.com, 60m]
- name: a class has a driver and parameters
  set: {driverName: null, parameters: null}
  causes: [driverName Required, parameters Required]
- name: neither changes
  update: main
  set: {driverName: a, parameters.iops: "1"}
  causes: [driverName Forbidden, parameters Forbidden]
