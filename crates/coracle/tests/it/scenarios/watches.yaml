- {send: POST ~/configmaps, body: {metadata: {name: a}}, remember: {start: /metadata/resourceVersion}}
- {send: PATCH ~/configmaps/a, body: {metadata: {labels: {set: in}}}}
- {send: PATCH ~/configmaps/a, body: {data: {k: v}}}
- {send: PATCH ~/configmaps/a, body: {metadata: {labels: {set: out}}}}
- {send: POST ~/secrets, body: {metadata: {name: other}}, remember: {end: /metadata/resourceVersion}}
- rule: A watch resumes, follows its selector, and ends with a bookmark
  send: GET ~/configmaps?watch=1&labelSelector=set=in&resourceVersion=$start&timeoutSeconds=1&allowWatchBookmarks=true
  expect:
  - {type: ADDED}
  - {type: MODIFIED, object: {data: {k: v}}}
  - {type: DELETED, object: {metadata: {labels: {set: in}}}}
  - {type: BOOKMARK, object: {kind: ConfigMap, metadata: {resourceVersion: $end}}}
- rule: Without a version it begins with what exists
  send: GET /api/v1/watch/namespaces/default/configmaps/a?timeoutSeconds=1
  headers: {accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}
  expect: [{type: ADDED, object: {kind: Table}}]
- {send: GET ~/configmaps?watch=1&sendInitialEvents=true, code: 422}
- rule: A watch may start at a revision that is still to come
  send: GET ~/configmaps?watch=1&timeoutSeconds=1&resourceVersion=999999
  expect: []
- {send: GET ~/configmaps?watch=1&continue=a, code: 422}
