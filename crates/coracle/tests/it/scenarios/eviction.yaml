- {send: POST ~/serviceaccounts, body: {metadata: {name: default}}}
- send: POST ~/pods
  body: {metadata: {name: a, labels: {app: web}}, spec: &spec {nodeName: node-1, containers: [{name: a, image: a}]}}
- {send: POST ~/pods, body: {metadata: {name: b, labels: {app: web}}, spec: *spec}}
- {send: POST ~/pods, body: {metadata: {name: unready, labels: {app: web}}, spec: *spec}}
- {send: POST ~/pods, body: {metadata: {name: pending, labels: {app: web}}, spec: *spec}}
- {send: PATCH ~/pods/a/status, body: &ready {status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}}
- {send: PATCH ~/pods/b/status, body: *ready}
- {send: PATCH ~/pods/unready/status, body: {status: {phase: Running}}}
- send: POST /apis/policy/v1/namespaces/default/poddisruptionbudgets
  body: {metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}
- {send: POST ~/pods/a/eviction, body: {metadata: {name: b}}, code: 400}
- {send: POST ~/pods/none/eviction, body: {metadata: {name: none}}, code: 404}
- rule: A budget that has not been counted allows nothing
  send: POST ~/pods/a/eviction
  body: {metadata: {name: a}}
  code: 429
  expect: {details: {retryAfterSeconds: 10, causes: [{reason: DisruptionBudget}]}}
- rule: A pod that has not started needs no leave, and the older version of the body is understood
  send: POST ~/pods/pending/eviction
  body: {apiVersion: policy/v1beta1, kind: Eviction, metadata: {name: pending}, deleteOptions: {gracePeriodSeconds: 0}}
  code: 201
- {send: GET ~/pods/pending, code: 404}

- send: PATCH /apis/policy/v1/namespaces/default/poddisruptionbudgets/web/status
  body: {status: {observedGeneration: 1, disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1}}
- {send: POST ~/pods/b/eviction?dryRun=All, body: {metadata: {name: b}}, code: 201}
- {send: POST ~/pods/b/eviction, body: {metadata: {name: b}, deleteOptions: {preconditions: {uid: other}}}, code: 409}
- {send: GET ~/pods/b, expect: {metadata: {deletionTimestamp: null}, status: {conditions: [{type: Ready}]}}}
- {send: POST ~/pods/a/eviction, body: {metadata: {name: a}}, code: 201}
- rule: An evicted pod is marked and deleted gracefully
  send: GET ~/pods/a
  expect: {metadata: {deletionGracePeriodSeconds: 30}, status: {conditions: [{}, {type: DisruptionTarget}]}}
- send: GET /apis/policy/v1/namespaces/default/poddisruptionbudgets/web
  expect: {status: {disruptionsAllowed: 0, disruptedPods: {a: "*Z*"}, conditions: [{status: "False"}]}}
- {send: POST ~/pods/b/eviction, body: {metadata: {name: b}}, code: 429}
- {send: POST ~/pods/a/eviction, body: {metadata: {name: a}}, code: 201}

- {send: PATCH /apis/policy/v1/namespaces/default/poddisruptionbudgets/web/status, body: {status: {currentHealthy: 0}}}
- rule: An unready pod of an unhealthy application goes only if the policy says so
  send: POST ~/pods/unready/eviction
  body: {metadata: {name: unready}}
  code: 429
- send: PATCH /apis/policy/v1/namespaces/default/poddisruptionbudgets/web
  body: {spec: {unhealthyPodEvictionPolicy: AlwaysAllow}}
- {send: POST ~/pods/unready/eviction, body: {metadata: {name: unready}}, code: 201}
- {send: POST /apis/policy/v1/namespaces/default/poddisruptionbudgets, body: {metadata: {name: all}, spec: {selector: {}}}}
- {send: POST ~/pods/b/eviction, body: {metadata: {name: b}}, code: 500}
