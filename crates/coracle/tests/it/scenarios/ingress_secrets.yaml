- {send: POST ~/secrets, body: {metadata: {name: site}}}
- {send: POST ~/secrets, body: {metadata: {name: other}}}
- rule: A node's networking may read no Secret by itself
  send: GET ~/secrets/site
  headers: &user {impersonate-user: "system:coracle:network"}
  code: 403
- send: POST /apis/networking.k8s.io/v1/namespaces/default/ingresses
  body:
    metadata: {name: first}
    spec: &spec {tls: [{secretName: site}, {hosts: [a.test]}], defaultBackend: {service: {name: web, port: {number: 80}}}}
- {send: POST /apis/networking.k8s.io/v1/namespaces/default/ingresses, body: {metadata: {name: second}, spec: *spec}}

- {rule: It may read one that an Ingress names, send: GET ~/secrets/site, headers: *user}
- send: GET ~/secrets?fieldSelector=metadata.name=site
  headers: &member {impersonate-user: "system:coracle:network:n1", impersonate-group: "system:coracle:network"}
  expect: {items: [{metadata: {name: site}}]}
- {rule: And nothing more, send: GET ~/secrets/other, headers: *member, code: 403}
- {send: GET ~/secrets, headers: *member, code: 403}
- {send: GET /api/v1/secrets?fieldSelector=metadata.name=site, headers: *member, code: 403}
- {send: GET /api/v1/namespaces/kube-system/secrets/site, headers: *member, code: 403}
- {send: DELETE ~/secrets/site, headers: *member, code: 403}
- {send: GET ~/secrets/site, headers: {impersonate-user: someone}, code: 403}

- {rule: The right ends with the last Ingress, send: DELETE /apis/networking.k8s.io/v1/namespaces/default/ingresses/first}
- {send: GET ~/secrets/site, headers: *user}
- {send: DELETE /apis/networking.k8s.io/v1/namespaces/default/ingresses/second}
- {send: GET ~/secrets/site, headers: *user, code: 403}
