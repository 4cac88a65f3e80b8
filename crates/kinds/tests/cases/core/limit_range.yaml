base:
  apiVersion: v1
  kind: LimitRange
  metadata: {name: limits}
  spec:
    limits: [{type: Container, min: {cpu: 100m, memory: 1Mi}, max: {cpu: "1"}}]
cases:
- name: a container's defaults come from its bounds
  expect: {"spec.limits[0].default": {cpu: "1"}, "spec.limits[0].defaultRequest": {cpu: "1", memory: 1Mi}}
- name: one without a name is given one
  set: {metadata.name: null}
  expect: {metadata.name: uid-1}
- name: defaults lie between the bounds
  set: {"spec.limits[0].default.cpu": 50m}
  causes: ["spec.limits[0].default[cpu] Invalid", "spec.limits[0].defaultRequest[cpu] Invalid"]
- name: a ratio may be as wide as the bounds
  set: {"spec.limits[0].maxLimitRequestRatio.cpu": "10"}
- name: a ratio lies between 1 and the width of the bounds
  set: {"spec.limits[0].maxLimitRequestRatio": {cpu: 10001m, memory: 500m}}
  causes: ["spec.limits[0].maxLimitRequestRatio[cpu] Invalid", "spec.limits[0].maxLimitRequestRatio[memory] Invalid"]
- name: a device is requested as it is limited
  set: {"spec.limits[0].default[a.io/gpu]": "2", "spec.limits[0].defaultRequest[a.io/gpu]": "1"}
  causes: ["spec.limits[0].defaultRequest[a.io/gpu] Invalid"]
- name: each type appears once and has its own rules
  set:
    spec.limits: [{type: Pod, default: {cpu: "1"}, max: {storage: "1"}}, {type: PersistentVolumeClaim}, {type: Pod}, {type: Other}]
  causes: ["spec.limits[0].default Forbidden", "spec.limits[0].max[storage] Invalid", "spec.limits[1].limits Required", "spec.limits[2].type Duplicate", "spec.limits[3].type Invalid"]
