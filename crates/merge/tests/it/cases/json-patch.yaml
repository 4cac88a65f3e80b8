operations run in order:
  target: {a: [1, 2], b: {c: 1}}
  patch:
    - {op: add, path: /a/-, value: 3}
    - {op: remove, path: /a/0}
    - {op: replace, path: /a/0, value: 9}
    - {op: copy, from: /a, path: /b/a~1b}
    - {op: move, from: /b/c, path: /d}
    - {op: test, path: /d, value: 1}
  result: {a: [9, 3], b: {a/b: [9, 3]}, d: 1}
replace adds a missing field:
  target: {}
  patch: [{op: replace, path: /a, value: 1}]
  result: {a: 1}
replace needs the parent:
  target: {}
  patch: [{op: replace, path: /a/b, value: 1}]
  code: 422
replace needs the item:
  target: {a: [1]}
  patch: [{op: replace, path: /a/1, value: 1}]
  code: 422
replace takes the whole document:
  target: {a: 1}
  patch: [{op: replace, path: "", value: {b: 2}}]
  result: {b: 2}
remove needs the field:
  target: {}
  patch: [{op: remove, path: /a}]
  code: 422
a missing field is null:
  target: {}
  patch: [{op: test, path: /a, value: null}, {op: copy, from: /a, path: /b}]
  result: {b: null}
a missing value is null:
  target: {}
  patch: [{op: add, path: /a}]
  result: {a: null}
a test can fail:
  target: {a: 1}
  patch: [{op: test, path: /a, value: 2}]
  code: 422
negative indexes count from the end:
  target: {a: [{b: 1}, {b: 2}], c: [1, 2], "-1": 0}
  patch:
    - {op: replace, path: /a/-1/b, value: 3}
    - {op: add, path: /c/-1, value: 3}
    - {op: remove, path: /c/-3}
    - {op: remove, path: /-1}
  result: {a: [{b: 1}, {b: 3}], c: [2, 3]}
a negative index can be out of range:
  target: {a: [1]}
  patch: [{op: remove, path: /a/-2}]
  code: 422
an operation must be known:
  target: {}
  patch: [{op: merge, path: /a}]
  code: 422
a patch must be a list:
  target: {}
  patch: {op: add, path: /a, value: 1}
  code: 400
a path must be a string:
  target: {}
  patch: [{op: add, path: 1, value: 1}]
  code: 400
