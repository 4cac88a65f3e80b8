# Each is the spec of pods that are created, placed, run and deleted, at its size and at ten times that.
- what: Containers
  size: 10
  script: |
    "containers":[<[{"name":"c$i","image":"a"}]>]
- what: Init containers
  size: 3
  script: |
    $containers,"initContainers":[<[{"name":"c$i","image":"a"}]>]
- what: Variables that refer to another
  size: 200
  script: |
    "containers":[{"name":"a","image":"a","env":[<[{"name":"v$i","value":"$(v1)"}]>]}]
- what: Volumes and their mounts
  size: 30
  script: |
    "volumes":[<[{"name":"v$i","emptyDir":{}}]>],
      "containers":[{"name":"a","image":"a","volumeMounts":[<[{"name":"v$i","mountPath":"/$i"}]>]}]
- what: Ports of the host
  size: 50
  script: |
    "containers":[{"name":"a","image":"a","ports":[<[{"containerPort":$i,"hostPort":$i}]>]}]
- what: Tolerations
  size: 200
  script: |
    $containers,"tolerations":[<[{"key":"k$i","operator":"Exists"}]>]
- what: Terms of a node affinity
  size: 100
  script: |
    $containers,"affinity":{"nodeAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":
      [<[{"weight":1,"preference":{"matchExpressions":[{"key":"k$i","operator":"Exists"}]}}]>]}}
- what: Terms of an anti-affinity
  size: 50
  script: |
    $containers,"affinity":{"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":
      [<[{"topologyKey":"kubernetes.io/hostname","labelSelector":{"matchLabels":{"k$i":"v"}}}]>]}}
- what: Constraints of topology spread
  size: 50
  script: |
    $containers,"topologySpreadConstraints":
      [<[{"maxSkew":1,"topologyKey":"k$i","whenUnsatisfiable":"ScheduleAnyway","labelSelector":{}}]>]
