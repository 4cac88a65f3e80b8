base:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: fence}
  spec:
    podSelector: {matchLabels: {app: web}}
    egress: [{ports: [{port: 80, endPort: 90}], to: [{ipBlock: {cidr: 10.0.0.0/8}}]}]
cases:
- name: defaults
  expect: {spec.policyTypes: [Ingress, Egress], "spec.egress[0].ports[0].protocol": TCP}
  cells: [fence, app=web, 60m]
- name: a range of ports runs upwards from a number
  set: {spec.ingress: [{ports: [{port: 80, endPort: 79}, {port: http, endPort: 90}, {endPort: 90}]}]}
  causes: ["spec.ingress[0].ports[0].endPort Invalid", "spec.ingress[0].ports[1].endPort Invalid", "spec.ingress[0].ports[2].endPort Invalid"]
- name: a peer is pods or addresses
  set: {spec.ingress: [{from: [{}, {podSelector: {}, ipBlock: {cidr: 10.0.0.0/8}}]}]}
  causes: ["spec.ingress[0].from[0] Required", "spec.ingress[0].from[1] Forbidden"]
- name: an exception is a strict part of its block
  set: {"spec.egress[0].to[0].ipBlock.except": [10.0.0.0/8, 11.0.0.0/24, 10.1.0.0/16]}
  causes: ["spec.egress[0].to[0].ipBlock.except[0] Invalid", "spec.egress[0].to[0].ipBlock.except[1] Invalid"]
- name: host bits get a warning
  set: {"spec.egress[0].to[0].ipBlock.cidr": 10.0.0.1/8}
  warnings: [10.0.0.0/8]
- name: there are two directions
  set: {spec.policyTypes: [Ingress, Egress, Ingress]}
  causes: [spec.policyTypes Invalid]
