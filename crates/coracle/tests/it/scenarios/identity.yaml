- {send: POST ~/serviceaccounts, body: {metadata: {name: web}}, remember: {account: /metadata/uid}}
- send: POST ~/pods
  body: {metadata: {name: web}, spec: {serviceAccountName: web, nodeName: node-1, containers: [{name: a, image: a}]}}
- {send: POST ~/serviceaccounts/none/token, body: {}, code: 404}
- {send: POST ~/serviceaccounts/web/token, body: {spec: {expirationSeconds: 599}}, code: 422}
- {send: POST ~/serviceaccounts/web/token, body: {metadata: {uid: other}}, code: 409}
- {send: POST ~/serviceaccounts/web/token, body: {spec: {boundObjectRef: {kind: Service, name: web}}}, code: 400}
- {send: POST ~/serviceaccounts/web/token, body: {spec: {boundObjectRef: {kind: Secret, name: web}}}, code: 404}
- {send: POST ~/serviceaccounts/web/token, body: {spec: {boundObjectRef: {kind: Pod, name: web, uid: a}}}, code: 409}
- {send: POST ~/serviceaccounts, body: {metadata: {name: other}}}
- {send: POST ~/serviceaccounts/other/token, body: {spec: {boundObjectRef: {kind: Pod, name: web}}}, code: 400}
- send: POST ~/serviceaccounts/web/token
  body: {spec: {boundObjectRef: {kind: Pod, name: web}}}
  code: 201
  expect: {spec: {audiences: ["https://kubernetes.default.svc.cluster.local"], expirationSeconds: 3600}}
  remember: {bound: /status/token}
- {send: POST ~/serviceaccounts/web/token, body: {spec: {audiences: [vault]}}, remember: {vault: /status/token}}

- rule: A token names its account, its pod and the pod's node
  send: POST /apis/authentication.k8s.io/v1/tokenreviews
  body: {spec: {token: $bound}}
  expect:
    status:
      authenticated: true
      user:
        username: system:serviceaccount:default:web
        uid: $account
        groups: [system:serviceaccounts, system:serviceaccounts:default, system:authenticated]
        extra: {authentication.kubernetes.io/pod-name: [web], authentication.kubernetes.io/node-name: [node-1]}
- rule: A token is good only for its audiences
  send: POST /apis/authentication.k8s.io/v1/tokenreviews
  body: {spec: {token: $vault}, status: {authenticated: true}}
  expect: {status: {authenticated: null, error: "*audiences*"}}
- send: POST /apis/authentication.k8s.io/v1/tokenreviews
  body: {spec: {token: $vault, audiences: [other, vault]}}
  expect: {status: {authenticated: true, audiences: [vault]}}
- {send: DELETE ~/pods/web?gracePeriodSeconds=0}
- rule: A token dies with its pod
  send: POST /apis/authentication.k8s.io/v1/tokenreviews
  body: {spec: {token: $bound}}
  expect: {status: {authenticated: null}}
- {send: DELETE ~/serviceaccounts/web}
- {send: POST ~/serviceaccounts, body: {metadata: {name: web}}}
- rule: Another account of the same name does not revive a token
  send: POST /apis/authentication.k8s.io/v1/tokenreviews
  body: {spec: {token: $vault, audiences: [vault]}}
  expect: {status: {authenticated: null}}
- {send: POST /apis/authentication.k8s.io/v1/tokenreviews, body: {}, code: 400}

- send: POST /apis/authentication.k8s.io/v1/selfsubjectreviews
  body: {}
  expect: {status: {userInfo: {username: admin, groups: [system:masters, system:authenticated]}}}
- send: POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews
  body: {spec: {resourceAttributes: {verb: delete, resource: nodes}}}
  expect: {status: {allowed: true}}
- {send: POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews, body: {}, code: 422}
- rule: A selector that cannot be used is ignored, and the answer says so
  send: POST /apis/authorization.k8s.io/v1/subjectaccessreviews
  body:
    spec:
      user: system:node:a
      groups: [system:nodes]
      resourceAttributes:
        {verb: list, resource: pods, fieldSelector: {requirements: [{key: spec.nodeName, operator: Near, values: [a]}]}}
  expect: {status: {allowed: false, evaluationError: "*fieldSelector ignored*"}}
