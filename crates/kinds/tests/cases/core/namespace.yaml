base: {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
cases:
- name: a namespace is active, held by a finalizer and labelled with its name
  set: {status.phase: Terminating, spec.finalizers: [a.io/b], "metadata.labels[kubernetes.io/metadata.name]": other}
  expect: {spec.finalizers: [a.io/b, kubernetes], metadata.labels: {kubernetes.io/metadata.name: shop}}
  cells: [shop, Active, 60m]
- name: its name is a label and its finalizers are prefixed
  set: {metadata.name: a.b, spec.finalizers: [mine]}
  causes: [metadata.name Invalid, spec.finalizers Invalid]
- name: an update cannot remove the finalizer
  update: main
  set: {spec.finalizers: null}
  expect: {spec.finalizers: [kubernetes]}
- name: finalize changes the finalizers and not the status
  update: finalize
  set: {spec.finalizers: null, status.phase: Terminating}
  expect: {spec.finalizers: null, status.phase: Active}
- name: only a deleted namespace is terminating
  update: status
  set: {status.phase: Terminating}
  causes: [status.Phase Invalid]
