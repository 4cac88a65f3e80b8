# A server that runs alone does not make the user's role.
- send: POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings
  body:
    metadata: {name: network}
    roleRef: {kind: ClusterRole, name: cluster-admin}
    subjects: [{kind: User, name: "system:coracle:network"}]

- rule: A node's network makes the Service of DNS and no other
  send: POST /api/v1/namespaces/kube-system/services
  headers: &user {impersonate-user: "system:coracle:network"}
  body: {metadata: {name: other}, spec: {ports: [{port: 53}]}}
  code: 403
- send: POST /api/v1/namespaces/kube-system/services
  headers: *user
  body: {metadata: {name: kube-dns}, spec: {ports: [{port: 53}], externalIPs: [192.0.2.1]}}
  code: 403
- send: POST /api/v1/namespaces/kube-system/services
  headers: *user
  body: {metadata: {name: kube-dns}, spec: {ports: [{port: 53}], selector: {app: mine}}}
  code: 403
- send: POST /api/v1/namespaces/kube-system/services
  headers: *user
  body: {metadata: {name: kube-dns}, spec: {ports: [{port: 53}]}}

- {send: POST ~/services, body: {metadata: {name: web}, spec: &spec {type: LoadBalancer, ports: [{port: 80}]}}}
- rule: It writes a load balancer's addresses
  send: PUT ~/services/web/status
  headers: *user
  body: {metadata: {name: web}, spec: *spec, status: &status {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}}
  expect: {status: *status}
- rule: And no metadata beside them
  send: PUT ~/services/web/status
  headers: *user
  body:
    metadata: {name: web, ownerReferences: [{apiVersion: v1, kind: Pod, name: absent, uid: absent}]}
    spec: *spec
  code: 403
