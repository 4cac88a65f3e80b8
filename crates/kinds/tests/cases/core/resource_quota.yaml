base:
  apiVersion: v1
  kind: ResourceQuota
  metadata: {name: quota}
  spec:
    hard: {pods: "10", limits.cpu: "4", count/jobs.batch: "1"}
    scopes: [NotBestEffort, NotTerminating]
cases:
- name: resources are known, and counts are whole
  set: {spec.hard: {storage: "1", pods: "1.5"}}
  causes: ["spec.hard[storage] Invalid", "spec.hard[pods] Invalid"]
- name: a scope fits every standard resource
  set: {spec.scopes: [BestEffort]}
  causes: [spec.scopes Invalid]
- name: opposite scopes conflict
  set: {spec.scopes: [Terminating, NotTerminating]}
  causes: [spec.scopes Invalid]
- name: only classes are selected by value
  set: {spec.scopeSelector.matchExpressions: [{scopeName: Terminating, operator: In, values: [a]}, {scopeName: PriorityClass, operator: In}]}
  causes: [spec.scopeSelector.matchExpressions.operator Invalid, spec.scopeSelector.matchExpressions.values Required]
- name: scopes may be reordered
  update: main
  set: {spec.scopes: [NotTerminating, NotBestEffort]}
- name: scopes may not change
  update: main
  set: {spec.scopes: null}
  causes: [spec.scopes Invalid]
- name: the table shows use against the bounds
  update: status
  set: {status: {hard: {pods: "10", cpu: "2", limits.cpu: "4"}, used: {pods: "3"}}}
  cells: [quota, "cpu: 0/2, pods: 3/10", "limits.cpu: 0/4", 60m]
- name: use is not negative
  update: status
  set: {status.used.pods: "-1"}
  causes: ["status.used[pods] Invalid"]
