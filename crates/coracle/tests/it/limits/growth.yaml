# Each script is measured at its size, and at ten times that. `script.rs` explains them.
- what: Containers and their statuses, under a quota, a LimitRange and Pod Security
  size: 150
  script: |
    MERGE /api/v1/namespaces/$name {"metadata":{"labels":{"pod-security.kubernetes.io/warn":"restricted"}}}
    POST ~/resourcequotas {$named,"spec":{"hard":{"cpu":"1M"}}}
    MERGE ~/resourcequotas/a/status {"status":{"hard":{"cpu":"1M"}}}
    POST ~/limitranges {$named,"spec":{"limits":[{"type":"Container","max":{"cpu":1}}]}}
    POST ~/pods {$named,"spec":{"containers":[<[{"name":"c$i","image":"a"}]>]}}
    STRATEGIC ~/pods/a/status {"status":{"containerStatuses":[<[{"name":"c$i","resources":{}}]>]}}
    STRATEGIC ~/pods/a {"spec":{"containers":[<[{"name":"c$i","image":"b"}]>]}}
    GET-TABLE ~/pods
- what: Sidecars with resources of their own, under a quota
  size: 150
  script: |
    POST ~/resourcequotas {$named,"spec":{"hard":{"requests.a.io/r1":9}}}
    MERGE ~/resourcequotas/a/status {"status":{"hard":{"requests.a.io/r1":9}}}
    POST ~/pods {$named,"spec":{$containers,"initContainers":[<[{"name":"c$i","image":"a","restartPolicy":"Always",
      "resources":{"limits":{"a.io/r$i":1}}}]>]}}
- what: Variables
  size: 1000
  script: |
    POST ~/podtemplates {$named,"template":{"spec":{"containers":[{"name":"a","image":"a","env":[<[{"name":"v$i"}]>]}]}}}
    STRATEGIC ~/podtemplates/a {"template":{"spec":{"containers":[{"name":"a","$setElementOrder/env":[<[{"name":"v$i"}]>],
      "env":[<[{"name":"v$i","value":"b"}]>]}]}}}
    STRATEGIC ~/podtemplates/a {"template":{"spec":{"containers":[{"name":"a","env":[<[{"name":"v$i","$patch":"delete"}]>]}]}}}
- what: Ports of a container
  size: 500
  script: |
    POST ~/pods {$named,"spec":{"containers":[{"name":"a","image":"a","ports":[<[{"name":"p$i","containerPort":$i,"hostPort":$i}]>]}]}}
- what: Volumes and mounts, of Secrets that the account must list
  size: 400
  script: |
    POST ~/serviceaccounts {"metadata":{"name":"a","annotations":{"kubernetes.io/enforce-mountable-secrets":"true"}},
      "secrets":[<[{"name":"s$i"}]>],"imagePullSecrets":[<[{"name":"s$i"}]>]}
    POST ~/pods {$named,"spec":{"serviceAccountName":"a","volumes":[<[{"name":"v$i","secret":{"secretName":"s$i"}}]>],
      "containers":[{"name":"a","image":"a","volumeMounts":[<[{"name":"v$i","mountPath":"/$i"}]>]}]}}
- what: Tolerations, merged with those of a RuntimeClass
  size: 1000
  script: |
    POST /apis/node.k8s.io/v1/runtimeclasses {"metadata":{"name":"$name"},"handler":"a","scheduling":{"tolerations":[<[{"key":"a$i"}]>]}}
    POST ~/pods {$named,"spec":{$containers,"runtimeClassName":"$name","tolerations":[<[{"key":"b$i"}]>]}}
    JSON-PATCH ~/pods/a [{"op":"add","path":"/spec/tolerations/-","value":{"key":"c"}}]
- what: Terms of affinity and spread
  size: 300
  script: |
    POST ~/pods {"metadata":{"name":"a","labels":{<["l$i":"a"]>}},"spec":{$containers,
      "topologySpreadConstraints":[<[{"maxSkew":1,"topologyKey":"k$i","whenUnsatisfiable":"DoNotSchedule","labelSelector":{}}]>],
      "affinity":{"podAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{"topologyKey":"k","labelSelector":{},"matchLabelKeys":[<["l$i"]>]}]}}}}
- what: Finalizers of a custom object
  size: 2000
  script: |
    DEFINE $free
    POST ~things {"apiVersion":"$name.example.com/v1","kind":"Thing","metadata":{"name":"a","finalizers":[<["f$i"]>]}}
    DELETE ~things/a
    MERGE ~things/a {"spec":{}}
- what: Finalizers in a strategic patch
  size: 1000
  script: |
    POST ~/configmaps {"metadata":{"name":"a","finalizers":[<["a.io/a$i"]>]}}
    STRATEGIC ~/configmaps/a {"metadata":{"finalizers":[<["a.io/b$i"]>],"$deleteFromPrimitiveList/finalizers":[<["a.io/a$i"]>]}}
- what: Labels, and a selector of all of them
  size: 900
  script: |
    POST ~/configmaps {"metadata":{"name":"a","labels":{<["l$i":"a"]>}}}
    GET ~/configmaps?labelSelector=<[l$i]>
- what: The selector of a Deployment
  size: 1000
  script: |
    POST ~apps/deployments {$named,"spec":{"selector":{"matchLabels":{<["l$i":"a"]>}},
      "template":{"metadata":{"labels":{<["l$i":"a"]>}},"spec":{$containers}}}}
    GET ~apps/deployments/a/scale
    GET-TABLE ~apps/deployments
- what: Owner references
  size: 700
  script: |
    POST ~/configmaps {"metadata":{"name":"a","ownerReferences":[<[{"apiVersion":"v1","kind":"A","name":"a","uid":"$i"},
      {"apiVersion":"v1","kind":"A","name":"a","uid":"$i"}]>]}}
    PUT-BACK ~/configmaps/a
- what: Managers that apply
  size: 1000
  script: |
    POST ~/configmaps {$named,"data":{<["k$i":"a"]>}}
    MERGE ~/configmaps/a {"metadata":{"managedFields":[<[{"manager":"m$i","operation":"Apply","apiVersion":"v1",
      "fieldsType":"FieldsV1","fieldsV1":{"f:data":{"f:k$i":{}}}}]>]}}
    APPLY ~/configmaps/a?fieldManager=m1 {"apiVersion":"v1","kind":"ConfigMap",$named}
    409 APPLY ~/configmaps/a?fieldManager=b {"apiVersion":"v1","kind":"ConfigMap",$named,"data":{<["k$i":"b"]>}}
    APPLY ~/configmaps/a?fieldManager=b&force=true {"apiVersion":"v1","kind":"ConfigMap",$named,"data":{<["k$i":"b"]>}}
- what: Managers that update
  size: 1500
  script: |
    POST ~/configmaps {"metadata":{"name":"a","managedFields":[<[{"manager":"m$i","operation":"Update","apiVersion":"v1",
      "fieldsType":"FieldsV1","fieldsV1":{"f:data":{"f:k$i":{}}}}]>]}}
- what: Managers of the replicas
  size: 1000
  script: |
    POST ~/replicationcontrollers {$named,"spec":{"template":{"metadata":{"labels":{"a":"a"}},"spec":{$containers}}}}
    MERGE ~/replicationcontrollers/a {"metadata":{"managedFields":[<[{"manager":"m$i","operation":"Apply","apiVersion":"v1",
      "fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:replicas":{}}}}]>]}}
    MERGE ~/replicationcontrollers/a/scale {"spec":{"replicas":1}}
- what: Keys of a ConfigMap, by every patch
  size: 1000
  script: |
    APPLY ~/configmaps/a?fieldManager=a {"apiVersion":"v1","kind":"ConfigMap",$named,"data":{<["k$i":"a"]>}}
    MERGE ~/configmaps/a {"data":{<["k$i":"b"]>}}
    JSON-PATCH ~/configmaps/a [<[{"op":"move","from":"/data/k$i","path":"/data/m$i"}]>]
    GET-YAML ~/configmaps/a
- what: Ports of a Service
  size: 500
  script: |
    POST ~/services {$named,"spec":{"ports":[<[{"name":"p$i","port":$i}]>]}}
    STRATEGIC ~/services/a {"spec":{"ports":[<[{"port":$i,"targetPort":1}]>]}}
- what: Addresses and ports of Endpoints
  size: 1000
  script: |
    POST ~/endpoints {$named,"subsets":[{"addresses":[<[{"ip":"fd00::1","hostname":"h$i"}]>],"ports":[<[{"name":"p$i","port":$i}]>]}]}
    GET-TABLE ~/endpoints
- what: Taints and addresses of a Node
  size: 700
  script: |
    POST /api/v1/nodes {"metadata":{"name":"$name"},"spec":{"taints":[<[{"key":"t$i","effect":"NoSchedule"}]>]}}
    STRATEGIC /api/v1/nodes/$name/status {"status":{"addresses":[<[{"type":"t$i","address":"a"}]>]}}
- what: Rules of a role and subjects of a binding
  size: 1000
  script: |
    POST ~rbac/roles {$named,"rules":[<[{"verbs":["get"],"apiGroups":[""],"resources":["r$i"]}]>]}
    POST ~rbac/rolebindings {$named,"roleRef":{"kind":"Role","name":"a"},"subjects":[<[{"kind":"User","name":"alice"}]>]}
    403 GET@alice ~/pods
- what: A list-map of a custom object, with a rule on its changes
  size: 1000
  script: |
    DEFINE {"type":"array","maxItems":10000,"x-kubernetes-list-type":"map","x-kubernetes-list-map-keys":["k"],"items":{"type":"object",
      "required":["k"],"properties":{"k":{"type":"integer"},"v":{"type":"integer","default":0}},"x-kubernetes-validations":[{"rule":"self.v >= oldSelf.v"}]}}
    APPLY ~things/a?fieldManager=a {$thing,"spec":[<[{"k":$i}]>]}
    APPLY ~things/a?fieldManager=b {$thing,"spec":[<[{"k":$i,"v":1}]>]}
    APPLY ~things/a?fieldManager=a {$thing,"spec":[{"k":1}]}
- what: A set of a custom object, compared by a rule
  size: 1000
  script: |
    DEFINE {"type":"array","maxItems":30000,"x-kubernetes-list-type":"set","items":{"type":"integer"},
      "x-kubernetes-validations":[{"rule":"self + oldSelf == self"}]}
    APPLY ~things/a?fieldManager=a {$thing,"spec":[<[$i]>]}
    APPLY ~things/a?fieldManager=b {$thing,"spec":[<[-$i]>]}
- what: Properties and rules of a schema
  size: 300
  script: |
    DEFINE {"type":"object","required":[<["p$i"]>],"properties":{<["p$i":{"type":"integer","default":1}]>},
      "x-kubernetes-validations":[<[{"rule":"self.p$i > 0"}]>]}
    POST ~things {$thing,"spec":{}}
    GET /openapi/v3/apis/$name.example.com/v1
- what: Invalid items, and unknown and repeated fields
  size: 2000
  script: |
    422 POST ~/pods {$named,<["u$i":1,"status":{}]>,"spec":{"containers":[<[{"name":"A"}]>]}}
- what: Aliases, merges and repeated keys of YAML
  size: 500
  script: |
    POST-YAML ~/configmaps {$named, unknown: [<[&a$i {k$i: a}]>], data: {<<: [<[*a$i]>], <[r: a]>}}
- what: Small objects within a custom object
  size: 5000
  script: |
    DEFINE $free
    POST ~things {$thing,"spec":{"a":[<[{"":{"":0}}]>]}}
    MERGE ~things/a {"spec":{"b":1}}
