base:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: readers}
  roleRef: {kind: Role, name: reader}
  subjects: [{kind: User, name: ann}, {kind: ServiceAccount, name: web}, {kind: Group, name: ops}, {kind: User, name: bo}]
cases:
- name: all but service accounts default to this group
  expect:
    roleRef.apiGroup: rbac.authorization.k8s.io
    subjects[0].apiGroup: rbac.authorization.k8s.io
    subjects[1].apiGroup: null
    subjects[2].apiGroup: rbac.authorization.k8s.io
  cells: [readers, Role/reader, 60m, "ann, bo", ops, /web]
- name: the role is one of this group
  set: {roleRef: {apiGroup: apps, kind: Deployment, name: a/b}}
  causes: [roleRef.apiGroup NotSupported, roleRef.kind NotSupported, roleRef.name Invalid]
- name: a subject has a name, a known kind and that kind's group
  set: {subjects: [{kind: Pod}, {kind: ServiceAccount, name: Web, apiGroup: a}, {kind: User, name: A, apiGroup: a}]}
  causes:
  - subjects[0].name Required
  - subjects[0].kind NotSupported
  - subjects[1].name Invalid
  - subjects[1].apiGroup NotSupported
  - subjects[2].apiGroup NotSupported
- name: the role does not change
  update: main
  set: {roleRef.name: writer, subjects: null}
  causes: [roleRef Invalid]
