- rule: A level or version that does not exist is refused
  send: POST /api/v1/namespaces
  body: {metadata: {name: a, labels: {pod-security.kubernetes.io/warn: strict, pod-security.kubernetes.io/audit-version: "1.2"}}}
  code: 422
  expect:
    details:
      causes:
      - {field: "metadata.labels[pod-security.kubernetes.io/audit-version]"}
      - {field: "metadata.labels[pod-security.kubernetes.io/warn]"}
- {send: POST ~/serviceaccounts, body: {metadata: {name: default}}}
- rule: Without labels anything runs
  send: POST ~/pods
  body: {metadata: {name: root}, spec: &root {containers: [{name: a, image: a, securityContext: {privileged: true}}]}}
  expect-headers: {warning: null}
- {send: POST ~/pods, body: {metadata: {name: plain}, spec: &plain {containers: [{name: a, image: a}]}}}
- rule: A stricter level warns of the pods that exist
  send: PATCH /api/v1/namespaces/default
  body: {metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}
  expect-headers: {warning: "*root: privileged*"}
- rule: A pod that violates the enforced level is refused
  send: POST ~/pods
  body: {metadata: {name: again}, spec: *root}
  code: 403
  expect: {message: '*violates PodSecurity "baseline:latest": privileged*'}
- rule: An older pod may change, but not what it runs
  send: PATCH ~/pods/root
  body: {metadata: {labels: {a: b}}}
- send: PATCH ~/pods/root
  headers: {content-type: application/strategic-merge-patch+json}
  body: {spec: {containers: [{name: a, image: b}]}}
  code: 403
- rule: An ephemeral container is judged too
  send: PATCH ~/pods/plain/ephemeralcontainers
  body: {spec: {ephemeralContainers: [{name: e, image: a, securityContext: {privileged: true}}]}}
  code: 403
- rule: A workload is let in with a warning
  send: POST /apis/batch/v1/namespaces/default/cronjobs
  body:
    metadata: {name: a}
    spec:
      schedule: "@daily"
      jobTemplate: {spec: {template: {spec: {hostPID: true, restartPolicy: Never, containers: [{name: a, image: a}]}}}}
  expect-headers: {warning: "*would violate PodSecurity*"}
- rule: The level that is warned of has its own version
  send: PATCH /api/v1/namespaces/default
  body: {metadata: {labels: {pod-security.kubernetes.io/warn: restricted, pod-security.kubernetes.io/warn-version: v1.7}}}
  expect-headers: {warning: null}
- send: POST ~/pods
  body: {metadata: {name: warned}, spec: *plain}
  expect-headers: {warning: '*restricted:v1.7\": runAsNonRoot != true*'}
- {send: DELETE ~/pods/root}
