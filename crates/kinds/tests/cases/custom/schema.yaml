version:
  subresources: {status: {}, scale: {specReplicasPath: .spec.count, statusReplicasPath: .status.count}}
  additionalPrinterColumns:
  - {name: Tags, type: string, jsonPath: .spec.tags}
  - {name: Ratio, type: integer, jsonPath: .spec.ratio}
  - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
  schema:
    openAPIV3Schema:
      type: object
      properties:
        metadata: {type: object, properties: {name: {type: string, maxLength: 5}}}
        spec:
          type: object
          properties:
            count: {type: integer}
            ratio: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 9007199254740992, multipleOf: 0.1}
            mode: {type: string, enum: [fast, slow], default: slow}
            word: {type: string, minLength: 2, maxLength: 3, pattern: '^\w+$'}
            since: {type: string, format: date-time}
            surge: {x-kubernetes-int-or-string: true}
            owner: {type: string, nullable: true, default: ann}
            limits: {type: object, maxProperties: 1, additionalProperties: {type: integer}}
            tags: {type: array, minItems: 1, x-kubernetes-list-type: set, items: {type: string, default: any}}
            ports:
              type: array
              x-kubernetes-list-type: map
              x-kubernetes-list-map-keys: [name]
              items: {type: object, required: [name], properties: {name: {type: string}, port: {type: integer, minimum: 1}}}
            source:
              type: object
              properties: {git: {type: string}, url: {type: string}}
              oneOf: [{required: [git]}, {required: [url], properties: {url: {format: uri}}}]
            extra: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: object}}}
            seed: {type: object, x-kubernetes-embedded-resource: true, properties: {data: {type: string}}}
        status: {type: object, properties: {count: {type: integer}}}
base: {apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {}}
cases:
- name: unknown fields are dropped, except where they are preserved
  set: {other: 1, spec.other: 1, spec.extra: {free: {a: 1}, known: {a: 1}}}
  expect: {other: null, spec.other: null, spec.extra: {free: {a: 1}, known: {}}}
- name: a null gets the default or is dropped, unless it is allowed
  set: {spec: {mode: null, word: null, owner: null, tags: [null]}}
  expect: {spec: {mode: slow, owner: null, tags: [any]}}
- name: cells have the type of their column
  set: {spec.tags: [x], spec.ratio: 2.3}
  cells: [a, '["x"]', 2, 60m]
- name: values have their types and formats
  set: {spec: {count: 1.5, since: today, surge: true, limits: {a: x}}}
  causes:
  - spec.count TypeInvalid
  - <nil> Invalid
  - .spec.count Invalid
  - spec.since TypeInvalid
  - spec.surge TypeInvalid
  - spec.limits.a TypeInvalid
- name: and stay within their limits
  set: {metadata.name: too-long, spec: {ratio: 0, mode: off-road, word: é1, limits: {a: 1, b: 2}, tags: []}}
  causes:
  - metadata.name TooLong
  - spec.ratio Invalid
  - spec.mode NotSupported
  - spec.word Invalid
  - spec.limits TooMany
  - spec.tags Invalid
- {name: a bound is exact for large integers, set: {spec.ratio: 9007199254740993}, causes: [spec.ratio Invalid]}
- {name: a multiple is one of its factor, set: {spec.ratio: 0.25}, causes: [spec.ratio Invalid]}
- name: the items of sets and keyed lists are distinct
  set: {spec: {tags: [x, z, x, x], ports: [{name: a, port: 1}, {name: a, port: 2}]}}
  causes: ["spec.tags[2] Duplicate", "spec.ports[1] Duplicate"]
- {name: only one alternative may hold, set: {spec.source: {git: a, url: "https://b"}}, causes: [<nil> Invalid]}
- name: of alternatives that all fail, the one that got farthest is reported
  set: {spec.source: {url: no url}}
  causes: [<nil> Invalid, spec.source.url TypeInvalid]
- name: an embedded resource keeps its envelope
  set: {spec.seed: {apiVersion: v1, kind: Pod, metadata: {name: b, other: 1}, other: 1}}
  expect: {spec.seed: {apiVersion: v1, kind: Pod, metadata: {name: b}}}
- name: which is valid
  set: {spec.seed: {apiVersion: a/b/c, metadata: {name: a/b}}}
  causes: [spec.seed.apiVersion Invalid, spec.seed.kind Required, spec.seed.metadata.name Invalid]
- name: a finalizer without a domain earns a warning
  set: {metadata.finalizers: [mine]}
  warnings: [domain-qualified]
- name: a value that was already wrong may stay, also in a keyed list that is reordered
  update: main
  stored: &wrong {spec: {word: "!", tags: [x, x], ports: [{name: a, port: 0}]}}
  set: {spec.count: 1, spec.ports: [{name: b}, {name: a, port: 0}]}
  expect: {metadata.generation: 2}
- {name: but not change to another wrong one, update: main, stored: *wrong, set: {spec.word: "?"}, causes: [spec.word Invalid]}
- name: metadata and status leave the generation alone
  update: main
  set: {metadata.labels: {a: b}, status.count: 1}
  expect: {metadata.generation: 1, status: null}
- {name: the status has its schema, update: status, set: {status.count: x}, causes: [status.count TypeInvalid, .status.count Invalid]}
- {name: scale writes its field, update: scale, set: {spec.replicas: 3}, expect: {spec.count: 3}, scale: {spec.replicas: 3}}
