base:
  apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: one-gpu}
  spec:
    driver: gpu.example.com
    nodeName: one
    pool: {name: rack/one, resourceSliceCount: 1}
    devices: [{name: gpu-0, attributes: {model: {string: a}}, capacity: {memory: {value: 80Gi}}}]
cases:
- name: the fields of features that are off are dropped
  set: {spec.perDeviceNodeSelection: true, "spec.devices[0].taints": [{key: a}], "spec.devices[0].allNodes": true}
  expect: {spec.perDeviceNodeSelection: null, "spec.devices[0].taints": null, "spec.devices[0].allNodes": null}
  cells: [one-gpu, one, gpu.example.com, rack/one, 60m]
- name: nodes are named in some way
  set: {spec.nodeName: null, spec.allNodes: false}
  causes: [spec Required, spec.allNodes Invalid]
- name: nodes are named in one way
  set: {spec.nodeSelector.nodeSelectorTerms: [{}, {}]}
  causes: [spec Invalid, spec.nodeSelector.nodeSelectorTerms Invalid]
- name: a pool has a name and slices
  set: {spec.pool: {name: a//b, generation: -1}}
  causes: [spec.pool.name Invalid, spec.pool.generation Invalid, spec.pool.resourceSliceCount Invalid]
- name: devices have distinct names
  set: {spec.devices: [{name: a}, {name: a}]}
  causes: ["spec.devices[1].name Duplicate"]
- name: an attribute is an identifier with one value
  set:
    spec.devices[0].attributes: {a-b: {int: 1}, /c: {int: 1}, none: {}, both: {int: 1, bool: true}, v: {version: "1.0"}}
  causes:
  - spec.devices[0].attributes[a-b] Invalid
  - spec.devices[0].attributes[/c] Required
  - spec.devices[0].attributes[none] Required
  - spec.devices[0].attributes[both] Invalid
  - spec.devices[0].attributes[v].version Invalid
- name: the driver, the pool and the node are fixed
  update: main
  set: {spec.driver: b.io, spec.pool.name: b, spec.nodeName: two}
  causes: [spec.driver Invalid, spec.pool.name Invalid, spec.nodeName Invalid]
