base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: {name: few}
  spec: {policyName: few, validationActions: [Deny, Audit]}
cases:
- name: what is matched has its defaults
  set: {spec.matchResources: {}}
  expect: {spec.matchResources: {matchPolicy: Equivalent, namespaceSelector: {}, objectSelector: {}}}
  cells: [few, few, <unset>, 60m]
- name: a policy and an action are needed
  set: {spec: {paramRef: {}}}
  causes:
  - spec.policyName Required
  - spec.validationActions Required
  - spec.paramRef Required
  - spec.paramRef.parameterNotFoundAction Required
- name: actions are known and distinct, and do not both deny and warn
  set: {spec.validationActions: [Deny, Warn, Warn, Log]}
  causes: [spec.validationActions Invalid, "spec.validationActions[2] Duplicate", "spec.validationActions[3] NotSupported"]
- name: parameters are named or selected
  set: {spec.paramRef: {name: a, selector: {}, parameterNotFoundAction: Deny}}
  causes: [spec.paramRef.name Forbidden, spec.paramRef.selector Forbidden]
- name: a parameter without a namespace may be in any
  update: main
  set: {spec.paramRef: {name: a, parameterNotFoundAction: Allow}}
  expect: {metadata.generation: 2}
  cells: [few, few, "*/a", 60m]
