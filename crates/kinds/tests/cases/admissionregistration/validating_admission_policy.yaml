base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: few}
  spec:
    paramKind: {apiVersion: v1, kind: ConfigMap}
    matchConstraints:
      resourceRules: [{operations: [CREATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]
    validations: [{expression: object.spec.replicas <= 5}]
cases:
- name: a policy fails closed and matches every namespace
  expect:
    spec.failurePolicy: Fail
    spec.matchConstraints.matchPolicy: Equivalent
    spec.matchConstraints.namespaceSelector: {}
    spec.matchConstraints.resourceRules[0].scope: "*"
  cells: [few, 1, v1/ConfigMap, 60m]
- name: a policy matches something and does something
  set: {spec: {}}
  causes: [spec.matchConstraints Required, spec.validations Required, spec.auditAnnotations Required]
- name: the parameter is of a kind that could exist
  set: {spec.paramKind: {apiVersion: apps/, kind: A.b}}
  causes: [spec.paramKind.apiVersion Invalid, spec.paramKind.kind Invalid]
- name: resource names are distinct path segments
  set: {"spec.matchConstraints.resourceRules[0].resourceNames": [a, a, a/b]}
  causes:
  - spec.matchConstraints.resourceRules[0].resourceNames[1] Duplicate
  - spec.matchConstraints.resourceRules[0].resourceNames[2] Invalid
- name: a variable has an identifier and an expression
  set: {spec.variables: [{name: in, expression: "1"}, {name: " "}]}
  causes: ["spec.variables[0].name Invalid", "spec.variables[1].name Required", "spec.variables[1].expression Required"]
- name: a validation has a short expression, a message of one line and a known reason
  set:
    spec.validations[0]: {message: "a\nb", messageExpression: " ", reason: Unauthorized}
    spec.validations[0].expression: {repeat: a, times: 100001}
  causes:
  - spec.validations[0].expression Invalid
  - spec.validations[0].message Invalid
  - spec.validations[0].messageExpression Invalid
  - spec.validations[0].reason NotSupported
- name: audit annotations have distinct plain keys and short values
  set:
    spec.auditAnnotations: [{key: a/b, valueExpression: "'a'"}, {key: a, valueExpression: "'a'"}, {key: a}]
    spec.auditAnnotations[1].valueExpression: {repeat: a, times: 5121}
  causes:
  - spec.auditAnnotations[0].key Invalid
  - spec.auditAnnotations[1].valueExpression Required
  - spec.auditAnnotations[2].key Duplicate
  - spec.auditAnnotations[2].valueExpression Required
- name: a warning names its field
  update: status
  set: {status.typeChecking.expressionWarnings: [{}]}
  causes:
  - status.typeChecking.expressionWarnings[0].fieldRef Required
  - status.typeChecking.expressionWarnings[0].warning Required
- name: an expression names only earlier variables, and gives what its place needs
  set:
    spec.variables: [{name: a, expression: variables.b}, {name: b, expression: "'text'"}]
    spec.matchConditions: [{name: a, expression: variables.b == ''}]
    spec.validations:
    - {expression: variables.b != '' && params != null, messageExpression: variables.b}
    - {expression: object.spec.paused, messageExpression: "authorizer.path('/').check('get').reason()"}
    spec.auditAnnotations: [{key: a, valueExpression: "1"}]
  causes:
  - spec.variables[0].expression Invalid
  - spec.matchConditions[0].expression Invalid
  - spec.validations[1].expression Invalid
  - spec.validations[1].messageExpression Invalid
  - spec.auditAnnotations[0].valueExpression Invalid
- name: parameters need a kind
  set: {spec.paramKind: null, "spec.validations[0].expression": params != null}
  causes: ["spec.validations[0].expression Invalid"]
