base:
  apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata: {name: csi-1}
  spec: {attacher: csi.example.com, nodeName: one, source: {persistentVolumeName: disk}}
cases:
- name: there is one source
  set: {spec.source.inlineVolumeSpec: {}}
  causes: [spec.source Forbidden]
- name: an inline volume is a CSI volume that nothing binds
  set: {spec.source: {inlineVolumeSpec: {accessModes: [ReadWriteOnce], hostPath: {path: /a}, storageClassName: fast}}}
  causes: [spec.source.inlineVolumeSpec.csi Required, spec.source.inlineVolumeSpec.storageClassName Forbidden]
- name: the spec is fixed
  update: main
  set: {spec.nodeName: two}
  causes: [spec Invalid]
- name: the status leaves metadata alone and has no error codes
  update: status
  set: {status: {attached: true, detachError: {message: busy, errorCode: 8}}, metadata.labels.a: b}
  expect: {status.detachError.errorCode: null, metadata.labels: null}
  cells: [csi-1, csi.example.com, disk, one, true, 60m]
- name: an error is short
  update: status
  set: {status.attachError.message: {repeat: x, times: 1025}}
  causes: [status.attachError.message TooLong]
