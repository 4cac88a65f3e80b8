base:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    serviceAccountName: default
    containers: [{name: main, image: busybox}]
cases:
- name: each source has its defaults, and no source is an empty folder
  set:
    spec.volumes:
    - {name: a}
    - {name: b, secret: {secretName: s}}
    - {name: c, projected: {sources: [{serviceAccountToken: {path: t}}]}}
    - {name: d, rbd: {monitors: [m], image: i}}
    - {name: e, hostPath: {path: /a}}
  expect:
    spec.volumes[0].emptyDir: {}
    spec.volumes[1].secret.defaultMode: 420
    spec.volumes[2].projected: {defaultMode: 420, sources: [{serviceAccountToken: {path: t, expirationSeconds: 3600}}]}
    spec.volumes[3].rbd: {monitors: [m], image: i, pool: rbd, user: admin, keyring: /etc/ceph/keyring}
    spec.volumes[4].hostPath.type: ""
- name: a volume has a unique name and one source
  set: {spec.volumes: [{name: a}, {name: a}, {name: b, emptyDir: {}, hostPath: {path: /a}}]}
  causes: ["spec.volumes[1].name Duplicate", "spec.volumes[2].hostPath Forbidden"]
- name: no path leads out of its folder
  set:
    spec.volumes:
    - {name: a, hostPath: {path: /a/../b}}
    - {name: b, configMap: {name: c, items: [{key: k, path: ../x}, {key: k, path: /x}, {key: k, path: ..data, mode: 512}]}}
    - {name: c, downwardAPI: {items: [{path: a/../../b, fieldRef: {fieldPath: metadata.name}}]}}
    - {name: d, projected: {sources: [{serviceAccountToken: {path: ../t}}]}}
    - {name: e}
    spec.containers[0].volumeMounts: [{name: e, mountPath: /e, subPath: ../x}]
  causes:
  - spec.volumes[0].hostPath.path Invalid
  - spec.volumes[1].configMap.items[0].path Invalid
  - spec.volumes[1].configMap.items[1].path Invalid
  - spec.volumes[1].configMap.items[2].path Invalid
  - spec.volumes[1].configMap.items[2].mode Invalid
  - spec.volumes[2].downwardAPI.path Invalid
  - spec.volumes[3].projected.path Invalid
  - spec.containers[0].volumeMounts.subPath Invalid
- name: projections have one source each and distinct paths
  set:
    spec.volumes:
    - name: a
      projected:
        sources:
        - {secret: {name: s, items: [{key: k, path: p}]}, serviceAccountToken: {path: t, expirationSeconds: 599}}
        - downwardAPI: {items: [{path: p, resourceFieldRef: {resource: limits.cpu}}]}
  causes:
  - spec.volumes[0].projected Invalid
  - spec.volumes[0].projected.sources[0] Forbidden
  - spec.volumes[0].projected.sources[0].serviceAccountToken.expirationSeconds Invalid
  - spec.volumes[0].projected.sources[1].downwardAPI.resourceFieldRef.containerName Required
- name: outside storage is named in full
  set:
    spec.volumes:
    - {name: a, nfs: {server: s, path: relative}}
    - {name: b, iscsi: {targetPortal: p, iqn: iqn.x, lun: 256, chapAuthSession: true}}
    - {name: c, fc: {targetWWNs: [a], wwids: [b]}}
    - {name: d, gcePersistentDisk: {}}
    - {name: e, azureDisk: {diskName: d, diskURI: /subscriptions/a}}
    - {name: f, flexVolume: {driver: d, options: {K8s.io/a: b}}}
    - {name: g, csi: {driver: a_b}}
    - {name: h, quobyte: {registry: "a:1,b", volume: v}}
    - {name: i, flocker: {}}
    - {name: j, cephfs: {}}
  causes:
  - spec.volumes[0].nfs.path Invalid
  - spec.volumes[1].iscsi.iqn Invalid
  - spec.volumes[1].iscsi.lun Invalid
  - spec.volumes[1].iscsi.secretRef Required
  - spec.volumes[2].fc.targetWWNs Invalid
  - spec.volumes[2].fc.lun Required
  - spec.volumes[3].persistentDisk.pdName Required
  - spec.volumes[4].azureDisk.diskURI NotSupported
  - spec.volumes[5].flexVolume.options[K8s.io/a] Invalid
  - spec.volumes[6].csi.driver Invalid
  - spec.volumes[7].quobyte.registry Invalid
  - spec.volumes[8].flocker Required
  - spec.volumes[9].cephfs.monitors Required
- name: an ephemeral volume has the template of a claim that nothing else names
  set:
    spec.volumes:
    - name: a
      ephemeral:
        volumeClaimTemplate:
          metadata: {name: x}
          spec: {accessModes: [ReadWriteOncePod, ReadWriteOnce], dataSource: {kind: Secret, name: s}}
    - {name: b, persistentVolumeClaim: {claimName: web-a}}
  causes:
  - spec.volumes[0].ephemeral.volumeClaimTemplate.metadata.name Forbidden
  - spec.volumes[0].ephemeral.volumeClaimTemplate.spec.accessModes Forbidden
  - spec.volumes[0].ephemeral.volumeClaimTemplate.spec.resources[storage] Required
  - spec.volumes[0].ephemeral.volumeClaimTemplate.spec.dataSource Invalid
  - spec.volumes[1].persistentVolumeClaim.claimName Invalid
- name: a mount names a volume, has its own path and options that it may use
  set:
    spec.volumes: [{name: a}]
    spec.containers[0].volumeMounts:
    - {name: b, mountPath: /a}
    - {name: a, mountPath: /a, subPath: x, subPathExpr: z, mountPropagation: Bidirectional, recursiveReadOnly: Enabled}
  causes:
  - spec.containers[0].volumeMounts[0].name NotFound
  - spec.containers[0].volumeMounts[1].mountPath Invalid
  - spec.containers[0].volumeMounts[1].subPathExpr Invalid
  - spec.containers[0].volumeMounts.mountPropagation Forbidden
  - spec.containers[0].volumeMounts.recursiveReadOnly Forbidden
- name: a device is a claim that is not also mounted
  set:
    spec.volumes: [{name: a}, {name: b, persistentVolumeClaim: {claimName: c}}]
    spec.containers[0].volumeMounts: [{name: b, mountPath: /b}]
    spec.containers[0].volumeDevices: [{name: a, devicePath: /dev/../a}, {name: b, devicePath: /dev/b}]
  causes: ["spec.containers[0].volumeDevices[0].name Invalid", "spec.containers[0].volumeDevices[0].devicePath Invalid",
           "spec.containers[0].volumeDevices[1].name Invalid", "spec.containers[0].volumeMounts[0].name Invalid"]
