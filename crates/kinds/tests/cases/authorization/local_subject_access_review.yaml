base:
  apiVersion: authorization.k8s.io/v1
  kind: LocalSubjectAccessReview
  spec: {user: ann, resourceAttributes: {namespace: default}}
cases:
- name: it asks about its own namespace
- name: it asks about no other namespace
  set: {spec.resourceAttributes.namespace: null}
  causes: [spec.resourceAttributes.namespace Invalid]
- name: it does not ask about a URL
  set: {spec: {user: ann, nonResourceAttributes: {path: /}}}
  causes: [spec.nonResourceAttributes Invalid]
