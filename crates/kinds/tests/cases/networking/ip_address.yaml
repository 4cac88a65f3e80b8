base:
  apiVersion: networking.k8s.io/v1
  kind: IPAddress
  metadata: {name: "fd00::1"}
  spec:
    parentRef: {resource: services, namespace: default, name: web}
cases:
- name: the table names the parent
  cells: ["fd00::1", services/default/web]
- name: an address has one spelling and a parent
  set: {metadata.name: "fd00:0::1", spec.parentRef: null}
  causes: [metadata.name Invalid, spec.parentRef Required]
- name: the parent is fixed
  update: main
  set: {spec.parentRef.name: other}
  causes: [spec.parentRef Invalid]
