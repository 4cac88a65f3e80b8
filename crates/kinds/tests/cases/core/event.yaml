base:
  apiVersion: v1
  kind: Event
  metadata: {name: "system:web.1"}
  involvedObject: {kind: Pod, name: web, namespace: default}
  reason: Pulled
  type: Normal
  message: " done\n"
  source: {component: kubelet, host: one}
  firstTimestamp: "2025-01-01T00:30:00Z"
cases:
- name: an event without a count happened once
  cells: [30m, Normal, Pulled, pod/web, "", "kubelet, one", done, 30m, 1, "system:web.1"]
- name: a series gives the count and the last time
  set: {series: {count: 7, lastObservedTime: "2025-01-01T00:59:00.000000Z"}}
  cells: [60s, Normal, Pulled, pod/web, "", "kubelet, one", done, 30m, 7, "system:web.1"]
- name: an event lives in the namespace of its object
  set: {metadata.namespace: other}
  causes: [involvedObject.namespace Invalid]
- name: an event of a cluster-wide object lives in the default namespace
  set: {metadata.namespace: kube-system, involvedObject.namespace: null}
  causes: [involvedObject.namespace Invalid]
- name: an event with eventTime says who did what
  set: {eventTime: "2025-01-01T00:00:00.000000Z", message: {repeat: x, times: 1025}}
  causes: [reportingComponent Required, reportingComponent Invalid, reportingInstance Required, action Required, message Invalid]
- name: anything may change
  update: main
  set: {count: 2, message: again}
  expect: {count: 2, message: again}
