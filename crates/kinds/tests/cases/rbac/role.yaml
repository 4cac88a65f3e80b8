base:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {name: "system:Reader"}
  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
cases:
- name: a name is any path segment
  cells: ["system:Reader", "2025-01-01T00:00:00Z"]
- name: a rule needs verbs, groups and resources
  set: {rules: [{}]}
  causes: ["rules[0].verbs Required", "rules[0].apiGroups Required", "rules[0].resources Required"]
- name: a role cannot grant URLs
  set: {rules: [{verbs: [get], nonResourceURLs: [/metrics]}]}
  causes: ["rules[0].nonResourceURLs Invalid"]
