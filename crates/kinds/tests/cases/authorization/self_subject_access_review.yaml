base:
  apiVersion: authorization.k8s.io/v1
  kind: SelfSubjectAccessReview
  spec: {nonResourceAttributes: {path: /}}
cases:
- name: it names no user
- name: it has no metadata and asks about something
  set: {metadata.labels.a: b, spec: {}}
  causes: [metadata Invalid, spec.resourceAttributes Invalid]
