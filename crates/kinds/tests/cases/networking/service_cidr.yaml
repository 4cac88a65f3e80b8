base:
  apiVersion: networking.k8s.io/v1
  kind: ServiceCIDR
  metadata: {name: extra}
  spec: {cidrs: [10.97.0.0/16]}
cases:
- name: ranges are canonical and of different families
  set: {"spec.cidrs[1]": 10.98.0.1/16}
  causes: [spec.cidrs Invalid, "spec.cidrs[1] Invalid"]
- name: the other family may be added
  update: main
  set: {"spec.cidrs[1]": "fd00::/108"}
  cells: [extra, "10.97.0.0/16,fd00::/108", 60m]
- name: a range does not change
  update: main
  set: {spec.cidrs: [10.98.0.0/16]}
  causes: ["spec.cidrs[0] Invalid"]
- name: a range is not removed
  update: main
  stored: {"spec.cidrs[1]": "fd00::/108"}
  set: {spec.cidrs: [10.97.0.0/16]}
  causes: [spec.cidrs Invalid]
- name: the status leaves the rest alone
  update: status
  set: {spec.cidrs: null, metadata.labels.a: b}
  expect: {spec.cidrs: [10.97.0.0/16], metadata.labels: null}
