base:
  apiVersion: events.k8s.io/v1
  kind: Event
  metadata: {name: web.1}
  eventTime: "2025-01-01T00:30:00.000000Z"
  regarding: {kind: Node, name: one}
  reportingController: example.com/watcher
  reportingInstance: one
  action: Look
  reason: Seen
  note: there
  type: Warning
cases:
- name: the table is that of the stored form
  cells: [30m, Warning, Seen, node/one, "", "example.com/watcher, one", there, 30m, 1, web.1]
- name: the time and the type are required
  set: {eventTime: null, type: null}
  causes: [eventTime Required, type Invalid]
- name: deprecated fields may not be set
  set: {deprecatedCount: 1, deprecatedSource.host: a, deprecatedLastTimestamp: "2025-01-01T00:00:00Z"}
  causes: [count Invalid, source Invalid, lastTimestamp Invalid]
- name: a series has two events or more, and a time
  update: main
  set: {series.count: 1}
  causes: [series.count Invalid, series.lastObservedTime Required]
- name: only the series may change
  update: main
  set: {note: gone, regarding.name: two, series: {count: 2, lastObservedTime: "2025-01-01T00:40:00.000000Z"}}
  causes: [message Invalid, involvedObject Invalid]
