base:
  apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: gpu, namespace: shop}
  spec:
    devices:
      requests:
      - {name: one, exactly: {deviceClassName: gpu}}
      - {name: any, firstAvailable: [{name: big, deviceClassName: gpu, allocationMode: All}]}
cases:
- name: a request is for one device unless it says otherwise
  expect:
    spec.devices.requests[0].exactly: {deviceClassName: gpu, allocationMode: ExactCount, count: 1}
    spec.devices.requests[1].firstAvailable[0].count: null
  cells: [gpu, pending, 60m]
- name: a request is exact or a list of alternatives
  set: {"spec.devices.requests[0].exactly": null, "spec.devices.requests[1].exactly": {deviceClassName: gpu}}
  causes: ["spec.devices.requests[0] Required", "spec.devices.requests[1] Invalid"]
- name: the count suits the mode
  set: {"spec.devices.requests[0].exactly.count": -1, "spec.devices.requests[1].firstAvailable[0].count": 2}
  causes: ["spec.devices.requests[0].exactly.count Invalid", "spec.devices.requests[1].firstAvailable[0].count Invalid"]
- name: a constraint names requests and an attribute with its domain
  set: {spec.devices.constraints: [{requests: [any/big, one/big, any/big], matchAttribute: model}, {}]}
  causes:
  - spec.devices.constraints[0].requests[1] Invalid
  - spec.devices.constraints[0].requests[2] Duplicate
  - spec.devices.constraints[0].matchAttribute Invalid
  - spec.devices.constraints[1].matchAttribute Required
- name: the spec is fixed
  update: main
  set: {"spec.devices.requests[0].exactly.count": 2}
  causes: [spec Invalid]
- name: an allocated claim can be reserved
  update: status
  set:
    status.allocation: &allocation {devices: {results: [{request: any/big, driver: a.io, pool: p, device: d}]}}
    status.reservedFor: &consumers [{resource: pods, name: web, uid: "1"}]
  cells: [gpu, "allocated,reserved", 60m]
- name: a claim without devices cannot be reserved
  update: status
  set: {status.reservedFor: *consumers}
  causes: [status.reservedFor Forbidden]
- name: a deleted claim takes no new consumers
  update: status
  stored: {status.allocation: *allocation, metadata.deletionTimestamp: "2025-01-01T00:00:00Z"}
  set: {status.reservedFor: *consumers}
  causes: [status.reservedFor Forbidden]
- name: an allocation is fixed
  update: status
  stored: {status.allocation: *allocation}
  set: {"status.allocation.devices.results[0].device": e}
  causes: [status.allocation Invalid]
- name: drivers report only on allocated devices
  update: status
  stored: {status.allocation: *allocation}
  set: {status.devices: [{driver: a.io, pool: p, device: e, networkData: {ips: [10.0.0.1]}}]}
  causes: ["status.devices[0] Invalid", "status.devices[0].networkData.ips[0] Invalid"]
- name: deallocation takes the reports with it
  update: status
  stored: {status.allocation: *allocation, status.devices: [{driver: a.io, pool: p, device: d}]}
  set: {status.allocation: null}
  expect: {status.devices: null}
