base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata: {name: fill}
  webhooks:
  - name: fill.example.com
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1beta1]
    clientConfig: {url: "https://example.com/fill"}
cases:
- name: a hook is called once by default
  expect: {"webhooks[0].reinvocationPolicy": Never}
- name: the reinvocation policy is known and the URL is HTTPS
  set: {"webhooks[0].reinvocationPolicy": Always, "webhooks[0].clientConfig.url": "http://example.com"}
  causes: ["webhooks[0].reinvocationPolicy NotSupported", "webhooks[0].clientConfig.url Invalid"]
- name: a hook has one address
  set: {"webhooks[0].clientConfig.service": {namespace: a, name: b}}
  causes: ["webhooks[0].clientConfig Required"]
- name: conditions have expressions and distinct names
  set: {"webhooks[0].matchConditions": [{expression: " "}, {name: a, expression: "true"}, {name: a, expression: "true"}]}
  causes:
  - webhooks[0].matchConditions[0].name Required
  - webhooks[0].matchConditions[0].expression Required
  - webhooks[0].matchConditions[2].name Duplicate
