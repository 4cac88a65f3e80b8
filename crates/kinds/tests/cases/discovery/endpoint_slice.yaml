base:
  apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: web-1}
  addressType: IPv4
  ports: [{port: 80}]
  endpoints: [{addresses: [10.0.0.1, 10.0.0.2, 10.0.0.3, 10.0.0.4], deprecatedTopology: {a: b}}]
cases:
- name: defaults
  expect: {ports: [{name: "", port: 80, protocol: TCP}], "endpoints[0].deprecatedTopology": null, metadata.generation: 1}
  cells: [web-1, IPv4, "80", "10.0.0.1,10.0.0.2,10.0.0.3 + 1 more...", 60m]
- name: addresses are of the stated family and lead off the node
  set: {"endpoints[0].addresses": ["fd00::1", 127.0.0.1]}
  causes: ["endpoints[0].addresses Invalid", "endpoints[0].addresses[1] Invalid"]
- name: leading zeros get a warning
  set: {"endpoints[0].addresses": ["010.0.0.1"]}
  warnings: [non-standard]
- name: IPv6 addresses are canonical
  set: {addressType: IPv6, "endpoints[0].addresses": ["FD00::1"]}
  causes: ["endpoints[0].addresses[0] Invalid"]
- name: names as addresses are deprecated
  set: {addressType: FQDN, "endpoints[0].addresses": [db.example.com]}
  warnings: [deprecated]
- name: even the empty name of a port is unique
  set: {"ports[1]": {port: 81}}
  causes: ["ports[1].name Duplicate"]
- name: hints are distinct and few
  set: {"endpoints[0].hints.forZones": [{name: a}, {name: a}], "endpoints[0].hints.forNodes": {repeat: [{name: a}], times: 9}}
  causes: ["endpoints[0].hints.forZones[1].name Duplicate", "endpoints[0].hints.forNodes TooMany"]
- name: a slice has at most 1000 endpoints
  set: {endpoints: {repeat: [{}], times: 1001}}
  causes: [endpoints TooMany]
- name: the address type is fixed
  update: main
  set: {addressType: IPv6}
  causes: [addressType Invalid]
- name: labels count for the generation
  update: main
  set: {metadata.labels.a: b}
  expect: {metadata.generation: 2}
- name: the warning is repeated while the address stays
  update: main
  stored: {"endpoints[0].addresses": ["010.0.0.1"]}
  warnings: [non-standard]
