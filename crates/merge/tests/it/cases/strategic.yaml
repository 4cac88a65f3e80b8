items merge by key:
  target: {spec: {containers: [{name: a, image: i, args: [p]}, {name: b}]}}
  patch: {spec: {containers: [{name: a, image: j, args: null}]}}
  result: {spec: {containers: [{name: a, image: j}, {name: b}]}}
a new item goes before those that the patch does not name:
  target: {spec: {containers: [{name: a}, {name: b}]}}
  patch: {spec: {containers: [{name: c}]}}
  result: {spec: {containers: [{name: c}, {name: a}, {name: b}]}}
items take the order of the patch, and others keep their place:
  target: {spec: {containers: [{name: a}, {name: s}, {name: b}, {name: t}]}}
  patch: {spec: {containers: [{name: b}, {name: a}]}}
  result: {spec: {containers: [{name: s}, {name: b}, {name: a}, {name: t}]}}
a list without a strategy is replaced:
  target: {spec: {tolerations: [{key: a}]}}
  patch: {spec: {tolerations: [{key: b}]}}
  result: {spec: {tolerations: [{key: b}]}}
a field can have the strategy replace:
  target: {kind: PodDisruptionBudget, spec: {selector: {matchLabels: {a: b}}}}
  patch: {spec: {selector: {matchLabels: {c: d}}}}
  result: {kind: PodDisruptionBudget, spec: {selector: {matchLabels: {c: d}}}}
scalars merge as a set:
  target: {metadata: {finalizers: [a, b]}}
  patch: {metadata: {finalizers: [b, c], $deleteFromPrimitiveList/finalizers: [a]}}
  result: {metadata: {finalizers: [b, c]}}
delete removes every item with the key:
  target: {spec: {containers: [{name: a}, {name: b}, {name: a}]}}
  patch: {spec: {containers: [{name: a, $patch: delete}]}}
  result: {spec: {containers: [{name: b}]}}
replace as an item replaces the list:
  target: {spec: {containers: [{name: a}]}}
  patch: {spec: {containers: [{name: b}, {$patch: replace}]}}
  result: {spec: {containers: [{name: b}]}}
directives replace and empty objects:
  target: {metadata: {labels: {a: b}, annotations: {a: b}}}
  patch: {metadata: {labels: {$patch: replace, c: d}, annotations: {$patch: delete}}}
  result: {metadata: {labels: {c: d}, annotations: {}}}
directives with nothing to act on are dropped:
  target: {spec: {}}
  patch: {spec: {volumes: [{name: a, $patch: delete}, {name: b, nfs: null}], affinity: {$patch: delete}}}
  result: {spec: {volumes: [{name: b}]}}
retainKeys clears the other fields:
  target: {spec: {volumes: [{name: a, emptyDir: {}}]}}
  patch: {spec: {volumes: [{name: a, hostPath: {path: /}, $retainKeys: [name, hostPath]}]}}
  result: {spec: {volumes: [{name: a, hostPath: {path: /}}]}}
retainKeys must cover the patch:
  target: {spec: {volumes: [{name: a}]}}
  patch: {spec: {volumes: [{name: a, emptyDir: {}, $retainKeys: [name]}]}}
  code: 400
an explicit order needs no items:
  target: {spec: {containers: [{name: a}, {name: b}]}}
  patch: {spec: {$setElementOrder/containers: [{name: b}, {name: a}]}}
  result: {spec: {containers: [{name: b}, {name: a}]}}
an explicit order places new items:
  target: {spec: {containers: [{name: a}, {name: b}]}}
  patch: {spec: {$setElementOrder/containers: [{name: a}, {name: c}, {name: b}], containers: [{name: c}]}}
  result: {spec: {containers: [{name: a}, {name: c}, {name: b}]}}
an item that succeeds a deleted one goes after the others:
  target: {spec: {containers: [{name: a}, {name: s}]}}
  patch: {spec: {$setElementOrder/containers: [{name: b}], containers: [{name: b}, {name: a, $patch: delete}]}}
  result: {spec: {containers: [{name: s}, {name: b}]}}
an explicit order must agree with the patch:
  target: {spec: {containers: [{name: a}]}}
  patch: {spec: {$setElementOrder/containers: [{name: a}, {name: b}], containers: [{name: b}, {name: a}]}}
  code: 400
an item needs its key:
  target: {spec: {containers: [{name: a}]}}
  patch: {spec: {containers: [{image: i}]}}
  code: 400
a directive must be known:
  target: {spec: {}}
  patch: {spec: {$patch: merge}}
  code: 400
lists of lists do not merge:
  target: {spec: {containers: []}}
  patch: {spec: {containers: [[]]}}
  code: 422
