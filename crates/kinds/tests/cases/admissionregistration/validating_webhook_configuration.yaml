base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: check}
  webhooks:
  - &hook
    name: check.example.com
    sideEffects: None
    admissionReviewVersions: [v2, v1]
    clientConfig: {service: {namespace: tools, name: check}}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/log, pods/*, pods, "*"]}]
cases:
- name: a hook sees everything in its rules and fails closed
  expect:
    webhooks[0].failurePolicy: Fail
    webhooks[0].matchPolicy: Equivalent
    webhooks[0].namespaceSelector: {}
    webhooks[0].objectSelector: {}
    webhooks[0].timeoutSeconds: 10
    webhooks[0].clientConfig.service.port: 443
    webhooks[0].rules[0].scope: "*"
  cells: [check, 1, 60m]
- name: a hook states its name, address, effects and versions
  set: {webhooks: [{}]}
  causes:
  - webhooks[0].name Required
  - webhooks[0].clientConfig Required
  - webhooks[0].sideEffects Required
  - webhooks[0].admissionReviewVersions Required
- name: a service without a name is blamed on its namespace, as upstream does
  set: {"webhooks[0].clientConfig.service.name": null}
  causes: ["webhooks[0].clientConfig.service.namespace Required"]
- name: names are distinct
  set: {"webhooks[1]": *hook}
  causes: ["webhooks[1].name Duplicate"]
- name: settings are within their bounds
  set:
    webhooks[0].name: example.com
    webhooks[0].sideEffects: Some
    webhooks[0].timeoutSeconds: 31
    webhooks[0].admissionReviewVersions: [v2, v2]
    webhooks[0].clientConfig.service.path: check
  causes:
  - webhooks[0].name Invalid
  - webhooks[0].sideEffects NotSupported
  - webhooks[0].timeoutSeconds Invalid
  - webhooks[0].admissionReviewVersions Invalid
  - webhooks[0].admissionReviewVersions[1] Invalid
  - webhooks[0].clientConfig.service.path Invalid
- name: a rule's lists are filled, and nothing follows a wildcard that covers it
  set:
    webhooks[0].rules:
    - {operations: ["*", GET], apiVersions: [""], resources: [pods/*, pods/log, "*/scale", a/scale], scope: Node}
    - {operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*", pods]}
    - {operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: [pods, "*/*"]}
  causes:
  - webhooks[0].rules[0].operations Invalid
  - webhooks[0].rules[0].operations[1] NotSupported
  - webhooks[0].rules[0].apiGroups Required
  - webhooks[0].rules[0].apiVersions[0] Required
  - webhooks[0].rules[0].resources[1] Invalid
  - webhooks[0].rules[0].resources[3] Invalid
  - webhooks[0].rules[0].scope NotSupported
  - webhooks[0].rules[1].resources Invalid
  - webhooks[0].rules[2].resources Invalid
- name: a change to a hook is a new generation
  update: main
  set: {"webhooks[0].failurePolicy": Ignore}
  expect: {metadata.generation: 2}
- name: a match condition compiles against the request
  set: {"webhooks[0].matchConditions": [{name: a, expression: request.dryRun}, {name: b, expression: request.nope}]}
  causes: ["webhooks[0].matchConditions[1].expression Invalid"]
