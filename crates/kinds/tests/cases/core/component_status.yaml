base:
  apiVersion: v1
  kind: ComponentStatus
  metadata: {name: scheduler}
cases:
- name: health is unknown without a condition
  cells: [scheduler, Unknown, "", ""]
- name: the table quotes the condition
  set: {conditions: [{type: Healthy, status: "False", message: down, error: refused}]}
  cells: [scheduler, Unhealthy, down, refused]
