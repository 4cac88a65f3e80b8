- {send: GET /version, expect: {major: "1", minor: "34"}}
- {send: GET /readyz, expect: ok}
- {send: GET /livez?verbose, expect: "*[+]store ok*"}
- {send: GET /readyz/none, code: 404}
- {send: GET /api, expect: {versions: [v1]}}
- {send: GET /apis/apps, expect: {preferredVersion: {version: v1}}}
- {send: GET /apis/apps/v9, code: 404}
- send: GET /apis
  headers: {accept: "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
  expect: {kind: APIGroupDiscoveryList}
  expect-headers: {etag: '*"*'}
- {send: GET /openapi/v3/apis/apps/v1, expect: {components: {schemas: {io.k8s.api.apps.v1.Deployment: {type: object}}}}}
- {send: GET /openapi/v3/apis/none/v1, code: 404}
- {send: GET /readyz?verbose, expect: "*[+]kubernetes-service ok*"}
- {send: GET /apis/apiregistration.k8s.io/v1/apiservices/v1.apps, expect: {status: {conditions: [{reason: Local}]}}}
- rule: A part that was left out is not healthy
  send: GET /api/v1/componentstatuses?fieldSelector=metadata.name!=scheduler
  expect: {items: [{conditions: [{status: "False"}]}, {metadata: {name: etcd-0}, conditions: [{status: "True"}]}]}
- {send: GET /api/v1/componentstatuses/scheduler, expect: {conditions: [{type: Healthy}]}}
- {send: GET /api/v1/componentstatuses/none, code: 404}
- {send: POST /api, body: {}, code: 405}
- {send: POST /none, body: {}, code: 404}
- rule: What cannot be read back has no Table
  send: POST /apis/authentication.k8s.io/v1/selfsubjectreviews
  headers: {accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}
  body: {}
  code: 406
