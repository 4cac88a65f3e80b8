objects merge, lists are replaced and null deletes:
  target: {a: {b: 1, c: 2}, d: [1, 2], e: 1}
  patch: {a: {b: null, f: 3}, d: [3], e: {g: 1}}
  result: {a: {c: 2, f: 3}, d: [3], e: {g: 1}}
new values lose their null fields, in lists too:
  target: {}
  patch: {a: {b: null}, c: [{d: null}, null]}
  result: {a: {}, c: [{}, null]}
a patch must be an object:
  target: {}
  patch: [1]
  code: 400
