base:
  apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: gpu}
  spec: {selectors: [{cel: {expression: 'device.driver == "gpu.example.com"'}}]}
cases:
- name: a class maps to no extended resource
  set: {spec.extendedResourceName: example.com/gpu}
  expect: {spec.extendedResourceName: null, metadata.generation: 1}
  cells: [gpu, 60m]
- name: a selector is a short expression
  set: {spec.selectors: [{}, {cel: {}}], "spec.selectors[1].cel.expression": {repeat: x, times: 10241}}
  causes: ["spec.selectors[0].cel Required", "spec.selectors[1].cel.expression TooLong"]
- name: a configuration is a driver's JSON object
  set: {spec.config: [{}, {opaque: {driver: a.io, parameters: [1]}}, {opaque: {driver: a b}}]}
  causes:
  - spec.config[0].opaque Required
  - spec.config[1].opaque.parameters Invalid
  - spec.config[2].opaque.driver Invalid
  - spec.config[2].opaque.parameters Required
- name: a changed spec is a new generation
  update: main
  set: {spec.config: [{opaque: {driver: a.io, parameters: {a: 1}}}]}
  expect: {metadata.generation: 2}
- name: a selector compiles, gives a bool and is cheap
  set:
    spec.selectors:
    - cel: {expression: device.colour == 1}
    - cel: {expression: device.driver}
    - cel: {expression: "device.attributes.all(a, device.attributes.all(b, device.attributes.all(c, device.capacity.all(d, true))))"}
  causes:
  - spec.selectors[0].cel.expression Invalid
  - spec.selectors[1].cel.expression Invalid
  - spec.selectors[2].cel.expression Forbidden
