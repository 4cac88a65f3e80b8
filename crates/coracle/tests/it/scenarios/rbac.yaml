- {send: POST ~/configmaps, body: {metadata: {name: one}}}
- rule: A refusal says who lacks what
  send: GET ~/configmaps/one
  headers: &ann {impersonate-user: ann}
  code: 403
  expect:
    message: >-
      configmaps "one" is forbidden: User "ann" cannot get resource "configmaps" in API group "" in the namespace
      "default"
    details: {kind: configmaps, name: one}
- send: POST /apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings
  body: {metadata: {name: ann}, roleRef: {kind: Role, name: maps}, subjects: [{kind: User, name: ann}]}
- {send: GET ~/configmaps/one, headers: *ann, code: 403, expect: {message: '*"maps" not found*'}}
- send: POST /apis/rbac.authorization.k8s.io/v1/namespaces/default/roles
  body:
    metadata: {name: maps}
    rules:
    - {verbs: [get, list, patch], apiGroups: [""], resources: [configmaps], resourceNames: [one, two]}
    - {verbs: [get], apiGroups: [""], resources: [namespaces]}
    - {verbs: [create, patch], apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings]}
- {rule: A grant is in force at once, send: GET ~/configmaps/one, headers: *ann}
- {rule: A namespace is within itself, send: GET /api/v1/namespaces/default, headers: *ann}
- {send: GET /api/v1/namespaces/kube-system, headers: *ann, code: 403}
- {send: GET /api/v1/namespaces/kube-system/configmaps/one, headers: *ann, code: 403}
- {send: GET ~/configmaps, headers: *ann, code: 403}
- {rule: A list of one name needs only that name, send: GET ~/configmaps?fieldSelector=metadata.name=one, headers: *ann}
- {send: GET ~/configmaps?fieldSelector=metadata.name=one&watch=1, headers: *ann, code: 403}
- rule: An apply that would create needs the right to create
  send: PATCH ~/configmaps/two?fieldManager=a
  headers: {impersonate-user: ann, content-type: application/apply-patch+yaml}
  body: {apiVersion: v1, kind: ConfigMap, metadata: {name: two}}
  code: 403
  expect: {message: "*cannot create*"}
- send: POST /apis/authorization.k8s.io/v1/selfsubjectrulesreviews
  headers: *ann
  body: {spec: {namespace: default}}
  expect: {status: {incomplete: false, resourceRules: [{}, {}, {resourceNames: [one, two]}, {}, {}]}}
- send: POST /apis/authorization.k8s.io/v1/namespaces/default/localsubjectaccessreviews
  body: {spec: {user: ann, resourceAttributes: {namespace: default, verb: get, resource: configmaps, name: one}}}
  expect: {status: {allowed: true, reason: 'RBAC: allowed by RoleBinding "ann/default" of Role "maps" to User "ann"'}}

- rule: One may grant what one holds
  send: POST /apis/rbac.authorization.k8s.io/v1/namespaces/default/roles
  headers: *ann
  body: {metadata: {name: less}, rules: [{verbs: [get], apiGroups: [""], resources: [configmaps], resourceNames: [one]}]}
- rule: And nothing more
  send: PATCH /apis/rbac.authorization.k8s.io/v1/namespaces/default/roles/less
  headers: *ann
  body: &more {rules: [{verbs: [get], apiGroups: [""], resources: [configmaps]}]}
  code: 403
  expect: {message: "*not currently held*"}
- send: POST /apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings
  headers: *ann
  body: &boss {metadata: {name: boss}, roleRef: {kind: ClusterRole, name: cluster-admin}}
  code: 403
- rule: A role that does not exist yet cannot be bound
  send: POST /apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings
  headers: *ann
  body: {metadata: {name: later}, roleRef: {kind: Role, name: later}}
  code: 404
- send: POST /apis/rbac.authorization.k8s.io/v1/clusterroles
  body:
    metadata: {name: deputy}
    rules:
    - {verbs: [escalate], apiGroups: [rbac.authorization.k8s.io], resources: [roles], resourceNames: [less]}
    - {verbs: [bind], apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [cluster-admin]}
    - {verbs: [create], apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles]}
- send: POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings
  body: {metadata: {name: deputy}, roleRef: {kind: ClusterRole, name: deputy}, subjects: [{kind: Group, name: deputies}]}
- rule: The verbs escalate and bind lift the check
  send: PATCH /apis/rbac.authorization.k8s.io/v1/namespaces/default/roles/less
  headers: &deputy {impersonate-user: ann, impersonate-group: deputies}
  body: *more
- {send: POST /apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings, headers: *deputy, body: *boss}
- rule: Aggregation takes every right
  send: POST /apis/rbac.authorization.k8s.io/v1/clusterroles
  headers: *deputy
  body: {metadata: {name: all}, aggregationRule: {clusterRoleSelectors: [{}]}}
  code: 403
- rule: Finalizers grant nothing
  send: PATCH /apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings/boss
  headers: *ann
  body: {metadata: {finalizers: [example.com/hold]}}
- send: PATCH /apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings/boss
  headers: *ann
  body: {subjects: [{kind: User, name: ann}]}
  code: 403

- {send: DELETE /apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings/ann}
- {rule: A right ends at once, send: GET ~/configmaps/one, headers: *ann, code: 403}

- {send: POST ~/serviceaccounts, body: {metadata: {name: default}}}
- {send: POST ~/pods, body: {metadata: {name: web}, spec: {containers: [{name: a, image: a}]}}}
- {send: GET ~/pods/web/log, headers: &watcher {impersonate-user: "system:kube-controller-manager"}, code: 403}
- rule: The right to watch opens no stream
  send: GET /api/v1/watch/namespaces/default/pods/web/log
  headers: *watcher
  code: 404

- rule: An impersonated account has its groups
  send: POST /apis/authentication.k8s.io/v1/selfsubjectreviews
  headers: {impersonate-user: "system:serviceaccount:a:b", impersonate-uid: "7", impersonate-extra-a.io%2fb: c}
  body: {}
  expect:
    status:
      userInfo:
        uid: "7"
        groups: [system:serviceaccounts, system:serviceaccounts:a, system:authenticated]
        extra: {a.io/b: [c], authentication.kubernetes.io/credential-id: null}
- {send: GET /version, headers: {impersonate-group: staff}, code: 400}
