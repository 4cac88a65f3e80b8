base:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: monitor}
  rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
cases:
- name: a rule is for URLs or for resources
  set: {"rules[0].resourceNames": [a]}
  causes: ["rules[0].nonResourceURLs Invalid"]
- name: aggregation needs a selector
  set: {aggregationRule: {}}
  causes: [aggregationRule.clusterRoleSelectors Required]
- name: an empty selector will do
  set: {aggregationRule.clusterRoleSelectors: [{}]}
- name: a faulty selector is refused as a whole too
  set: {aggregationRule.clusterRoleSelectors: [{matchLabels: {a: b c}}]}
  causes:
  - aggregationRule.clusterRoleSelectors[0] Invalid
  - aggregationRule.clusterRoleSelectors[0].matchLabels Invalid
