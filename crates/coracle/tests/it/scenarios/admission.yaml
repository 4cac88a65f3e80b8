- rule: A new node is not ready until it says so
  send: POST /api/v1/nodes
  body: {metadata: {name: a}}
  expect: {spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}}
- {send: PATCH /api/v1/nodes/a, body: {spec: {taints: null}}, expect: {spec: {taints: null}}}

- send: POST /apis/networking.k8s.io/v1/ingressclasses
  body: {metadata: {name: edge, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}, spec: {controller: a.b/c}}
- rule: An Ingress that names no class gets the default one
  send: POST /apis/networking.k8s.io/v1/namespaces/default/ingresses
  body: {metadata: {name: a}, spec: &backend {defaultBackend: {service: {name: a, port: {number: 80}}}}}
  expect: {spec: {ingressClassName: edge}}
- send: POST /apis/networking.k8s.io/v1/namespaces/default/ingresses
  body: {metadata: {name: b, annotations: {kubernetes.io/ingress.class: other}}, spec: *backend}
  expect: {spec: {ingressClassName: null}}

- {send: POST /apis/storage.k8s.io/v1/storageclasses, body: {metadata: {name: another}, provisioner: a}}
- send: POST /apis/storage.k8s.io/v1/storageclasses
  body: {metadata: {name: usual, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: a}
- rule: A claim gets the default class and is protected
  send: POST ~/persistentvolumeclaims
  body: {metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  expect: {metadata: {finalizers: [kubernetes.io/pvc-protection]}, spec: {storageClassName: usual}}
- rule: An empty class is a choice
  send: POST ~/persistentvolumeclaims
  body: {metadata: {name: b}, spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}
  expect: {spec: {storageClassName: ""}}
- {send: PATCH ~/persistentvolumeclaims/a/status, body: {status: {phase: Bound}}}
- rule: A claim grows only if its class allows it
  send: PATCH ~/persistentvolumeclaims/a
  body: {spec: {resources: {requests: {storage: 2Gi}}}}
  code: 403
- {send: PATCH /apis/storage.k8s.io/v1/storageclasses/usual, body: {allowVolumeExpansion: true}}
- {send: PATCH ~/persistentvolumeclaims/a, body: {spec: {resources: {requests: {storage: 2Gi}}}}}
- send: POST ~/limitranges
  body: {metadata: {name: a}, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 2Gi}}]}}
- {send: PATCH ~/persistentvolumeclaims/a, body: {spec: {resources: {requests: {storage: 3Gi}}}}, code: 403}
