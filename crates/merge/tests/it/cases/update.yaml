a creator owns what it added, containers included, but not the name or the status:
  - update: a
    with:
      metadata: {uid: u, labels: {l: v}, finalizers: [f]}
      spec: {containers: [{name: c, args: [p], ports: [{containerPort: 80, protocol: TCP}]}], nodeSelector: {k: v}}
      status: {phase: Pending}
    owners:
      a:
        - metadata.finalizers
        - metadata.finalizers.v:f
        - metadata.labels
        - metadata.labels.l
        - spec.containers
        - spec.containers.k:{name:c}
        - spec.containers.k:{name:c}.args
        - spec.containers.k:{name:c}.name
        - spec.containers.k:{name:c}.ports
        - spec.containers.k:{name:c}.ports.k:{containerPort:80,protocol:TCP}
        - spec.containers.k:{name:c}.ports.k:{containerPort:80,protocol:TCP}.containerPort
        - spec.containers.k:{name:c}.ports.k:{containerPort:80,protocol:TCP}.protocol
        - spec.nodeSelector

a change takes the field, and only a change or an addition renews the time:
  - {update: a, with: {spec: {hostname: h, subdomain: s, nodeName: m}}}
  - update: b
    with: {spec: {hostname: other, subdomain: s, nodeName: m}}
    owners: {a: [spec.nodeName, spec.subdomain], b: [spec.hostname]}
  - {update: a, with: {spec: {hostname: other, subdomain: s}}, times: [[a, 1], [b, 2]]}
  - {update: a, with: {spec: {hostname: other, subdomain: t}}, times: [[b, 2], [a, 4]]}
  - {update: c, with: {spec: {subdomain: t}}, owners: {a: [spec.subdomain]}}

a subresource has its own entry, and ignores what it discards:
  - {update: a, with: {spec: {hostname: h, containers: [{name: c}]}}}
  - update: a
    subresource: status
    with: {spec: {hostname: other}, status: {phase: Running}}
    submits: [{}]
    owners:
      a: [spec.containers, "spec.containers.k:{name:c}", "spec.containers.k:{name:c}.name", spec.hostname]
      a/status: [status.phase]

a subresource can ignore all but a few paths:
  - {apply: a, with: {spec: {containers: [{name: c}]}}}
  - update: b
    subresource: resize
    with: {spec: {hostname: h, containers: [{name: c, image: i, resources: {}}]}}
    owners:
      a: ["spec.containers.k:{name:c}", "spec.containers.k:{name:c}.name"]
      b/resize: ["spec.containers.k:{name:c}.resources"]

items that repeat a key are one piece:
  - update: a
    with: {spec: {volumes: [{name: v, emptyDir: {}}, {name: v}]}}
    owners: {a: [spec.volumes, "spec.volumes.k:{name:v}"]}
  - update: b
    with: {spec: {volumes: [{name: v}]}}
    owners: {a: [spec.volumes], b: ["spec.volumes.k:{name:v}", "spec.volumes.k:{name:v}.name"]}

a client may set the entries, in any spelling:
  - {update: a, with: {spec: {hostname: h}}}
  - update: a
    with: {spec: {hostname: h}}
    submits:
      - {manager: empty, operation: Update, apiVersion: v1, fieldsType: FieldsV1}
      - {manager: b, operation: Apply, apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {"f:lost": {}}}
      - {manager: b, operation: Apply, apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {'k:{"z": 1, "a": 2}': {}, "x:": {}}}
    owners: {b: ["k:{a:2,z:1}"]}

entries that are not valid are passed over:
  - {update: a, with: {spec: {hostname: h}}}
  - update: a
    with: {spec: {hostname: h}}
    submits: [{manager: b, operation: Update, apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {spec: {}}}]
    owners: {a: [spec.hostname]}
  - {update: a, with: {spec: {hostname: h}}, submits: [{manager: b}], owners: {a: [spec.hostname]}}

a cleared object is not tracked until it is applied to:
  - {update: a, with: {spec: {hostname: h}}}
  - {update: a, with: {spec: {hostname: i}}, submits: [{}], owners: {}}
  - {update: a, with: {spec: {hostname: j}}, owners: {}}
  - {apply: b, with: {spec: {subdomain: s}}, owners: {b: [spec.subdomain], before-first-apply: [spec.hostname]}}

an entry of another version loses the field that means the same:
  - {apiVersion: v1, kind: Event, update: a, with: {message: m, reason: r, type: Normal}}
  - apiVersion: events.k8s.io/v1
    kind: Event
    converted: {note: m, reason: r, type: Normal}
    update: b
    with: {note: other, reason: other, type: Normal}
    owners: {a: [type], b: [note, reason]}
