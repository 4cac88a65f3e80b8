base:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: monitors}
  roleRef: {kind: ClusterRole, name: monitor}
  subjects: [{kind: ServiceAccount, namespace: tools, name: web}]
cases:
- name: a service account is shown with its namespace
  cells: [monitors, ClusterRole/monitor, 60m, "", "", tools/web]
- name: nothing is taken from a namespace
  set: {roleRef.kind: Role, "subjects[0].namespace": null}
  causes: [roleRef.kind NotSupported, "subjects[0].namespace Required"]
