- {send: POST ~/serviceaccounts, body: {metadata: {name: default}}}
- {send: POST ~/pods, body: {metadata: {name: older}, spec: &silent {containers: [{name: a, image: a}]}}}
- send: POST ~/resourcequotas
  body: {metadata: {name: q}, spec: {hard: &hard {memory: 1Gi, services.nodeports: "1", secrets: "0"}}}
- send: PATCH ~/resourcequotas/q/status
  body: {status: {hard: *hard, used: {memory: "0", services.nodeports: "0", secrets: "0"}}}
- rule: A pod must say what it needs of what is limited
  eventually: true
  send: POST ~/pods?dryRun=All
  body: {metadata: {name: a}, spec: *silent}
  code: 403
  expect: {message: "*failed quota: q: must specify memory for: a*"}
- {rule: A pod from before the quota can still be changed, send: PATCH ~/pods/older, body: {metadata: {labels: {a: b}}}}
- rule: A dry run takes nothing
  send: POST ~/pods?dryRun=All
  body: {metadata: {name: a}, spec: &large {containers: [{name: a, image: a, resources: {requests: {memory: 768Mi}}}]}}
- {send: POST ~/pods, body: {metadata: {name: a}, spec: *large}}
- {rule: The status shows what was admitted, send: GET ~/resourcequotas/q, expect: {status: {used: {memory: 768Mi}}}}
- send: POST ~/pods
  body: {metadata: {name: b}, spec: *large}
  code: 403
  expect: {message: "*exceeded quota: q, requested: memory=768Mi, used: memory=768Mi, limited: memory=1Gi*"}
- rule: A resize is charged for what it adds
  send: PATCH ~/pods/a/resize
  headers: &strategic {content-type: application/strategic-merge-patch+json}
  body: {spec: {containers: [{name: a, resources: {requests: {memory: 1Gi}}}]}}
- send: PATCH ~/pods/a/resize
  headers: *strategic
  body: {spec: {containers: [{name: a, resources: {requests: {memory: 1025Mi}}}]}}
  code: 403
  expect: {message: "*requested: memory=1Mi, used: memory=1Gi*"}
- {send: POST ~/services, body: {metadata: {name: a}, spec: {ports: [{name: a, port: 1}, {name: b, port: 2}]}}}
- {rule: An update is charged too, send: PATCH ~/services/a, body: {spec: {type: NodePort}}, code: 403}
- {rule: A limit of zero lets nothing in, send: POST ~/secrets, body: {metadata: {name: a}}, code: 403}
- {rule: Other namespaces are free, send: POST /api/v1/namespaces/kube-public/secrets, body: {metadata: {name: a}}}
- {send: POST ~/resourcequotas, body: {metadata: {name: timed}, spec: {scopes: [Terminating], hard: {pods: "0"}}}}
- {send: PATCH ~/resourcequotas/timed/status, body: {status: {hard: {pods: "0"}, used: {pods: "0"}}}}
- rule: A pod that moves into a scope is charged there in full
  eventually: true
  send: PATCH ~/pods/a?dryRun=All
  body: {spec: {activeDeadlineSeconds: 5}}
  code: 403
  expect: {message: "*exceeded quota: timed, requested: pods=1*"}
