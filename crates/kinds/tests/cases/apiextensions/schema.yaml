# Each case gives the schema of the one version. Causes have the paths of upstream's internal form.
base:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: ropes.example.com}
  spec:
    group: example.com
    scope: Cluster
    names: {plural: ropes, kind: Rope}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
cases:
- name: each field has a type, and each list its items
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {}
      b: {type: array}
      c: {type: text}
      d: {x-kubernetes-preserve-unknown-fields: true}
  causes:
  - spec.validation.openAPIV3Schema.properties[a].type Required
  - spec.validation.openAPIV3Schema.properties[b].items Required
  - spec.validation.openAPIV3Schema.properties[c].type NotSupported
- name: an integer or a string may be spelled with anyOf
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
- name: combinations only limit fields that are declared outside them
  set:
    spec.versions[0].schema.openAPIV3Schema:
      type: object
      oneOf: [{type: object, properties: {a: {minimum: 1}}}]
  causes:
  - spec.validation.openAPIV3Schema.oneOf[0].type Forbidden
  - spec.validation.openAPIV3Schema.properties[a] Required
- name: the root says nothing of metadata but its names
  set:
    spec.versions[0].schema.openAPIV3Schema:
      type: object
      properties: {metadata: {type: object, properties: {labels: {type: object}}}}
  causes:
  - spec.validation.openAPIV3Schema.properties[metadata] Forbidden
- name: with a status, the root has no combinations
  set:
    spec.versions[0].schema.openAPIV3Schema:
      type: object
      not: {required: [a]}
    spec.versions[0].subresources: {status: {}}
  causes:
  - spec.validation.openAPIV3Schema Invalid
- name: some keywords are not supported
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {$ref: b}
      b: {type: array, items: {type: string}, uniqueItems: true}
      c: {type: object, properties: {a: {type: string}}, additionalProperties: false}
  causes:
  - spec.validation.openAPIV3Schema.properties[a].$ref Forbidden
  - spec.validation.openAPIV3Schema.properties[b].uniqueItems Forbidden
  - spec.validation.openAPIV3Schema.properties[c].additionalProperties Forbidden
- name: a pattern is a regular expression
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {type: string, pattern: "("}
  causes:
  - spec.validation.openAPIV3Schema.properties[a].pattern Invalid
- name: an embedded resource is an object with fields
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {type: string, x-kubernetes-embedded-resource: true}
  causes:
  - spec.validation.openAPIV3Schema.properties[a].type Invalid
  - spec.validation.openAPIV3Schema.properties[a].properties Required
- name: the keys of a list are scalars that every item has
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a:
        type: array
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [k, missing]
        items: {type: object, properties: {k: {type: object}}}
      b: {type: array, x-kubernetes-list-type: set, items: {type: object}}
  causes:
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-list-map-keys Invalid
  - spec.validation.openAPIV3Schema.properties[a].items.properties[k].type Invalid
  - spec.validation.openAPIV3Schema.properties[a].items.properties[k].default Required
  - spec.validation.openAPIV3Schema.properties[b].items.x-kubernetes-map-type Invalid
- name: the fields of a map of an unknown type have no old value
  set:
    spec.versions[0].schema.openAPIV3Schema.x-kubernetes-map-type: loose
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}
  causes:
  - spec.validation.openAPIV3Schema.x-kubernetes-map-type NotSupported
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[0].rule Invalid
- name: a default is a value that the schema accepts
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {type: integer, default: x}
      b: {type: string, enum: [x], default: z}
      c: {type: object, default: {unknown: 1}}
      d: {type: object, required: [k], properties: {k: {type: string}}, default: {}}
  causes:
  - spec.validation.openAPIV3Schema.properties[a].default TypeInvalid
  - spec.validation.openAPIV3Schema.properties[b].default NotSupported
  - spec.validation.openAPIV3Schema.properties[c].default Invalid
  - spec.validation.openAPIV3Schema.properties[d].default.k Required
- name: a default in embedded metadata is valid metadata
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a:
        type: object
        x-kubernetes-embedded-resource: true
        properties: {metadata: {type: object, properties: {name: {type: string, default: a/b}}}}
  causes:
  - spec.validation.openAPIV3Schema.properties[a].properties[metadata].properties[name].default Invalid
- name: an unknown format is accepted with a warning
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {type: string, format: colour}
  warnings: [colour]
- name: a rule has a text, and a message if it has several lines
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {type: string, x-kubernetes-validations: [{rule: " "}, {rule: "true ||\n true", reason: Because}]}
  causes:
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[0].rule Required
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[1].message Required
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[1].reason NotSupported
- name: a rule compiles to a boolean, its message to text, and its path leads to a field
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a:
        type: object
        properties: {b: {type: integer}}
        x-kubernetes-validations:
        - {rule: self.c > 0}
        - {rule: self.b}
        - {rule: self.b > 0, messageExpression: self.b}
        - {rule: self.b > 0, fieldPath: .c}
        - {rule: self.b > 0, fieldPath: "['b']", optionalOldSelf: true}
  causes:
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[0].rule Invalid
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[1].rule Invalid
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[2].messageExpression Invalid
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[3].fieldPath Invalid
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[4].optionalOldSelf Invalid
- name: the items of a list without keys have no old value
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {type: array, maxItems: 1, items: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}}
  causes: ["spec.validation.openAPIV3Schema.properties[a].items.x-kubernetes-validations[0].rule Invalid"]
- name: a rule that an unbounded value could make too dear is refused
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {type: array, items: {type: integer}, x-kubernetes-validations: &square [{rule: "self.all(a, self.all(b, a == b))"}]}
      b: {type: array, maxItems: 100, items: {type: integer}, x-kubernetes-validations: *square}
  causes:
  - spec.validation.openAPIV3Schema Forbidden
  - spec.validation.openAPIV3Schema.properties[a].x-kubernetes-validations[0].rule Forbidden
- name: a default obeys the rules
  set:
    spec.versions[0].schema.openAPIV3Schema.properties:
      a: {type: integer, default: 0, x-kubernetes-validations: [{rule: self > 0}]}
  causes: ["spec.validation.openAPIV3Schema.properties[a].default Invalid"]
