base:
  apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk}
  spec:
    capacity: {storage: 1Gi}
    accessModes: [ReadWriteMany, ReadWriteOnce]
    csi: {driver: csi.example.com, volumeHandle: a}
    claimRef: {namespace: default, name: data}
cases:
- name: a new volume is pending
  expect: {status: {phase: Pending, lastPhaseTransitionTime: "2025-01-01T00:00:00Z"}}
  cells: [disk, 1Gi, "RWO,RWX", Retain, Pending, default/data, "", <unset>, "", 60m, Filesystem]
- name: the capacity is some storage and nothing else
  set: {spec.capacity: {storage: "0", cpu: "1"}}
  causes: [spec.capacity NotSupported, "spec.capacity[storage] Invalid"]
- name: a volume has a source
  set: {spec.csi: null}
  causes: [spec Required]
- name: a volume has only one source
  set: {spec.hostPath.path: /a}
  causes: [spec.csi Forbidden]
- name: a flex volume may accompany an earlier source
  set: {spec.csi: null, spec.hostPath.path: /a, spec.flexVolume.driver: a}
- name: a local volume says where it is
  set: {spec.csi: null, spec.local.path: /a/../b}
  causes: [spec.local.path Invalid, spec.nodeAffinity Required]
- name: the host's root is never recycled
  set: {spec.csi: null, spec.hostPath.path: //./, spec.persistentVolumeReclaimPolicy: Recycle}
  causes: [spec.persistentVolumeReclaimPolicy Forbidden]
- name: a driver's secrets are named in full
  set: {spec.csi.nodePublishSecretRef.name: a}
  causes: [spec.csi.nodePublishSecretRef.namespace Required]
- name: a removed driver gets its defaults and a warning
  set: {spec.csi: null, spec.rbd: {monitors: [a], image: b}}
  expect: {spec.rbd.pool: rbd}
  warnings: [non-functional]
- name: a CSI volume takes no mount options from an annotation
  set: {"metadata.annotations[volume.beta.kubernetes.io/mount-options]": ro}
  causes: [metadata.annotations.volume.beta.kubernetes.io/mount-options Forbidden]
- name: the source, the mode and the having of attributes are fixed
  update: main
  stored: {spec.volumeAttributesClassName: fast}
  set: {spec.csi.volumeHandle: b, spec.volumeMode: Block, spec.volumeAttributesClassName: null}
  causes: [spec.persistentvolumesource Forbidden, volumeMode Invalid, spec.volumeAttributesClassName Forbidden]
- name: a secret for expansion may be added
  update: main
  set: {spec.csi.controllerExpandSecretRef: {name: a, namespace: b}}
- name: affinity may move from a beta label to its successor
  update: main
  stored: &affinity
    spec.nodeAffinity.required.nodeSelectorTerms: [{matchExpressions: [{key: beta.kubernetes.io/os, operator: Exists}]}]
  set: {"spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].key": kubernetes.io/os}
- name: affinity does not change otherwise
  update: main
  stored: *affinity
  set: {"spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].key": kubernetes.io/arch}
  causes: [nodeAffinity Invalid]
- name: a new phase is given its time
  update: status
  set: {status.phase: Bound}
  expect: {status.lastPhaseTransitionTime: "2025-01-01T01:00:00Z"}
- name: the same phase keeps its time
  update: status
  set: {status.lastPhaseTransitionTime: null}
  expect: {status.lastPhaseTransitionTime: "2025-01-01T00:00:00Z"}
