- {send: POST ~/configmaps, body: {metadata: {name: a, labels: {set: "1"}}, data: {k: v}}}
- {send: POST ~/configmaps, body: {metadata: {name: b}}}
- {send: POST ~/configmaps, body: {metadata: {name: c, labels: {set: "2"}}}}
- send: GET ~/configmaps?limit=2
  expect: {kind: ConfigMapList, metadata: {remainingItemCount: 1}, items: [{metadata: {name: a}}, {kind: null}]}
  remember: {next: /metadata/continue, version: /metadata/resourceVersion}
- {send: DELETE ~/configmaps/c}
- {send: POST ~/configmaps, body: {metadata: {name: d}}}
- rule: Every page comes from the first one's snapshot
  send: GET ~/configmaps?limit=2&continue=$next
  expect: {metadata: {resourceVersion: $version, continue: null}, items: [{metadata: {name: c}}]}
- send: GET ~/configmaps?labelSelector=set%3E1&resourceVersionMatch=Exact&resourceVersion=$version
  expect: {items: [{metadata: {name: c}}]}
- {send: GET ~/configmaps?labelSelector=set%3E1&resourceVersion=$version, expect: {items: []}}
- {send: "GET ~/configmaps?fieldSelector=metadata.name!=a,metadata.name!=d", expect: {items: [{metadata: {name: b}}]}}
- {send: GET /api/v1/configmaps?fieldSelector=metadata.name=a, expect: {items: [{metadata: {namespace: default}}]}}
- {send: GET /api/v1/namespaces/other/configmaps?continue=$next, expect: {items: []}}
- {send: GET ~/configmaps?fieldSelector=data.k=v, code: 400}
- {send: GET ~/configmaps?labelSelector=a+b, code: 400}
- {send: GET ~/configmaps?continue=nonsense, code: 400}
- {send: GET ~/configmaps?resourceVersionMatch=Exact, code: 422}
- send: GET ~/configmaps?limit=1
  headers: {accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}
  expect:
    columnDefinitions: [{name: Name}, {name: Data}, {name: Age}]
    rows: [{cells: [a, 1, "*s"], object: {kind: PartialObjectMetadata, metadata: {name: a}}}]
- send: GET ~/configmaps?limit=1
  headers: {accept: "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"}
  expect: {kind: PartialObjectMetadataList, items: [{kind: PartialObjectMetadata, metadata: {name: a}, data: null}]}
