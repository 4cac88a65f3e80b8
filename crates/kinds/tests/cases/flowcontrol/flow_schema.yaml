base:
  apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: FlowSchema
  metadata: {name: batch}
  spec:
    priorityLevelConfiguration: {name: low}
    rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: jobs, name: "*"}}]
      resourceRules: [{verbs: [get], apiGroups: [""], resources: [nodes], clusterScope: true}]
      nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/, /healthz/*]}]
cases:
- name: the precedence has a default
  cells: [batch, low, 1000, <none>, 60m, "?"]
- name: only the exempt schema comes first
  set: {spec: {matchingPrecedence: 1, distinguisherMethod: {type: ByNode}, rules: [{}]}}
  causes:
  - spec.matchingPrecedence Invalid
  - spec.distinguisherMethod.type NotSupported
  - spec.priorityLevelConfiguration.name Required
  - spec.rules[0] Required
  - spec.rules[0].subjects Required
- name: a subject has the member that its kind names
  set:
    spec.rules[0].subjects:
    - {kind: User, group: {name: a}}
    - {kind: Group, group: {}}
    - {kind: ServiceAccount, serviceAccount: {name: A}}
    - {kind: Node, user: {}}
  causes:
  - spec.rules[0].subjects[0].user Required
  - spec.rules[0].subjects[0].group Forbidden
  - spec.rules[0].subjects[1].group.name Required
  - spec.rules[0].subjects[2].serviceAccount.name Invalid
  - spec.rules[0].subjects[2].serviceAccount.namespace Required
  - spec.rules[0].subjects[3].kind NotSupported
- name: lists hold known items or a wildcard alone
  set:
    spec.rules[0].resourceRules: [{verbs: [post], apiGroups: ["*", apps]}]
    spec.rules[0].nonResourceRules[0].nonResourceURLs: [a, /a*, /*/a, //a]
  causes:
  - spec.rules[0].resourceRules[0].verbs NotSupported
  - spec.rules[0].resourceRules[0].apiGroups Invalid
  - spec.rules[0].resourceRules[0].resources Required
  - spec.rules[0].resourceRules[0].namespaces Required
  - spec.rules[0].nonResourceRules[0].nonResourceURLs[0] Invalid
  - spec.rules[0].nonResourceRules[0].nonResourceURLs[1] Invalid
  - spec.rules[0].nonResourceRules[0].nonResourceURLs[2] Invalid
  - spec.rules[0].nonResourceRules[0].nonResourceURLs[3] Invalid
- name: a mandatory schema has its fixed spec
  set:
    metadata.name: exempt
    spec:
      matchingPrecedence: 1
      priorityLevelConfiguration: {name: exempt}
      rules:
      - subjects: [{kind: Group, group: {name: "system:masters"}}]
        resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
        nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]
- name: a mandatory schema has no other spec
  set: {metadata.name: catch-all}
  causes: [spec Invalid]
- name: the status leaves the labels alone and tells of a missing level
  update: status
  set: {metadata.labels.a: b, status.conditions: [{type: Dangling, status: "True"}]}
  expect: {metadata.labels: null}
  cells: [batch, low, 1000, <none>, 60m, "True"]
- name: conditions have distinct types
  update: status
  set: {status.conditions: [{}, {type: A}, {type: A}]}
  causes: ["status.conditions[0].type Required", "status.conditions[2].type Duplicate"]
