- rule: A pod needs its service account
  send: POST ~/pods
  body: {metadata: {name: a}, spec: {serviceAccountName: none, containers: &one [{name: a, image: a}]}}
  code: 403
- {send: POST ~/serviceaccounts, body: {metadata: {name: default}, imagePullSecrets: [{name: registry}]}}
- rule: A plain pod gets its account, a token, a priority and tolerations
  send: POST ~/pods
  body: {metadata: {name: plain}, spec: {containers: *one}}
  expect:
    spec:
      serviceAccountName: default
      serviceAccount: default
      imagePullSecrets: [{name: registry}]
      containers: [{volumeMounts: [{mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]}]
      volumes: [{name: "*kube-api-access-*", projected: {sources: [{serviceAccountToken: {path: token}}, {}, {}]}}]
      priority: 0
      preemptionPolicy: PreemptLowerPriority
      tolerations: [{key: node.kubernetes.io/not-ready, tolerationSeconds: 300}, {key: node.kubernetes.io/unreachable}]
- rule: An update that leaves out what admission gave keeps it
  send: PATCH ~/pods/plain
  body: {spec: {priority: null, preemptionPolicy: null, tolerations: null}}
  expect: {spec: {priority: 0, tolerations: [{}, {}]}}
- send: POST ~/pods?dryRun=All
  body: {metadata: {name: a}, spec: {automountServiceAccountToken: false, tolerations: [{operator: Exists}], containers: *one}}
  expect: {spec: {volumes: null, tolerations: [{key: null}]}}
- rule: A mirror pod has no account and no secrets
  send: POST ~/pods?dryRun=All
  body: {metadata: &mirror {name: a, annotations: {kubernetes.io/config.mirror: a}}, spec: {nodeName: a, containers: *one}}
  expect: {spec: {serviceAccountName: null, volumes: null}}
- send: POST ~/pods
  body: {metadata: *mirror, spec: {nodeName: a, containers: &reader [{name: a, image: a, envFrom: [{secretRef: {name: a}}]}]}}
  code: 403
- send: POST ~/serviceaccounts
  body: {metadata: {name: strict, annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}}
- rule: An account may restrict its pods to the secrets that it lists
  send: POST ~/pods
  body: &strict {metadata: {name: strict}, spec: {serviceAccountName: strict, containers: *reader}}
  code: 403
- {send: PATCH ~/serviceaccounts/strict, body: {secrets: [{name: a}]}}
- {send: POST ~/pods, body: *strict}
- send: PATCH ~/pods/strict/ephemeralcontainers
  body: {spec: {ephemeralContainers: [{name: b, image: a, envFrom: [{secretRef: {name: b}}]}]}}
  code: 403

- {send: POST ~/pods, body: {metadata: {name: a}, spec: {priorityClassName: none, containers: *one}}, code: 403}
- {send: POST ~/pods, body: {metadata: {name: a}, spec: {priority: 5, containers: *one}}, code: 403}
- send: POST ~/pods?dryRun=All
  body: {metadata: {name: a}, spec: {priorityClassName: system-node-critical, containers: *one}}
  expect: {spec: {priority: 2000001000}}
- {send: DELETE /apis/scheduling.k8s.io/v1/priorityclasses/system-node-critical, code: 403}
- send: POST /apis/scheduling.k8s.io/v1/priorityclasses
  body: {metadata: {name: usual}, value: 7, globalDefault: true, preemptionPolicy: Never}
- {send: POST /apis/scheduling.k8s.io/v1/priorityclasses, body: {metadata: {name: b}, globalDefault: true}, code: 403}
- {send: PATCH /apis/scheduling.k8s.io/v1/priorityclasses/usual, body: {description: Still the default}}
- send: POST ~/pods?dryRun=All
  body: {metadata: {name: a}, spec: {containers: *one}}
  expect: {spec: {priorityClassName: usual, priority: 7, preemptionPolicy: Never}}

- {send: POST ~/pods, body: {metadata: {name: a}, spec: {runtimeClassName: vm, containers: *one}}, code: 403}
- {send: POST ~/pods, body: {metadata: {name: a}, spec: {overhead: {cpu: 1}, containers: *one}}, code: 403}
- send: POST /apis/node.k8s.io/v1/runtimeclasses
  body:
    metadata: {name: vm}
    handler: vm
    overhead: {podFixed: {cpu: 100m}}
    scheduling: {nodeSelector: {kind: metal}, tolerations: [{operator: Exists, effect: NoExecute}]}
- rule: A RuntimeClass adds overhead and placement, and a toleration that another covers is dropped
  send: POST ~/pods?dryRun=All
  body: {metadata: {name: a}, spec: {runtimeClassName: vm, containers: *one}}
  expect: {spec: {overhead: {cpu: 100m}, nodeSelector: {kind: metal}, tolerations: [{key: null}]}}
- send: POST ~/pods
  body: {metadata: {name: a}, spec: {runtimeClassName: vm, nodeSelector: {kind: other}, containers: *one}}
  code: 403

- send: POST ~/limitranges
  body:
    metadata: {name: limits}
    spec:
      limits:
        - {type: Container, min: {cpu: 100m}, defaultRequest: {cpu: 250m}, default: {cpu: 1}, maxLimitRequestRatio: {cpu: 4}}
        - {type: Pod, max: {cpu: 2}}
- rule: A LimitRange gives defaults and says so
  send: POST ~/pods
  body: {metadata: {name: limited}, spec: {containers: *one}}
  expect:
    metadata:
      annotations: {kubernetes.io/limit-ranger: "LimitRanger plugin set: cpu request for container a; cpu limit for container a"}
    spec: {containers: [{resources: {requests: {cpu: 250m}, limits: {cpu: "1"}}}]}
- send: POST ~/pods
  body: {metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 50m}}}]}}
  code: 403
  expect: {message: "*but request is 50m, cpu max limit to request ratio per Container is 4, but provided ratio is 20.0*"}
- rule: Init containers count one at a time, and sidecars together with the rest
  send: POST ~/pods?dryRun=All
  body: {metadata: {name: a}, spec: {initContainers: [{name: b, image: a}, {name: c, image: a}], containers: *one}}
- send: POST ~/pods
  body:
    metadata: {name: a}
    spec:
      initContainers: [{name: b, image: a, restartPolicy: Always}, {name: c, image: a, restartPolicy: Always}]
      containers: *one
  code: 403
  expect: {message: "*maximum cpu usage per Pod is 2, but limit is 3*"}
- send: PATCH ~/pods/limited/resize
  headers: {content-type: application/strategic-merge-patch+json}
  body: {spec: {containers: [{name: a, resources: {requests: {cpu: 2}, limits: {cpu: 3}}}]}}
  code: 403
