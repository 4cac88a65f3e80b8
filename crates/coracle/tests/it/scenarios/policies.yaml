- send: POST /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies
  body:
    metadata: {name: few}
    spec:
      paramKind: {apiVersion: v1, kind: ConfigMap}
      matchConstraints:
        resourceRules: [{operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts]}]
        excludeResourceRules:
        - {operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], resourceNames: [spared]}
      matchConditions: [{name: has-secrets, expression: has(object.secrets)}]
      variables: [{name: most, expression: int(params.data.most)}]
      validations:
      - expression: size(object.secrets) <= variables.most
        messageExpression: "'at most %d in %s'.format([variables.most, namespaceObject.metadata.name])"
      - {expression: "oldObject == null || object.secrets == oldObject.secrets", message: fixed, reason: Forbidden}
- rule: A policy without a binding does nothing
  send: POST ~/serviceaccounts?dryRun=All
  body: &two {metadata: {name: two}, secrets: [{name: a}, {name: b}]}
- send: POST /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings
  body:
    metadata: {name: few}
    spec: {policyName: few, validationActions: [Deny], paramRef: {name: limit, parameterNotFoundAction: Deny}}
- rule: A missing parameter denies if the binding says so
  send: POST ~/serviceaccounts
  body: *two
  code: 422
  expect: {message: "*failed to configure binding: no params found*"}
- {send: POST ~/configmaps, body: {metadata: {name: limit, labels: {limit: "1"}}, data: {most: "1"}}}
- rule: A denial has the computed message, at once
  send: POST ~/serviceaccounts
  body: *two
  code: 422
  expect:
    reason: Invalid
    message: >-
      serviceaccounts "two" is forbidden: ValidatingAdmissionPolicy 'few' with binding 'few' denied request:
      at most 1 in default
- {rule: An excluded name passes, send: POST ~/serviceaccounts, body: {metadata: {name: spared}, secrets: [{}, {}]}}
- {rule: A false condition passes, send: POST ~/serviceaccounts, body: {metadata: {name: none}}}
- {send: POST ~/serviceaccounts, body: {metadata: {name: one}, secrets: [{name: a}]}}
- rule: An update sees the old object, and a validation chooses its reason
  send: PATCH ~/serviceaccounts/one
  body: {secrets: [{name: b}]}
  code: 403
  expect: {reason: Forbidden, message: "*denied request: fixed"}
- {send: PATCH ~/configmaps/limit, body: {data: {most: many}}}
- rule: An error denies
  send: POST ~/serviceaccounts
  body: *two
  code: 422
  expect: {message: "*resulted in error: composited variable \"most\" fails to evaluate*"}
- {send: PATCH /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/few, body: {spec: {failurePolicy: Ignore}}}
- {rule: An error passes if the policy ignores it, send: POST ~/serviceaccounts?dryRun=All, body: *two}
- {send: POST ~/configmaps, body: {metadata: {name: other, labels: {limit: "1"}}, data: {most: "0"}}}
- send: PATCH /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/few
  body: {spec: {validationActions: [Warn], paramRef: {name: null, selector: {matchLabels: {limit: "1"}}}}}
- rule: Each selected parameter is tried, and a binding may only warn
  send: POST ~/serviceaccounts?dryRun=All
  body: *two
  expect-headers: {warning: "*Validation failed for ValidatingAdmissionPolicy 'few' with binding 'few': at most 0*"}
- send: PATCH /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/few
  body: {spec: {validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {strict: "1"}}}}}
- {rule: A binding narrows its policy, send: POST ~/serviceaccounts?dryRun=All, body: *two}
- {send: PATCH ~, body: {metadata: {labels: {strict: "1"}}}}
- {send: POST ~/serviceaccounts, body: *two, code: 422}

- send: POST /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies
  body:
    metadata: {name: scalers}
    spec:
      matchConstraints:
        resourceRules:
        - {operations: ["*"], apiGroups: [autoscaling], apiVersions: [v2], resources: [horizontalpodautoscalers]}
      validations:
      - {expression: "request.operation != 'DELETE' || object != null", message: stays}
      - expression: object.apiVersion == 'autoscaling/v2' && request.requestKind.version == 'v1'
      - expression: authorizer.requestResource.check('create').allowed()
      - expression: "!authorizer.serviceAccount('default', 'one').group('').resource('secrets').check('get').allowed()"
- send: POST /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings
  body: {metadata: {name: scalers}, spec: {policyName: scalers, validationActions: [Deny]}}
- rule: A policy sees the version that it names, and can ask the authorizer
  send: POST /apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers
  body: {metadata: {name: web}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
- rule: A deletion has no new object
  send: DELETE /apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers/web
  code: 422
  expect: {message: "*denied request: stays"}

- send: POST /apis/rbac.authorization.k8s.io/v1/clusterroles
  body: {metadata: {name: author}, rules: [{verbs: ["*"], apiGroups: [admissionregistration.k8s.io], resources: ["*"]}]}
- send: POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings
  body: {metadata: {name: author}, roleRef: {kind: ClusterRole, name: author}, subjects: [{kind: User, name: ann}]}
- rule: Only who may read a kind can make it a parameter
  send: PATCH /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/few
  headers: &ann {impersonate-user: ann}
  body: {spec: {paramKind: {kind: Secret}}}
  code: 422
  expect: {details: {causes: [{field: spec.paramKind, reason: FieldValueForbidden}]}}
- rule: Only who may read an object can bind it
  send: PATCH /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/few
  headers: *ann
  body: {spec: {paramRef: {namespace: kube-system}}}
  code: 422
  expect: {details: {causes: [{field: spec.paramRef, reason: FieldValueForbidden}]}}
- rule: A policy that denies everything can still be changed and unbound
  send: PATCH /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/scalers
  headers: *ann
  body:
    spec:
      matchConstraints: {resourceRules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"]}]}
      validations: [{expression: "false"}]
- {send: DELETE ~/configmaps/other, code: 422}
- {send: DELETE /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/scalers}
- {send: DELETE ~/configmaps/other}

- rule: Admin access to devices needs a label on the namespace
  send: POST /apis/resource.k8s.io/v1/namespaces/default/resourceclaims
  body: &claim
    metadata: {name: gpu}
    spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, adminAccess: true}}]}}
  code: 422
  expect: {details: {causes: [{field: "spec.devices.requests[0].adminAccess"}]}}
- {send: PATCH ~, body: {metadata: {labels: {resource.kubernetes.io/admin-access: "true"}}}}
- {send: POST /apis/resource.k8s.io/v1/namespaces/default/resourceclaims, body: *claim}
- rule: A list that is sent empty is owned, although it is stored as null
  send: POST /apis/resource.k8s.io/v1/namespaces/default/resourceclaims
  body: {metadata: {name: empty}, spec: {devices: {requests: []}}}
  expect: {metadata: {managedFields: [{fieldsV1: {"f:spec": {"f:devices": {"f:requests": {}}}}}]}}
