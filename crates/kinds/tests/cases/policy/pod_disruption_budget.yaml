base:
  apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: "Web:1"}
  spec: {minAvailable: 50%, selector: {matchLabels: {app: web}}}
cases:
- name: a new budget allows nothing
  set: {status.disruptionsAllowed: 3}
  cells: ["Web:1", 50%, N/A, 0, 60m]
- name: there is one bound, a count or a share
  set: {spec.minAvailable: 101%, spec.maxUnavailable: -1}
  causes: [spec Invalid, spec.minAvailable Invalid, spec.maxUnavailable Invalid]
- name: the selector and the policy are checked
  set: {spec.selector.matchLabels.app: a b, spec.unhealthyPodEvictionPolicy: Never}
  causes: [spec.selector.matchLabels Invalid, spec.unhealthyPodEvictionPolicy NotSupported]
- name: the mark of an empty selector stays while it is alone
  set:
    spec.selector:
      matchExpressions: &mark [{key: pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match, operator: Exists}]
  expect: {spec.selector.matchExpressions: *mark}
- name: the mark goes from a selector that says more
  set: {spec.selector.matchExpressions: *mark}
  expect: {spec.selector: {matchLabels: {app: web}}}
- name: the spec may change
  update: main
  set: {spec.minAvailable: null, spec.maxUnavailable: 1}
  expect: {metadata.generation: 2}
- name: counts are not negative and conditions are standard
  update: status
  set: {status.expectedPods: -1, status.conditions: [{type: A, status: "True", reason: B}]}
  causes: [status.expectedPods Invalid, "status.conditions[0].lastTransitionTime Required"]
