- {send: POST ~/serviceaccounts, body: {metadata: {name: web}}}
- send: POST ~/pods
  body:
    metadata: {name: own}
    spec:
      nodeName: n1
      serviceAccountName: web
      imagePullSecrets: [{name: pull}]
      initContainers: [{name: i, image: a, envFrom: [{secretRef: {name: whole}}, {configMapRef: {name: whole}}]}]
      containers:
      - name: a
        image: a
        env:
        - {name: A, valueFrom: {secretKeyRef: {name: key, key: k}}}
        - {name: B, valueFrom: {configMapKeyRef: {name: key, key: k}}}
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  remember: {own: /metadata/uid}
- send: POST ~/pods
  body:
    metadata: {name: foreign}
    spec: {nodeName: n2, serviceAccountName: web, containers: [{name: a, image: a, envFrom: [{secretRef: {name: other}}]}]}
  remember: {foreign: /metadata/uid}
- send: POST /api/v1/persistentvolumes
  body:
    metadata: {name: disk}
    spec:
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Gi}
      claimRef: {namespace: default, name: data}
      csi:
        driver: d
        volumeHandle: h
        nodeStageSecretRef: {namespace: kube-system, name: stage}
        controllerPublishSecretRef: {namespace: kube-system, name: attach}
- send: POST ~/persistentvolumeclaims
  body: {metadata: {name: data}, spec: {volumeName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}

- rule: A node may ask for whatever its pods refer to
  send: GET ~/secrets/whole
  headers: &n1 {impersonate-user: "system:node:n1", impersonate-group: "system:nodes"}
  code: 404
- {send: GET ~/secrets/key, headers: *n1, code: 404}
- {send: GET ~/secrets?fieldSelector=metadata.name=pull, headers: *n1}
- {send: GET ~/configmaps/whole, headers: *n1, code: 404}
- {send: GET ~/configmaps/key, headers: *n1, code: 404}
- {send: GET ~/configmaps/kube-root-ca.crt, headers: *n1, code: 404}
- {send: GET ~/persistentvolumeclaims/data, headers: *n1}
- {send: "GET ~/persistentvolumeclaims?fieldSelector=metadata.name%3Ddata", headers: *n1}
- {send: GET ~/persistentvolumeclaims, headers: *n1, code: 403}
- {send: GET /api/v1/persistentvolumes/disk, headers: *n1}
- {send: GET /api/v1/namespaces/kube-system/secrets/stage, headers: *n1, code: 404}
- {send: GET /api/v1/pods?fieldSelector=spec.nodeName=n1, headers: *n1, expect: {items: [{metadata: {name: own}}]}}
- {send: GET /api/v1/services, headers: *n1}
- {rule: And for nothing else, send: GET ~/secrets/other, headers: *n1, code: 403}
- {send: GET ~/secrets, headers: *n1, code: 403}
- {send: GET /api/v1/secrets?fieldSelector=metadata.name=whole, headers: *n1, code: 403}
- {send: GET /api/v1/namespaces/kube-system/secrets/whole, headers: *n1, code: 403}
- {send: GET /api/v1/namespaces/kube-system/secrets/attach, headers: *n1, code: 403}
- {send: DELETE ~/secrets/whole, headers: *n1, code: 403}
- {send: GET ~/pods/foreign, headers: *n1, code: 403}
- {send: GET ~/pods/own/log, headers: *n1, code: 403}
- {send: GET /api/v1/pods?fieldSelector=spec.nodeName!=n1, headers: *n1, code: 403}
- {send: GET /api/v1/nodes, headers: *n1, code: 403}
- {rule: The name alone is no node, send: GET ~/secrets/whole, headers: {impersonate-user: "system:node:n1"}, code: 403}

- {send: POST /api/v1/nodes, headers: *n1, body: {metadata: {name: n2}}, code: 403}
- {send: POST /api/v1/nodes, headers: *n1, body: {metadata: {name: n1, labels: {node-role.kubernetes.io/a: b}}}, code: 403}
- send: POST /api/v1/nodes
  headers: *n1
  body: {metadata: {name: n1, labels: {kubernetes.io/os: linux, node.kubernetes.io/a: b, rack: "1"}}}
  remember: {node: /metadata/uid, first: /metadata/resourceVersion}
- {send: PATCH /api/v1/nodes/n1, body: {metadata: {labels: {node-restriction.kubernetes.io/zone: low}}}}
- rule: A node can neither set nor shed a label that workloads rely on, by its status either
  send: PATCH /api/v1/nodes/n1/status
  headers: *n1
  body: {metadata: {labels: {node-restriction.kubernetes.io/zone: null}}}
  code: 403
- rule: A stale copy is a conflict
  send: PUT /api/v1/nodes/n1
  headers: *n1
  body: {metadata: {name: n1, resourceVersion: $first}}
  code: 409
- {send: PATCH /api/v1/nodes/n1, headers: *n1, body: {spec: {taints: null}}, code: 403}
- {send: DELETE /api/v1/nodes/n1, headers: *n1, code: 403}
- send: POST /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases
  headers: *n1
  body: {metadata: {name: n2}}
  code: 403
- {send: POST /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases, headers: *n1, body: {metadata: {name: n1}}}
- {send: PATCH ~/persistentvolumeclaims/data/status, headers: *n1, body: {status: {capacity: {storage: 2Gi}}}}
- {send: PATCH ~/persistentvolumeclaims/data/status, headers: *n1, body: {status: {phase: Lost}}, code: 403}

- {send: PATCH ~/pods/own/status, headers: *n1, body: {status: {phase: Running}}}
- {send: PATCH ~/pods/own/status, headers: *n1, body: {metadata: {labels: {app: db}}}, code: 403}
- {send: PATCH ~/pods/foreign/status, headers: *n1, body: {status: {phase: Failed}}, code: 403}
- {send: DELETE ~/pods/foreign, headers: *n1, code: 403}
- {send: POST ~/pods/foreign/eviction, headers: *n1, body: {metadata: {name: foreign}}, code: 403}
- send: POST ~/pods
  headers: *n1
  body: {metadata: {name: new}, spec: {nodeName: n1, serviceAccountName: web, containers: [{name: a, image: a}]}}
  code: 403
- rule: A mirror pod refers to nothing
  send: POST ~/pods
  headers: *n1
  body:
    metadata: &mirror
      name: mirror
      annotations: {kubernetes.io/config.mirror: a}
      ownerReferences: [{apiVersion: v1, kind: Node, name: n1, uid: $node, controller: true}]
    spec: {nodeName: n1, containers: [{name: a, image: a, envFrom: [{configMapRef: {name: other}}]}]}
  code: 403
- {send: POST ~/pods, headers: *n1, body: {metadata: *mirror, spec: {nodeName: n1, containers: [{name: a, image: a}]}}}

- rule: A node gets only tokens that are bound to its pods, for the audiences that they ask for
  send: POST ~/serviceaccounts/web/token
  headers: *n1
  body: {spec: {boundObjectRef: &bound {apiVersion: v1, kind: Pod, name: own, uid: $own}}}
- {send: POST ~/serviceaccounts/web/token, headers: *n1, body: {}, code: 403}
- {send: POST ~/serviceaccounts/web/token, headers: *n1, body: {spec: {audiences: [vault], boundObjectRef: *bound}}, code: 403}
- send: POST ~/serviceaccounts/web/token
  headers: *n1
  body: {spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: foreign, uid: $foreign}}}
  code: 403

- {send: DELETE ~/pods/own?gracePeriodSeconds=0, headers: *n1}
- {rule: Access goes with the pod, send: GET ~/secrets/whole, headers: *n1, code: 403}
