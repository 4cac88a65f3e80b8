version:
  schema:
    openAPIV3Schema:
      type: object
      x-kubernetes-validations: [{rule: "self.metadata.name != 'bad'"}]
      properties:
        spec:
          type: object
          x-kubernetes-validations:
          - {rule: self.low <= self.high, fieldPath: .low, reason: FieldValueForbidden}
          - {rule: self.high < 100, messageExpression: "'high is ' + string(self.high)"}
          properties:
            low: {type: integer}
            high: {type: integer}
            mode: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}
            fresh: {type: boolean, x-kubernetes-validations: [{rule: oldSelf.hasValue() || self, optionalOldSelf: true}]}
            shares: {type: object, additionalProperties: {type: integer, x-kubernetes-validations: [{rule: 10 / self > 0}]}}
            counters:
              type: array
              x-kubernetes-list-type: map
              x-kubernetes-list-map-keys: [name]
              items:
                type: object
                x-kubernetes-validations: [{rule: self.count >= oldSelf.count}]
                properties: {name: {type: string}, count: {type: integer}}
            pairs:
              type: array
              items: {type: integer}
              x-kubernetes-validations: [{rule: "self.all(a, self.all(b, a == b))"}]
base: {apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {low: 1, high: 2, mode: fast}}
cases:
- {name: a rule at the root sees the name, set: {metadata.name: bad}, causes: [<nil> Invalid]}
- {name: a rule chooses its field and reason, set: {spec.low: 3}, causes: [spec.low Forbidden]}
- {name: a rule that fails to run refuses, set: {spec.shares: {a: 0}}, causes: ["spec.shares[a] Invalid"]}
- name: rules do not run on values of the wrong shape
  set: {spec.low: x, spec.high: 100}
  causes: [spec.low TypeInvalid, <nil> Invalid]
- {name: a rule ends when it has cost too much, set: {spec.pairs: {repeat: [1], times: 2000}}, causes: [spec.pairs Invalid]}
- {name: a transition rule compares with the old value, update: main, set: {spec.mode: slow}, causes: [spec.mode Invalid]}
- {name: and is skipped without one, update: main, stored: {spec.mode: null}, set: {spec.mode: slow}}
- {name: unless the old value is optional, set: {spec.fresh: false}, causes: [spec.fresh Invalid]}
- name: items are compared by their keys
  update: main
  stored: {spec.counters: [{name: a, count: 5}, {name: b, count: 1}]}
  set: {spec.counters: [{name: b, count: 2}, {name: a, count: 4}, {name: c, count: 0}]}
  causes: ["spec.counters[1] Invalid"]
- name: a rule that an unchanged value breaks only warns, with its computed message
  update: main
  stored: {spec.high: 100}
  set: {metadata.labels: {a: b}}
  warnings: [high is 100]
