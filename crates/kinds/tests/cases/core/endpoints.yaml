base:
  apiVersion: v1
  kind: Endpoints
  metadata: {name: web}
  subsets:
  - addresses: [{ip: 10.0.0.1}, {ip: "fd00::1"}]
    ports: [{name: a, port: 80}, {name: b, port: 81}]
cases:
- name: the table pairs addresses with ports
  expect: {"subsets[0].ports[0].protocol": TCP}
  cells: [web, "10.0.0.1:80,[fd00::1]:80,10.0.0.1:81 + 1 more...", 60m]
- name: addresses stand alone where there is no port
  set: {"subsets[0].ports": null}
  cells: [web, "10.0.0.1,fd00::1", 60m]
- name: a subset has addresses, and names for several ports
  set: {"subsets[0].addresses": null, "subsets[0].ports[1].name": null}
  causes: ["subsets[0] Required", "subsets[0].ports[1].name Required"]
- name: no address is link-local, ready or not
  set: {"subsets[0].notReadyAddresses": [{ip: "fe80::1", hostname: a.b}]}
  causes: ["subsets[0].notReadyAddresses[0].ip Invalid", "subsets[0].notReadyAddresses[0].hostname Invalid"]
