- rule: The server fills in identity and ownership
  send: POST ~/configmaps
  body: {metadata: {name: a, uid: mine, deletionTimestamp: "2025-03-01T10:00:00Z"}, data: {k: "1"}}
  code: 201
  expect:
    kind: ConfigMap
    metadata:
      namespace: default
      uid: "*-*"
      deletionTimestamp: null
      managedFields: [{manager: test, operation: Update, fieldsV1: {"f:data": {"f:k": {}}}}]
  remember: {first: /metadata/resourceVersion}
- {send: POST ~/configmaps, body: {metadata: {name: a}}, code: 409, expect: {reason: AlreadyExists}}
- {send: POST ~/configmaps?dryRun=All, body: {metadata: {name: a}}, code: 409}
- rule: A dry run stores nothing
  send: POST ~/configmaps?dryRun=All
  body: {metadata: {name: dry}}
  expect: {metadata: {resourceVersion: null}}
- {send: GET ~/configmaps/dry, code: 404, expect: {message: configmaps "dry" not found}}
- {send: POST ~/configmaps?dryRun=Some, body: {metadata: {name: dry}}, code: 422}
- {send: POST ~/configmaps, body: {metadata: {generateName: made-}}, expect: {metadata: {name: "*made-*"}}}
- {send: POST ~/configmaps, body: {metadata: {name: b, namespace: other}}, code: 400}
- {send: POST ~/configmaps, body: {kind: Secret, metadata: {name: b}}, code: 400}
- {send: POST ~/configmaps, body: {metadata: {name: b, resourceVersion: "7"}}, code: 400}
- {send: POST /api/v1/namespaces/missing/configmaps, body: {metadata: {name: b}}, code: 404}
- {send: POST /api/v1/configmaps, body: {metadata: {name: b}}, code: 405}
- send: POST ~/configmaps
  body: {metadata: {name: Not Valid}}
  code: 422
  expect: {details: {causes: [{field: metadata.name, reason: FieldValueInvalid}]}}
- rule: An unknown field is a warning, unless the client is strict
  send: POST ~/configmaps
  body: {metadata: {name: b}, colour: red}
  expect-headers: {warning: '299 - "unknown field \"colour\""'}
- {send: POST ~/configmaps?fieldValidation=Strict, body: {metadata: {name: c}, colour: red}, code: 400}
- rule: An update that changes nothing makes no revision
  send: PUT ~/configmaps/a
  body: {metadata: {name: a}, data: {k: "1"}}
  expect: {metadata: {resourceVersion: $first}}
- {send: PUT ~/configmaps/a, body: {metadata: {name: a, resourceVersion: $first}, data: {k: "2"}}}
- rule: An update of an older version is a conflict
  send: PUT ~/configmaps/a
  body: {metadata: {name: a, resourceVersion: $first}, data: {k: "3"}}
  code: 409
  expect: {reason: Conflict, message: "*the object has been modified*"}
- {send: PUT ~/configmaps/a, body: {metadata: {name: a, uid: other}}, code: 409}
- {send: PUT ~/configmaps/a, body: {metadata: {name: b}}, code: 400}
- {send: PUT ~/configmaps/none, body: {metadata: {name: none}}, code: 404}
- rule: YAML reads as people save it
  send: POST ~/configmaps
  headers: {content-type: application/yaml}
  body: "\uFEFFmetadata: {name: typed}\r\nimmutable: yes\r\n"
  expect: {immutable: true}
- {send: POST ~/configmaps, headers: {content-type: text/xml}, body: <a/>, code: 415}
- {send: POST ~/configmaps, body: '{"metadata": ', code: 400}
- {send: GET ~/configmaps/a, headers: {accept: text/xml}, code: 406}
- {send: GET ~/configmaps/a, headers: {accept: application/yaml}, expect: "*kind: ConfigMap*"}

- rule: A client does not come to own the deletion time that a create discards
  send: POST ~/configmaps
  body: {metadata: {name: doomed, deletionTimestamp: "2025-01-01T00:00:00Z"}}
  expect: {metadata: {deletionTimestamp: null, managedFields: null}}
