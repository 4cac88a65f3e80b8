base:
  apiVersion: batch/v1
  kind: Job
  metadata: {name: work}
  spec:
    template: {metadata: {labels: {app: shop}}, spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}
cases:
- name: a job runs once, and selects its pods by its uid
  expect:
    spec.completions: 1
    spec.parallelism: 1
    spec.backoffLimit: 6
    spec.podReplacementPolicy: TerminatingOrFailed
    spec.selector.matchLabels: {batch.kubernetes.io/controller-uid: uid-1}
    spec.template.metadata.labels: &generated
      {app: shop, controller-uid: uid-1, batch.kubernetes.io/controller-uid: uid-1, job-name: work, batch.kubernetes.io/job-name: work}
    metadata.labels: *generated
  cells: [work, Running, 0/1, "", 60m, main, busybox, batch.kubernetes.io/controller-uid=uid-1]
- name: an empty selector is filled in like an absent one
  set: {spec.selector: {}}
  expect: {metadata.labels: *generated}
- name: its creator owns the labels that it takes from the template
  set: {metadata.managedFields: [{manager: kubectl, operation: Update, fieldsV1: {"f:spec": {}}}]}
  expect: {"metadata.managedFields[0].fieldsV1": {"f:spec": {}, "f:metadata": {"f:labels": {.: {}, "f:app": {}}}}}
- name: labels of its own stay as they are
  set: {metadata.labels.app: shop}
  expect: {metadata.labels: {app: shop}}
- name: a work queue has no completions, and a manual selector gets no labels
  set: {spec.parallelism: 3, spec.manualSelector: true, spec.selector.matchLabels.app: shop}
  expect: {spec.completions: null, spec.template.metadata.labels: {app: shop}}
  cells: [work, Running, 0/1 of 3, "", 60m, main, busybox, app=shop]
- name: a selector or a label of one's own needs manualSelector
  set: {spec.selector.matchLabels.app: shop, spec.template.metadata.labels.job-name: other}
  causes: [spec.selector Invalid, "spec.template.metadata.labels[job-name] Invalid"]
- name: its pods must be able to end
  set: {spec.template.spec.restartPolicy: null}
  causes: [spec.template.spec.restartPolicy Required]
- name: rules about indexes need an indexed job
  set: {spec.maxFailedIndexes: 1, spec.successPolicy.rules: [{succeededCount: 1}], spec.managedBy: me}
  causes: [spec.maxFailedIndexes Invalid, spec.backoffLimitPerIndex Required, spec.successPolicy Invalid, spec.managedBy Invalid]
- name: a huge indexed job limits what can fail, and its pods have host names
  set: {metadata.name: {repeat: a, times: 57}, spec.completionMode: Indexed, spec.completions: 100001,
        spec.parallelism: 10001, spec.backoffLimitPerIndex: 1}
  causes: [metadata.name Invalid, spec.parallelism Invalid, spec.maxFailedIndexes Required]
- name: a success rule names indexes that exist
  set:
    spec.completionMode: Indexed
    spec.completions: 4
    spec.successPolicy.rules: [{}, {succeededIndexes: 2-4}, {succeededIndexes: 0-1, succeededCount: 3}]
  causes: ["spec.successPolicy.rules[0] Required", "spec.successPolicy.rules[1].succeededIndexes Invalid",
           "spec.successPolicy.rules[2].succeededCount Invalid"]
- name: a failure policy waits for pods to fail
  set: {spec.podFailurePolicy.rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  expect: {spec.podReplacementPolicy: Failed, "spec.podFailurePolicy.rules[0].onPodConditions[0].status": "True"}
- name: a failure rule has one well-formed trigger
  set:
    spec.template.spec.restartPolicy: OnFailure
    spec.podFailurePolicy.rules:
    - {action: FailIndex}
    - {action: Count, onExitCodes: {operator: In, containerName: other, values: [2, 2, 0]}}
  causes:
  - spec.template.spec.restartPolicy Invalid
  - spec.podFailurePolicy.rules[0] Invalid
  - spec.podFailurePolicy.rules[0].action Invalid
  - spec.podFailurePolicy.rules[1].onExitCodes.containerName Invalid
  - spec.podFailurePolicy.rules[1].onExitCodes.values Invalid
  - spec.podFailurePolicy.rules[1].onExitCodes.values[1] Duplicate
  - spec.podFailurePolicy.rules[1].onExitCodes.values[2] Invalid
- name: the template and the completions are fixed
  update: main
  set: {spec.template.spec.nodeSelector.a: b, spec.completions: 2, spec.parallelism: 2}
  causes: [spec.template Invalid, spec.completions Invalid]
- name: an indexed job grows with its parallelism
  update: main
  stored: {spec.completionMode: Indexed}
  set: {spec.completions: 2, spec.parallelism: 2}
- name: a suspended job that never started can be placed
  update: main
  stored: {spec.suspend: true}
  set: {spec.suspend: false, spec.template.spec.nodeSelector.a: b, spec.template.spec.affinity.nodeAffinity: {}}
- name: a job completes after it meets its criteria
  update: status
  set:
    status: {succeeded: 1, startTime: "2025-01-01T00:00:00Z", completionTime: "2025-01-01T00:02:05Z",
             conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}
  cells: [work, Complete, 1/1, 2m5s, 60m, main, busybox, batch.kubernetes.io/controller-uid=uid-1]
- name: a finished job has announced its end, has its times and has no pods left
  update: status
  set: {status: {active: 1, ready: 2, uncountedTerminatedPods: {failed: [a, a]}, conditions: [{type: Complete, status: "True"}]}}
  causes: [status.conditions Invalid, status.active Invalid, status.ready Invalid, status.startTime Required,
           status.completionTime Required, status.uncountedTerminatedPods Invalid,
           "status.uncountedTerminatedPods.failed[1] Duplicate"]
- name: a status does not go back
  update: status
  stored: {status: {failed: 1, succeeded: 1, startTime: "2025-01-01T00:00:00Z", conditions: [{type: FailureTarget, status: "True"}]}}
  set: {status: {}}
  causes: [status.failed Invalid, status.succeeded Invalid, status.startTime Required, status.conditions Invalid]
- name: an index has either completed or failed
  update: status
  stored: {spec.completionMode: Indexed, spec.completions: 5, spec.backoffLimitPerIndex: 1}
  set: {status.completedIndexes: 0-2, status.failedIndexes: "2,4"}
  causes: [status.failedIndexes Invalid]
