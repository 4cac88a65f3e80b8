base:
  apiVersion: batch/v1
  kind: CronJob
  metadata: {name: nightly}
  spec:
    schedule: 0 3 * * *
    jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}}}
cases:
- name: its jobs get their defaults only when they are made
  expect: {spec.concurrencyPolicy: Allow, spec.successfulJobsHistoryLimit: 3, spec.failedJobsHistoryLimit: 1,
           spec.jobTemplate.spec.backoffLimit: null, spec.jobTemplate.spec.template.spec.dnsPolicy: ClusterFirst}
  cells: [nightly, 0 3 * * *, <none>, "False", 0, <none>, 60m, main, busybox, <none>]
- name: its name leaves room for a job's
  set: {metadata.name: {repeat: a, times: 53}}
  causes: [metadata.name Invalid]
- name: the schedule and the zone are known
  set: {spec.schedule: 0 25 * * *, spec.timeZone: Mars/Olympus, spec.concurrencyPolicy: Queue}
  causes: [spec.schedule Invalid, spec.timeZone Invalid, spec.concurrencyPolicy NotSupported]
- name: the template is a job without a selector
  set: {spec.jobTemplate.spec.selector: {}, spec.jobTemplate.spec.manualSelector: true, spec.jobTemplate.spec.parallelism: -1}
  causes: [spec.jobTemplate.spec.selector Invalid, spec.jobTemplate.spec.manualSelector NotSupported,
           spec.jobTemplate.spec.parallelism Invalid]
- name: a stored zone is not looked up again
  update: main
  stored: {spec.timeZone: Mars/Olympus, status.lastScheduleTime: "2025-01-01T00:55:00Z"}
  set: {spec.suspend: true}
  cells: [nightly, 0 3 * * *, Mars/Olympus, "True", 0, 5m, 60m, main, busybox, <none>]
