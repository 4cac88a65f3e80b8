- send: POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions
  body:
    metadata: {name: ropes.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {plural: ropes, kind: Rope, shortNames: [rp]}
      versions:
      - name: v1
        served: true
        storage: true
        subresources:
          status: {}
          scale: {specReplicasPath: .spec.strands, statusReplicasPath: .status.strands, labelSelectorPath: .status.by}
        selectableFields: [{jsonPath: .spec.fibre}]
        additionalPrinterColumns: [{name: Far, type: integer, jsonPath: '.spec.knots[?(@.name=="far")].at'}]
        schema: &schema
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                properties:
                  fibre: {type: string, default: hemp, description: What it is made of.}
                  strands: {type: integer, maximum: 9}
                  owner: {type: string, nullable: true}
                  knots:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [name]
                    items: {type: object, required: [name], properties: {name: {type: string}, at: {type: integer}}}
              status: {type: object, default: {strands: 0}, properties: {strands: {type: integer}, by: {type: string}}}
      - {name: v1beta1, served: true, storage: false, deprecated: true, schema: *schema}
      - {name: v2alpha1, served: false, storage: false, schema: *schema}
- rule: A definition is established
  send: GET /apis/apiextensions.k8s.io/v1/customresourcedefinitions/ropes.example.com
  eventually: true
  expect: {status: {conditions: [{type: NamesAccepted, status: "True"}, {type: Established, status: "True"}]}}

- rule: An established resource is usable at once. Its objects are pruned and defaulted, and keep 64-bit integers
  send: POST /apis/example.com/v1/namespaces/default/ropes
  body:
    apiVersion: example.com/v1
    kind: Rope
    metadata: {name: a}
    spec: {colour: red, strands: 2, knots: [{name: far, at: 9007199254740993}]}
    status: {strands: 5}
  expect:
    metadata: {generation: 1, managedFields: [{fieldsV1: {"f:spec": {"f:fibre": {}}, "f:status": null}}]}
    spec: {colour: null, fibre: hemp, knots: [{at: 9007199254740993}]}
    status: {strands: 0}
  expect-headers: {warning: '*spec.colour*'}
  remember: {created: /metadata/resourceVersion}
- send: POST /apis/example.com/v1/namespaces/default/ropes?fieldValidation=Strict
  body: {apiVersion: example.com/v1, kind: Rope, metadata: {name: b}, colour: red}
  code: 400
- {send: POST /apis/example.com/v1/namespaces/default/ropes, body: {metadata: {name: b}}, code: 400}
- send: PATCH /apis/example.com/v1/namespaces/default/ropes/a
  body: {spec: {strands: 10}}
  code: 422
  expect: {details: {kind: Rope, group: example.com, causes: [{field: spec.strands}]}}
- rule: An update that changes nothing makes no revision, and the status is not the main resource's to change
  send: PATCH /apis/example.com/v1/namespaces/default/ropes/a
  body: {spec: {fibre: null}, status: {strands: 7}}
  expect: {metadata: {resourceVersion: $created}}

- rule: Only formats that need no table are offered
  send: PATCH /apis/example.com/v1/namespaces/default/ropes/a
  headers: {content-type: application/strategic-merge-patch+json}
  body: {}
  code: 415
- {send: GET /apis/example.com/v1/ropes, headers: {accept: application/vnd.kubernetes.protobuf}, code: 406}
- send: GET /apis/example.com/v1/ropes
  headers: {accept: "application/vnd.kubernetes.protobuf, application/json"}
  expect: {kind: RopeList, apiVersion: example.com/v1, items: [{kind: Rope, apiVersion: example.com/v1}]}
- send: GET /apis/example.com/v1/ropes
  headers: {accept: "application/json;as=Table;v=v1;g=meta.k8s.io"}
  expect: {columnDefinitions: [{name: Name}, {name: Far}], rows: [{cells: [a, 9007199254740993]}]}

- rule: Status and scale change their own fields
  send: PATCH /apis/example.com/v1/namespaces/default/ropes/a/status
  body: {metadata: {labels: {a: b}}, spec: {strands: 1}, status: {strands: 2, by: k=v}}
  expect: {metadata: {generation: 1, labels: null}, spec: {strands: 2}, status: {strands: 2}}
- send: PUT /apis/example.com/v1/namespaces/default/ropes/a/scale
  body: {metadata: {name: a}, spec: {replicas: 3}}
  expect: {kind: Scale, spec: {replicas: 3}, status: {replicas: 2, selector: k=v}}
- {send: PATCH /apis/example.com/v1/namespaces/default/ropes/a/scale, body: {spec: {replicas: 10}}, code: 422}
- rule: Apply meets the owner of the scale
  send: PATCH /apis/example.com/v1/namespaces/default/ropes/a?fieldManager=m
  headers: &apply {content-type: application/apply-patch+yaml}
  body: {apiVersion: example.com/v1, kind: Rope, metadata: {name: a}, spec: {strands: 4}}
  code: 409
- rule: And merges a keyed list
  send: PATCH /apis/example.com/v1/namespaces/default/ropes/a?fieldManager=m
  headers: *apply
  body: {apiVersion: example.com/v1, kind: Rope, metadata: {name: a}, spec: {knots: [{name: near}]}}
  expect: {metadata: {generation: 3}, spec: {strands: 3, knots: [{name: far}, {name: near}]}}

- rule: Another version shows the same objects, with its warning
  send: POST /apis/example.com/v1beta1/namespaces/default/ropes
  body: {apiVersion: example.com/v1beta1, kind: Rope, metadata: {name: b}, spec: {fibre: jute}}
  expect: {apiVersion: example.com/v1beta1}
  expect-headers: {warning: "*example.com/v1beta1 Rope is deprecated; use example.com/v1 Rope*"}
- {send: GET /apis/example.com/v2alpha1/ropes, code: 404}
- {send: GET /apis/example.com/v1beta1/namespaces/default/ropes/a/status, code: 404}

- rule: Selectable fields select, in lists and in watches
  send: GET /apis/example.com/v1/ropes?fieldSelector=spec.fibre=jute&limit=1
  expect: {items: [{apiVersion: example.com/v1, metadata: {name: b}}]}
  remember: {listed: /metadata/resourceVersion}
- {send: GET /apis/example.com/v1/ropes?fieldSelector=spec.strands=1, code: 400}
- {send: PATCH /apis/example.com/v1/namespaces/default/ropes/b, body: {spec: {fibre: flax}}}
- {send: PATCH /apis/example.com/v1/namespaces/default/ropes/a, body: {spec: {fibre: jute}}}
- send: GET /apis/example.com/v1/ropes?watch=1&fieldSelector=spec.fibre=jute&resourceVersion=$listed&timeoutSeconds=1
  expect:
  - {type: DELETED, object: {metadata: {name: b}, spec: {fibre: jute}}}
  - {type: ADDED, object: {metadata: {name: a}}}

- rule: Discovery and OpenAPI describe what is served
  send: GET /apis/example.com
  expect: {versions: [{version: v1}, {version: v1beta1}], preferredVersion: {version: v1}}
- send: GET /apis/example.com/v1
  expect: {resources: [{name: ropes, shortNames: [rp]}, {name: ropes/status}, {name: ropes/scale, kind: Scale}]}
- send: GET /openapi/v3/apis/example.com/v1
  expect:
    components:
      schemas:
        com.example.v1.Rope:
          x-kubernetes-selectable-fields: [{fieldPath: spec.fibre}]
          properties:
            kind: {type: string}
            metadata: {description: "*Standard object's metadata*"}
            spec: {properties: {owner: {type: string, nullable: true}}}
        com.example.v1.RopeList: {properties: {items: {items: {$ref: "*com.example.v1.Rope*"}}}}
- send: GET /openapi/v2
  expect:
    definitions:
      com.example.v1.Rope:
        properties: {spec: {properties: {fibre: {description: What it is made of., default: null}, owner: {type: null}}}}
- {send: GET /openapi/v2, headers: {accept: application/com.github.proto-openapi.spec.v2@v1.0+protobuf}}
- {send: GET /apis/apiregistration.k8s.io/v1/apiservices/v1.example.com, eventually: true}

- rule: A changed schema prunes and defaults what is read, and spares the values that already break it
  send: PATCH /apis/apiextensions.k8s.io/v1/customresourcedefinitions/ropes.example.com
  headers: {content-type: application/json-patch+json}
  body:
  - {op: remove, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/knots}
  - {op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/strands/maximum, value: 2}
  - {op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/owner/default, value: ann}
- {send: GET /apis/example.com/v1/namespaces/default/ropes/a, expect: {spec: {knots: null, owner: ann, strands: 3}}}
- {send: PATCH /apis/example.com/v1/namespaces/default/ropes/a, body: {spec: {owner: bo}}}
- {send: PATCH /apis/example.com/v1/namespaces/default/ropes/a, body: {spec: {strands: 4}}, code: 422}
- send: GET /openapi/v3/apis/example.com/v1
  expect: {components: {schemas: {com.example.v1.Rope: {properties: {spec: {properties: {knots: null}}}}}}}

- rule: A definition whose names are taken waits for them
  send: POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions
  body:
    metadata: {name: cords.example.com}
    spec:
      group: example.com
      scope: Cluster
      names: {plural: cords, kind: Cord, shortNames: [rp]}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
- send: GET /apis/apiextensions.k8s.io/v1/customresourcedefinitions/cords.example.com
  eventually: true
  expect: {status: {conditions: [{reason: ShortNamesConflict}, {type: Established, status: "False"}]}}
- {send: GET /apis/example.com/v1/cords, code: 404}

- rule: A deleted definition takes no new objects, and stays until its old ones are gone
  send: PATCH /apis/example.com/v1/namespaces/default/ropes/b
  body: {metadata: {finalizers: [example.com/hold]}}
- send: DELETE /apis/apiextensions.k8s.io/v1/customresourcedefinitions/ropes.example.com
  expect: {metadata: {finalizers: [customresourcecleanup.apiextensions.k8s.io]}}
- send: POST /apis/example.com/v1/namespaces/default/ropes
  body: {apiVersion: example.com/v1, kind: Rope, metadata: {name: c}}
  code: 403
- send: GET /apis/example.com/v1/ropes
  eventually: true
  expect: {items: [{metadata: {name: b, deletionTimestamp: "*Z*"}}]}
- {send: PATCH /apis/example.com/v1/namespaces/default/ropes/b, body: {metadata: {finalizers: null}}}
- {send: GET /apis/example.com/v1/ropes, eventually: true, code: 404}
- {send: GET /apis/example.com/v1/cords, eventually: true, expect: {items: []}}
- {send: GET /apis/apiregistration.k8s.io/v1/apiservices/v1beta1.example.com, eventually: true, code: 404}
