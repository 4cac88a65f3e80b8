base:
  apiVersion: authorization.k8s.io/v1
  kind: SubjectAccessReview
  spec: {groups: [ops], resourceAttributes: {verb: list, resource: pods}}
cases:
- name: a review needs no name, and may have managed fields
  set: {metadata.managedFields: [{manager: a}]}
- name: a review has no metadata, and asks about someone and something
  set: {metadata.name: a, spec: {}}
  causes: [metadata Invalid, spec.user Invalid, spec.resourceAttributes Invalid]
- name: it asks about a resource or a URL
  set: {spec.nonResourceAttributes.path: /}
  causes: [spec.nonResourceAttributes Invalid]
- name: a selector has one form, in which unknown operators pass
  set:
    spec.resourceAttributes.fieldSelector: {}
    spec.resourceAttributes.labelSelector: {rawSelector: a, requirements: [{key: a, operator: Near}]}
  causes:
  - spec.resourceAttributes.fieldSelector.requirements Required
  - spec.resourceAttributes.labelSelector.rawSelector Invalid
- name: requirements are checked
  set:
    spec.resourceAttributes.fieldSelector.requirements: [{operator: In}]
    spec.resourceAttributes.labelSelector.requirements: [{key: a, operator: Exists, values: [b c]}]
  causes:
  - spec.resourceAttributes.fieldSelector.requirements[0].key Required
  - spec.resourceAttributes.fieldSelector.requirements[0].values Required
  - spec.resourceAttributes.labelSelector.requirements[0].values Forbidden
  - spec.resourceAttributes.labelSelector.requirements[0].values[0] Invalid
