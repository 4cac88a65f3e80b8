# The `self` of every case, and its schema.
schema:
  type: object
  properties:
    name: {type: string, maxLength: 20}
    text: {type: string}
    mode: {type: string, enum: [Fast, Thorough]}
    count: {type: integer}
    ratio: {type: number}
    port: {x-kubernetes-int-or-string: true, maxLength: 15}
    absent: {type: string, maxLength: 5}
    nothing: {type: string, nullable: true, maxLength: 5}
    namespace: {type: string, maxLength: 5}
    max-age: {type: string, format: duration}
    a.b/c__d: {type: boolean}
    born: {type: string, format: date}
    seen: {type: string, format: date-time}
    blob: {type: string, format: byte, maxLength: 16}
    free: {x-kubernetes-preserve-unknown-fields: true}
    numbers: {type: array, maxItems: 10, items: {type: integer}}
    many: {type: array, items: {type: integer}}
    labels: {type: object, maxProperties: 4, additionalProperties: {type: string, maxLength: 8}}
    tags: &set {type: array, maxItems: 5, x-kubernetes-list-type: set, items: {type: string, maxLength: 10}}
    groups:
      type: array
      maxItems: 3
      items:
        type: array
        maxItems: 4
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [id]
        items: {type: object, required: [id], properties: {id: {type: string, maxLength: 6}, size: {type: integer}}}
    inner:
      type: object
      x-kubernetes-embedded-resource: true
      x-kubernetes-preserve-unknown-fields: true
value:
  name: web-1
  text: héllo
  mode: Fast
  count: 3
  ratio: 2
  port: 80%
  nothing: null
  namespace: shop
  max-age: 2 days
  a.b/c__d: true
  born: "2024-02-29"
  seen: "2024-02-29T12:30:00Z"
  blob: aGk=
  free: {a: 1}
  numbers: [1, 2, 3]
  labels: {app: web, tier: front}
  tags: [a, b]
  groups:
  - [{id: a, size: 1}, {id: b, size: 2}]
  - [{id: b, size: 2}, {id: a, size: 1}]
  - [{id: b, size: 5}, {id: c}]
  inner: {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {}}
