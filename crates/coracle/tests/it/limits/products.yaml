# Each script must give its codes within the cap on memory. `script.rs` explains them.
- what: A label's value, for each key that an affinity matches
  size: 1000
  script: |
    422 POST ~/pods {"metadata":{"name":"a","labels":{"a":"<($kib)>"}},"spec":{$containers,
      "topologySpreadConstraints":[{"labelSelector":{},"matchLabelKeys":[<["a","a"]>]}]}}
- what: A pod's name, for each ephemeral volume
  size: 1000
  script: |
    422 POST ~/pods {"metadata":{"name":"<($kib)>"},"spec":{$containers,
      "volumes":[<[{"name":"a$i","ephemeral":{}},{"name":"b$i","ephemeral":{}}]>]}}
- what: A binding's names, for each subject
  size: 500
  script: |
    POST ~rbac/rolebindings {"metadata":{"name":"<($kib)>"},"roleRef":{"kind":"Role","name":"<($kib)>"},
      "subjects":[<[{"kind":"User","name":"a$i"},{"kind":"User","name":"b$i"}]>]}
    403 GET@a1 ~/pods
- what: A LimitRange's defaults, for each container
  size: 3000
  script: |
    POST ~/limitranges {$named,"spec":{"limits":[{"type":"Container","default":{<["a.io/r$i":1]>}}]}}
    403 POST ~/pods {$named,"spec":{"containers":[<[{"name":"c$i","image":"a"}]>]}}
- what: The permissions that a user grants, for each that they hold
  size: 20000
  script: |
    POST ~rbac/roles {$named,"rules":[{"verbs":["create"],"apiGroups":["*"],"resources":["roles"]},
      {"verbs":["get"],"apiGroups":[""],"resources":["pods"],"resourceNames":[<["$i"]>]}]}
    POST ~rbac/rolebindings {$named,"roleRef":{"kind":"Role","name":"a"},"subjects":[{"kind":"User","name":"alice"}]}
    403 POST@alice ~rbac/roles {"metadata":{"name":"b"},"rules":[{"verbs":["get"],"apiGroups":[""],"resources":["pods"],
      "resourceNames":[<["$i"]>]}]}
- what: A key, for each conflict below it
  size: 500
  script: |
    DEFINE $free
    APPLY ~things/a?fieldManager=a {$thing,"spec":{"<($kib)>":{<["a$i":1,"b$i":1,"c$i":1]>}}}
    409 APPLY ~things/a?fieldManager=b {$thing,"spec":{"<($kib)>":{<["a$i":2,"b$i":2,"c$i":2]>}}}
- what: A key, for each unknown or invalid field below it
  size: 2500
  script: |
    DEFINE {"type":"object","additionalProperties":{"type":"array","items":{"type":"object"}}}
    400 POST ~things?fieldValidation=Strict {$thing,"spec":{"<($kib)>":[<[{"a":1}]>]}}
    422 POST ~things {$thing,"spec":{"<($kib)>":[<[1]>]}}
- what: An alias, for each alias of it
  size: 100
  script: |
    400 POST-YAML ~/configmaps {a: &a [<[$kib]>], b: &b [<[*a]>], c: &c [<[*b]>], d: &d [<[*c]>], e: [<[*d]>]}
- what: The largest negative quantity, rounded
  size: 1
  script: |
    POST ~/limitranges {$named,"spec":{"limits":[{"type":"Pod","min":{"cpu":"-170141183460469231731687303715884105727n"}}]}}
    DELETE ~/limitranges/a
