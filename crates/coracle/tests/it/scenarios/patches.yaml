- rule: An apply creates what is missing
  send: PATCH /apis/apps/v1/namespaces/default/deployments/web?fieldManager=first
  headers: &apply {content-type: application/apply-patch+yaml}
  body: &web
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      replicas: 2
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: "a:1"}, {name: b, image: "b:1"}]}}
  code: 201
  expect: {metadata: {generation: 1, managedFields: [{manager: first, operation: Apply}]}, spec: {revisionHistoryLimit: 10}}
  remember: {applied: /metadata/resourceVersion}
- send: PATCH /apis/apps/v1/namespaces/default/deployments/web?fieldManager=first
  headers: *apply
  body: *web
  expect: {metadata: {resourceVersion: $applied}}
- {send: PATCH /apis/apps/v1/namespaces/default/deployments/web, headers: *apply, body: *web, code: 422}
- rule: The scale subresource takes over the replicas
  send: PATCH /apis/apps/v1/namespaces/default/deployments/web/scale
  body: {spec: {replicas: 5}}
  expect: {kind: Scale, spec: {replicas: 5}, status: {selector: app=web}}
- send: PATCH /apis/apps/v1/namespaces/default/deployments/web?fieldManager=first
  headers: *apply
  body: *web
  code: 409
  expect: {details: {causes: [{field: .spec.replicas}]}}
- send: PATCH /apis/apps/v1/namespaces/default/deployments/web?fieldManager=first&force=true
  headers: *apply
  body: *web
  expect: {metadata: {generation: 3}, spec: {replicas: 2}}
- rule: A strategic patch merges a list by its key
  send: PATCH /apis/apps/v1/namespaces/default/deployments/web
  headers: {content-type: application/strategic-merge-patch+json}
  body: {spec: {template: {spec: {containers: [{name: b, image: "b:2"}]}}}}
  expect: {spec: {template: {spec: {containers: [{image: "a:1"}, {image: "b:2"}]}}}}
- rule: A merge patch replaces a list, and null brings back the default
  send: PATCH /apis/apps/v1/namespaces/default/deployments/web
  body: {spec: {replicas: null, template: {spec: {containers: [{name: c, image: "c:1"}]}}}}
  expect: {spec: {replicas: 1, template: {spec: {containers: [{name: c}]}}}}
- send: PATCH /apis/apps/v1/namespaces/default/deployments/web
  headers: &json {content-type: application/json-patch+json}
  body: [{op: test, path: /spec/replicas, value: 1}, {op: add, path: /metadata/labels, value: {a: b}}]
  expect: {metadata: {labels: {a: b}}}
- send: PATCH /apis/apps/v1/namespaces/default/deployments/web
  headers: *json
  body: [{op: test, path: /spec/replicas, value: 9}]
  code: 422
- rule: Status and spec are written apart
  send: PATCH /apis/apps/v1/namespaces/default/deployments/web/status
  body: {spec: {replicas: 7}, status: {replicas: 3}}
  expect: {spec: {replicas: 1}, status: {replicas: 3}}
- {send: PATCH /apis/apps/v1/namespaces/default/deployments/web, body: {status: {replicas: 4}}, expect: {status: {replicas: 3}}}
- {send: PATCH /apis/apps/v1/namespaces/default/deployments/web, body: {spec: {replicas: many}}, code: 422}
- {send: PATCH /apis/apps/v1/namespaces/default/deployments/web, body: {metadata: {resourceVersion: $applied}}, code: 409}
- {send: PATCH /apis/apps/v1/namespaces/default/deployments/web, body: {metadata: {name: other}}, code: 400}
- rule: Ownership can be cleared
  send: PATCH /apis/apps/v1/namespaces/default/deployments/web
  body: {metadata: {managedFields: [{}]}}
  expect: {metadata: {managedFields: null}}
- {send: PATCH /apis/apps/v1/namespaces/default/deployments/none, body: {}, code: 404}

- rule: A number that is too large is refused by the rule of its field
  send: PATCH /apis/apps/v1/namespaces/default/deployments/web
  headers: {content-type: application/strategic-merge-patch+json}
  body: {spec: {replicas: 2147483648}}
  code: 422
  expect: {message: "*2147483648*", details: {causes: [{field: spec.replicas}]}}
- rule: It is refused in a field without a rule too, and nothing is stored
  send: PATCH ~/events/many?fieldManager=first
  headers: *apply
  body: {apiVersion: v1, kind: Event, metadata: {name: many}, count: 4294967297}
  code: 400
- {send: GET ~/events/many, code: 404}
