- {send: POST ~/configmaps, body: {metadata: {name: plain}}, remember: {uid: /metadata/uid}}
- {send: DELETE ~/configmaps/plain, body: {preconditions: {uid: other}}, code: 409}
- {send: DELETE ~/configmaps/plain, body: {propagationPolicy: Sideways}, code: 422}
- rule: A dry run in the query holds even when there is a body
  send: DELETE ~/configmaps/plain?dryRun=All
  body: {gracePeriodSeconds: 0}
- {send: DELETE ~/configmaps/plain, expect: {kind: Status, status: Success, details: {uid: $uid}}}
- {send: DELETE ~/configmaps/plain, code: 404}

- {send: POST ~/configmaps, body: {metadata: {name: held, finalizers: [example.com/hold]}}}
- rule: A finalizer keeps a deleted object until it is removed
  send: DELETE ~/configmaps/held?propagationPolicy=Foreground
  expect: {metadata: {deletionGracePeriodSeconds: 0, finalizers: [example.com/hold, foregroundDeletion]}}
- {send: POST ~/configmaps, body: {metadata: {name: held}}, code: 409, expect: {message: "*is being deleted*"}}
- {send: PATCH ~/configmaps/held, body: {metadata: {finalizers: [example.com/new]}}, code: 422}
- {send: PATCH ~/configmaps/held, body: {metadata: {finalizers: null}}}
- {send: GET ~/configmaps/held, code: 404}

- {send: POST ~/serviceaccounts, body: {metadata: {name: default}}}
- {send: POST ~/pods, body: {metadata: {name: web}, spec: {containers: [{name: a, image: a}]}}}
- {send: POST ~/pods/web/binding, body: {metadata: {name: web}, target: {name: node-1}}, code: 201}
- {send: POST ~/pods/web/binding, body: {metadata: {name: web}, target: {name: node-2}}, code: 409}
- rule: A pod on a node gets a grace period, which can only be shortened
  send: DELETE ~/pods/web
  expect: {metadata: {deletionGracePeriodSeconds: 30}, spec: {nodeName: node-1}}
- {send: DELETE ~/pods/web?gracePeriodSeconds=60, expect: {metadata: {deletionGracePeriodSeconds: 30}}}
- {send: DELETE ~/pods/web?gracePeriodSeconds=25, expect: {metadata: {deletionGracePeriodSeconds: 25}}}
- {send: DELETE ~/pods/web?gracePeriodSeconds=0}
- {send: GET ~/pods/web, code: 404}

- {send: POST ~/configmaps, body: {metadata: {name: a, labels: {set: old}}}}
- {send: POST ~/configmaps, body: {metadata: {name: b}}}
- {send: DELETE ~/configmaps?labelSelector=set, expect: {items: [{metadata: {name: a}}]}}
- {send: GET ~/configmaps, expect: {items: [{metadata: {name: b}}]}}

- {send: DELETE /api/v1/namespaces/kube-system, code: 403}
- {send: POST /api/v1/namespaces, body: {metadata: {name: ending}}}
- rule: A namespace takes nothing new while it ends, and goes once it is finalized
  send: DELETE /api/v1/namespaces/ending
  expect: {status: {phase: Terminating}}
- send: POST /api/v1/namespaces/ending/configmaps
  body: {metadata: {name: late}}
  code: 403
  expect: {details: {causes: [{reason: NamespaceTerminating}]}}
- {send: PUT /api/v1/namespaces/ending/finalize, body: {metadata: {name: ending}, status: {phase: Terminating}}}
- {send: GET /api/v1/namespaces/ending, code: 404}

- rule: A body that is not options deletes nothing
  send: DELETE ~/configmaps/b
  body: {kind: ConfigMap}
  code: 400
- {send: DELETE ~/configmaps?labelSelector=none&dryRun=Some, code: 422}
- {send: DELETE ~/configmaps/b%25, code: 400}
