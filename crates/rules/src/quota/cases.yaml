# Objects, and what quotas with various limits and scopes count of them. `foreign` limits are not about this kind.
- kind: v1 Pod
  objects:
    - spec:
        priorityClassName: high
        overhead: {cpu: 50m}
        initContainers: [{resources: {requests: {cpu: "1"}}}]
        containers:
          - resources: {requests: {cpu: 100m, memory: 1Gi, hugepages-2Mi: 4Mi, a.io/gpu: "2"}, limits: {memory: 2Gi}}
          - resources: {requests: {memory: 512Mi, ephemeral-storage: 1G}}
    - spec:
        activeDeadlineSeconds: 5
        affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {namespaceSelector: {}}}]}}
      status: {qosClass: BestEffort}
    - {spec: {containers: [{resources: {requests: {cpu: "9"}}}]}, status: {phase: Succeeded}}
  counts:
    - {used: count/pods=3 pods=2, foreign: services limits.a.io/gpu a.io/gpu requests.storage}
    - {used: cpu=1050m limits.cpu=0 limits.memory=2Gi memory=1536Mi requests.ephemeral-storage=1G}
    - {used: hugepages-2Mi=4Mi requests.a.io/gpu=2 requests.b.io/gpu=0 requests.hugepages-2Mi=4Mi}
    - {used: cpu=0 pods=1, spec: {scopes: [Terminating, BestEffort, CrossNamespacePodAffinity]}}
    - {used: cpu=1050m pods=1, spec: {scopes: [NotTerminating, NotBestEffort, PriorityClass]}}
    - {used: pods=0, spec: {scopes: [Terminating, NotBestEffort]}}
    - {used: pods=0, spec: {scopes: [VolumeAttributesClass]}}
    - {used: count/pods=1, spec: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}}}
    - {used: count/pods=2, spec: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: NotIn, values: [high]}]}}}
    - {used: count/pods=2, spec: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: DoesNotExist}]}}}
- kind: v1 Pod
  objects:
    - spec: {containers: [{name: shrinking, resources: {requests: {cpu: "1"}, limits: {cpu: "2"}}}]}
      status: {containerStatuses: [{name: shrinking, resources: {requests: {cpu: "3"}, limits: {cpu: "4"}}}]}
  counts: [{used: limits.cpu=4 requests.cpu=3}]
- kind: v1 Service
  objects:
    - spec: {type: ClusterIP, ports: [{port: 1}]}
    - spec: {type: NodePort, ports: [{port: 1}, {port: 2}]}
    - spec: {type: LoadBalancer, ports: [{port: 1}]}
    - spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 1}, {port: 2, nodePort: 30000}]}
  counts:
    - {used: count/services=4 services=4 services.loadbalancers=2 services.nodeports=4}
    - {used: count/services=0, spec: {scopes: [BestEffort]}}
- kind: v1 PersistentVolumeClaim
  objects:
    - spec: {storageClassName: gold, volumeAttributesClassName: fast, resources: {requests: {storage: 1Gi}}}
      status: {allocatedResources: {storage: 2Gi}, currentVolumeAttributesClassName: slow}
    - spec: {resources: {requests: {storage: 1Gi}}}
  counts:
    - {used: persistentvolumeclaims=2 requests.storage=3Gi}
    - used: gold.storageclass.storage.k8s.io/persistentvolumeclaims=1 gold.storageclass.storage.k8s.io/requests.storage=2Gi
    - {used: requests.storage=2Gi, spec: {scopeSelector: {matchExpressions: [{scopeName: VolumeAttributesClass, operator: In, values: [slow]}]}}}
- kind: resource.k8s.io/v1 ResourceClaim
  objects:
    - spec:
        devices:
          requests:
            - exactly: {deviceClassName: a, allocationMode: ExactCount, count: 2}
            - firstAvailable: [{deviceClassName: a, count: 3}, {deviceClassName: a, count: 1}, {deviceClassName: b, allocationMode: All}]
  counts:
    - used: a.deviceclass.resource.k8s.io/devices=5 b.deviceclass.resource.k8s.io/devices=32 count/resourceclaims.resource.k8s.io=1
- kind: v1 Secret
  objects: [{}, {}]
  counts: [{used: count/secrets=2 secrets=2, foreign: configmaps}, {used: count/secrets=0, spec: {scopes: [BestEffort]}}]
- {kind: batch/v1 Job, objects: [{}], counts: [{used: count/jobs.batch=1, foreign: jobs count/jobs}]}
- {kind: v1 Event, objects: [{}], counts: [{used: "", foreign: count/events}]}
