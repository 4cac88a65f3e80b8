an applier owns values, items and empty objects, with defaults for missing keys:
  - apply: a
    with:
      metadata: {creationTimestamp: null, labels: {l: v}}
      spec: {containers: [{name: c, resources: {}, env: [], ports: [{containerPort: 80}]}]}
      status: {phase: Running}
    owners:
      a:
        - metadata.labels.l
        - spec.containers.k:{name:c}
        - spec.containers.k:{name:c}.name
        - spec.containers.k:{name:c}.ports.k:{containerPort:80,protocol:TCP}
        - spec.containers.k:{name:c}.ports.k:{containerPort:80,protocol:TCP}.containerPort
        - spec.containers.k:{name:c}.resources

changing another's field is a conflict unless forced:
  - {apply: a, with: {spec: {hostname: h, containers: [{name: c, image: i}]}}}
  - {update: u, with: {spec: {hostname: h, subdomain: s, containers: [{name: c, image: i}]}}}
  - apply: b
    with: {spec: {subdomain: t}}
    error: 'Apply failed with 1 conflict: conflict with "u" using v1: .spec.subdomain'
  - apply: b
    with: {spec: {hostname: i, subdomain: t, containers: [{name: c, image: j}]}}
    error: |-
      Apply failed with 3 conflicts: conflicts with "a":
      - .spec.hostname
      - .spec.containers[name="c"].image
      conflicts with "u" using v1:
      - .spec.subdomain
  - apply: b
    force: true
    with: {spec: {hostname: i, subdomain: t}}
    owners:
      a: ["spec.containers.k:{name:c}", "spec.containers.k:{name:c}.image", "spec.containers.k:{name:c}.name"]
      b: [spec.hostname, spec.subdomain]

a shared field goes with its last owner:
  - {apply: a, with: {spec: {hostname: h}}}
  - {apply: b, with: {spec: {hostname: h}}, owners: {a: [spec.hostname], b: [spec.hostname]}, times: [[b, null], [a, 1]]}
  - {apply: a, with: {}, object: {/spec/hostname: h}, owners: {b: [spec.hostname]}}
  - {apply: b, with: {}, object: {/spec/hostname: null}, owners: {}}

an abandoned item takes the fields of others with it:
  - {apply: a, with: {spec: {containers: [{name: c}, {name: d}]}}}
  - {update: u, with: {spec: {containers: [{name: c}, {name: d, image: i}]}}}
  - apply: a
    with: {spec: {containers: [{name: c}]}}
    object: {/spec/containers: [{name: c}]}
    owners: {a: ["spec.containers.k:{name:c}", "spec.containers.k:{name:c}.name"]}

an object stays while anybody owns a field of it:
  - {apply: a, with: {spec: {securityContext: {runAsUser: 1}, dnsConfig: {searches: [s]}}}}
  - {apply: b, with: {spec: {securityContext: {fsGroup: 2}}}}
  - {apply: a, with: {}, object: {/spec: {securityContext: {fsGroup: 2}}}}

an atomic map is one field:
  - {apply: a, with: {spec: {nodeSelector: {k: v}}}}
  - apply: b
    with: {spec: {nodeSelector: {l: w}}}
    error: 'Apply failed with 1 conflict: conflict with "a": .spec.nodeSelector'
  - {apply: b, force: true, with: {spec: {nodeSelector: {l: w}}}, object: {/spec/nodeSelector: {l: w}}}

applied items take their order, and the others keep their place:
  - {update: u, with: {metadata: {finalizers: [s, a, t, b]}}}
  - {apply: a, with: {metadata: {finalizers: [a, c, b]}}, object: {/metadata/finalizers: [s, a, t, c, b]}}
  - {apply: a, with: {metadata: {finalizers: [b, a]}}, object: {/metadata/finalizers: [s, t, b, a]}}

null leaves a map that others fill:
  - {apply: a, with: {metadata: {labels: {l: v}}}}
  - {apply: b, with: {metadata: {labels: null}}, object: {/metadata/labels: {l: v}}}

a configuration must fit the schema:
  - apply: a
    with: {spec: {containers: [{name: c, imag: i}]}}
    error: 'failed to create typed patch object: .spec.containers[name="c"].imag: field not declared in schema'
  - apply: a
    with: {spec: {tolerations: [{key: 1}]}}
    error: "failed to create typed patch object: .spec.tolerations[0].key: expected string, got number"
  - apply: a
    with: {spec: {volumes: [{name: v}, {name: v}]}}
    error: 'failed to create typed patch object: .spec.volumes: duplicate entries for key [name="v"]'
  - {apply: a, with: {metadata: {managedFields: []}}, error: metadata.managedFields must be nil}
  - apply: a
    with: {kind: Node}
    error: 'invalid object type: expected apiVersion "v1" and kind "Pod", got "v1" and "Node"'

kubectl inherits what it applied from the client and nobody changed, and keeps the annotation true:
  - update: kubectl-client-side-apply
    with:
      metadata:
        annotations:
          kubectl.kubernetes.io/last-applied-configuration: '{"apiVersion":"v1","spec":{"hostname":"h","subdomain":"s"}}'
      spec: {hostname: h, subdomain: drifted}
  - apply: other
    with: {spec: {hostname: i}}
    error: 'Apply failed with 1 conflict: conflict with "kubectl-client-side-apply" using v1: .spec.hostname'
  - apply: kubectl
    with: {spec: {hostname: i, subdomain: t}}
    error: 'Apply failed with 1 conflict: conflict with "kubectl-client-side-apply" using v1: .spec.subdomain'
  - apply: kubectl
    with: {metadata: {annotations: null}, spec: {hostname: i}}
    object:
      /metadata/annotations:
        kubectl.kubernetes.io/last-applied-configuration: |
          {"apiVersion":"v1","kind":"Pod","metadata":{"name":"x"},"spec":{"hostname":"i"}}

an applier may change its version:
  - apiVersion: autoscaling/v1
    kind: HorizontalPodAutoscaler
    apply: a
    with: {spec: {maxReplicas: 3, targetCPUUtilizationPercentage: 50}}
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    converted: {spec: {maxReplicas: 3, metrics: [{type: Resource}]}}
    apply: b
    with: {spec: {metrics: []}}
    error: 'Apply failed with 1 conflict: conflict with "a": .spec.targetCPUUtilizationPercentage'
  - {apply: a, with: {spec: {maxReplicas: 3}}, object: {/spec: {maxReplicas: 3}}, owners: {a: [spec.maxReplicas]}}

without a schema, objects are divided and lists are not:
  - apiVersion: example.test/v1
    kind: Widget
    apply: a
    with: {spec: {map: {k: 1}, list: [1]}}
    owners: {a: [spec, spec.list, spec.map, spec.map.k]}
  - {apply: b, with: {spec: {map: {k: 1.0, l: 2}}}, object: {/spec/map/l: 2}}
  - {apply: b, with: {spec: {map: text}}, error: 'Apply failed with 1 conflict: conflict with "a": .spec.map'}
