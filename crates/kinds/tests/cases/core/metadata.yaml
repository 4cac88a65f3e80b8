# The rules that hold for the metadata of every kind.
base: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
cases:
- name: a name is required
  set: {metadata.name: null}
  causes: [metadata.name Required]
- name: names follow the kind's rule
  set: {metadata.name: Settings, metadata.generateName: a_b-}
  causes: [metadata.name Invalid, metadata.generateName Invalid]
- name: a prefix may end in a dash, and an annotation's domain may have capitals
  set: {metadata.generateName: web-, "metadata.annotations[Example.com/a]": any text}
- name: labels and annotations have qualified keys
  set: {metadata.labels.a: not valid, "metadata.annotations[a/b/c]": x}
  causes: [metadata.labels Invalid, metadata.annotations Invalid]
- name: annotations hold at most 256 KiB
  set: {metadata.annotations.a: {repeat: x, times: 262144}}
  causes: [metadata.annotations TooLong]
- name: an owner is fully named
  set: {metadata.ownerReferences: [{apiVersion: apps/}]}
  causes: [metadata.ownerReferences.apiVersion Invalid, metadata.ownerReferences.kind Invalid,
           metadata.ownerReferences.name Invalid, metadata.ownerReferences.uid Invalid]
- name: one owner at most is the controller
  set: {metadata.ownerReferences: {repeat: [{apiVersion: v1, kind: Pod, name: a, uid: a, controller: true}], times: 2}}
  causes: [metadata.ownerReferences Invalid]
- name: finalizers are standard or prefixed, and do not contradict each other
  set: {metadata.finalizers: [mine, a.io/b, orphan, foregroundDeletion]}
  causes: [metadata.finalizers Invalid, "metadata.finalizers[0] Invalid"]
- name: an update cannot change what the server controls
  update: main
  set: {metadata.uid: null, metadata.generation: 7, metadata.creationTimestamp: "2020-01-01T00:00:00Z"}
  expect: {metadata.uid: uid-1, metadata.generation: null, metadata.creationTimestamp: "2025-01-01T00:00:00Z"}
- name: an update cannot start a deletion
  update: main
  set: {metadata.deletionTimestamp: "2025-01-01T00:00:00Z", metadata.deletionGracePeriodSeconds: 1}
  causes: [metadata.deletionTimestamp Invalid, metadata.deletionGracePeriodSeconds Invalid]
- name: an object that is being deleted takes no new finalizer
  update: main
  stored: {metadata.deletionTimestamp: "2025-01-01T00:00:00Z", metadata.finalizers: [a.io/a]}
  set: {metadata.deletionTimestamp: null, metadata.finalizers: [a.io/b]}
  causes: [metadata.finalizers Forbidden]
