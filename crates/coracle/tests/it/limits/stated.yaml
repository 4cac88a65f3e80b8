# Each script succeeds at the size `most`, and is refused at the next. `script.rs` explains them.
- what: A request's body
  most: 3145703 # With the 25 bytes around it, 3 MiB.
  refusal: [413, limit is 3145728]
  script: |
    POST ~/configmaps {$named<( )>}
- what: A stored object
  most: 1535 # KiB, which leaves one for its metadata.
  refusal: [413, the limit is 1572864]
  script: |
    DEFINE $free
    POST ~things {$thing,"spec":{"a":"<($kib)>"}}
    DELETE ~things/a
- what: The nesting of a custom object
  most: 117 # Beside the object, its spec and the innermost value.
  refusal: [400, limit of 120 levels]
  script: |
    DEFINE $free
    POST ~things {$thing,"spec":<({"a":)>{"a":1}<(})>}
    PUT-BACK ~things/a
    JSON-PATCH ~things/a [{"op":"add","path":"/spec/b","value":1}]
    APPLY ~things/a?fieldManager=m&force=true {$thing,"spec":<({"a":)>{"a":2}<(})>}
    GET-YAML ~things
    GET-TABLE ~things?includeObject=Object
    DELETE ~things/a
- what: The nesting of YAML
  most: 117
  refusal: [400, "120"]
  script: |
    DEFINE $free
    POST-YAML ~things {$thing,"spec":<({a: )>{a: 1}<(})>}
- what: The nesting of a schema by items
  most: 111
  refusal: [400, limit of 120 levels]
  script: |
    DEFINE <({"type":"array","items":)>{"type":"string"}<(})>
    POST ~things {$thing,"spec":<([)>"a"<(])>}
    GET /openapi/v3/apis/$name.example.com/v1
    GET-YAML /apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.$name.example.com
    MERGE /apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.$name.example.com {"spec":{"names":{"shortNames":["t"]}}}
    DELETE /apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.$name.example.com
- what: The nesting of a rule, at the bottom of a deep schema
  most: 126
  refusal: [422, nested at most 128]
  script: |
    DEFINE $maps{"type":"integer","x-kubernetes-validations":[{"rule":"<(dyn()>self<())> == 1"}]}$ends
    POST ~things {$thing,"spec":$keys1$ends}
- what: The text of YAML with its aliases expanded
  most: 2046 # Times 4 KiB.
  refusal: [400, error converting YAML]
  script: |
    POST-YAML ~/configmaps {$named, unknown: [&a $kib$kib$kib$kib, <[*a]>]}
- what: The nodes of YAML with its aliases expanded
  most: 7 # Times 111,111, beside those that make them up.
  long: true
  refusal: [400, error converting YAML]
  script: |
    POST-YAML ~/configmaps {$named, unknown: [&a [0,0,0,0,0,0,0,0,0,0], &b [*a,*a,*a,*a,*a,*a,*a,*a,*a,*a],
      &c [*b,*b,*b,*b,*b,*b,*b,*b,*b,*b], &d [*c,*c,*c,*c,*c,*c,*c,*c,*c,*c], &e [*d,*d,*d,*d,*d,*d,*d,*d,*d,*d], <[*e]>]}
- what: The operations of a JSON patch
  most: 10000
  refusal: [413, at most 10000 operations]
  script: |
    POST ~/configmaps {$named,"data":{"a":"a"}}
    JSON-PATCH ~/configmaps/a [<[{"op":"add","path":"/data/a","value":"$i"}]>]
- what: The copies of a JSON patch
  most: 3066 # Times a KiB in quotes.
  refusal: [422, copies more than the limit of 3145728 bytes]
  script: |
    POST ~/configmaps {$named,"data":{"a":"$kib"}}
    JSON-PATCH ~/configmaps/a [<[{"op":"copy","from":"/data/a","path":"/data/b"}]>]
- what: The nested objects of a body
  most: 99998
  long: true
  refusal: [400, limit of 100000 nested objects]
  script: |
    POST ~/serviceaccounts {$named,"imagePullSecrets":[<[{}]>]}
- what: A quantity
  most: 29
  refusal: [400, over the limit of 1e29]
  script: |
    POST ~/resourcequotas {$named,"spec":{"hard":{"cpu":"1<(0)>"}}}
    GET ~/resourcequotas/a
- what: The data of a ConfigMap
  most: 1024
  refusal: [422, may not be more than 1048576 bytes]
  script: |
    POST ~/configmaps {$named,"data":{"a":"<($kib)>"}}
- what: The length of a rule
  most: 99996
  refusal: [422, at most 100000 characters]
  script: |
    DEFINE {"type":"integer","x-kubernetes-validations":[{"rule":"true<( )>"}]}
- what: The repetitions of a pattern
  most: 3
  refusal: [422, invalid repeat count]
  script: |
    DEFINE {"type":"string","pattern":"a{1<(0)>}"}
- what: The states of a pattern
  most: 50
  refusal: [422, expression too large]
  script: |
    DEFINE {"type":"string","pattern":"<(a{1000})>"}
- what: The estimated cost of a rule
  most: 6
  refusal: [422, estimated rule cost exceeds budget]
  script: |
    DEFINE {"type":"array","maxItems":1<(0)>,"items":{"type":"integer"},"x-kubernetes-validations":[{"rule":"self.all(a, a > 0)"}]}
- what: The estimated cost of a schema
  most: 19
  refusal: [422, for entire OpenAPIv3 schema exceeds budget]
  script: |
    DEFINE {"type":"array","maxItems":1000000,"items":{"type":"integer"},"x-kubernetes-validations":[<[{"rule":"self.all(a, a > 0)"}]>]}
- what: The cost of one evaluation
  most: 377 # Each pair of items costs seven.
  long: true
  refusal: [422, call cost exceeds limit]
  script: |
    DEFINE {"type":"array","maxItems":1000,"items":{"type":"integer"},
      "x-kubernetes-validations":[{"rule":"self.all(a, self.all(b, a + b == 0))"}]}
    POST ~things {$thing,"spec":[<[0]>]}
- what: The length of a device selector
  most: 10236
  refusal: [422, may not be more than 10240 bytes]
  script: |
    POST /apis/resource.k8s.io/v1/deviceclasses {"metadata":{"name":"$name"},"spec":{"selectors":[{"cel":{"expression":"true<( )>"}}]}}
- what: The selectable fields of a version
  most: 8
  refusal: [422, must have at most 8 items]
  script: |
    DEFINE {"type":"object","properties":{<["p$i":{"type":"string"}]>}}
    JSON-PATCH /apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.$name.example.com
      [{"op":"add","path":"/spec/versions/0/selectableFields","value":[<[{"jsonPath":".spec.p$i"}]>]}]
- what: The defaults of a custom object
  most: 1522 # The limit on a stored object comes first.
  refusal: [413, the limit is 1572864]
  script: |
    DEFINE {"type":"array","items":{"type":"object","properties":{"a":{"type":"string","default":"$kib"}}}}
    POST ~things {$thing,"spec":[<[{}]>]}
- what: The permissions that a role grants without escalate
  most: 1000 # Times ten verbs on ten resources.
  refusal: [403, more than 100000 permissions]
  script: |
    POST ~rbac/roles {$named,"rules":[{"verbs":["create"],"apiGroups":["*"],"resources":["roles"]},{"verbs":["*"],"apiGroups":[""],"resources":["*"]}]}
    POST ~rbac/rolebindings {$named,"roleRef":{"kind":"Role","name":"a"},"subjects":[{"kind":"User","name":"alice"}]}
    POST@alice ~rbac/roles {"metadata":{"name":"b"},"rules":[{"apiGroups":[""],"resourceNames":[<["$i"]>],
      "verbs":["0","1","2","3","4","5","6","7","8","9"],"resources":["0","1","2","3","4","5","6","7","8","9"]}]}
