base:
  apiVersion: v1
  kind: ServiceAccount
  metadata: {name: robot}
  secrets: [{name: token, namespace: other, kind: Secret}]
cases:
- name: secrets are kept by name alone
  expect: {secrets: [{name: token}]}
  cells: [robot, 1, 60m]
- name: enforcing mountable secrets is deprecated
  update: main
  set: &enforcing {"metadata.annotations[kubernetes.io/enforce-mountable-secrets]": "true"}
  warnings: [deprecated]
- name: the warning is given once
  update: main
  stored: *enforcing
  warnings: []
