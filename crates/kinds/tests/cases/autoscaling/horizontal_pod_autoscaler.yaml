base:
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: web}
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}
cases:
- name: the default is to aim for 80% of the CPU, and version 1's annotations are dropped
  set: {"metadata.annotations[autoscaling.alpha.kubernetes.io/metrics]": "[]"}
  expect: {spec.behavior: null, metadata.annotations: null}
  cells: [web, Deployment/web, "cpu: <unknown>/80%", "1", 5, 0, 60m]
- name: a behavior is filled in, and loses its tolerance
  set: {spec.behavior.scaleDown.tolerance: "0.1"}
  expect:
    spec.behavior.scaleDown: {selectPolicy: Max, policies: [{type: Percent, value: 100, periodSeconds: 15}]}
    spec.behavior.scaleUp.stabilizationWindowSeconds: 0
    spec.behavior.scaleUp.policies[0]: {type: Pods, value: 4, periodSeconds: 15}
- name: a behavior is within its bounds
  set: {spec.behavior.scaleUp: {stabilizationWindowSeconds: 3601, selectPolicy: Any, policies: [{periodSeconds: 1801}]}}
  causes:
  - spec.behavior.scaleUp.stabilizationWindowSeconds Invalid
  - spec.behavior.scaleUp.selectPolicy NotSupported
  - spec.behavior.scaleUp.policies[0].type NotSupported
  - spec.behavior.scaleUp.policies[0].value Invalid
  - spec.behavior.scaleUp.policies[0].periodSeconds Invalid
- name: it does not scale to zero
  set: {spec.minReplicas: 0}
  causes: [spec.minReplicas Invalid, spec.metrics Forbidden]
- name: the bounds are in order and the target has a group
  set: {spec.minReplicas: 6, spec.scaleTargetRef.apiVersion: v1}
  causes: [spec.maxReplicas Invalid, spec.scaleTargetRef.apiVersion Invalid]
- name: a ReplicationController needs no group
  set: {spec.scaleTargetRef: {kind: ReplicationController, name: web}}
- name: a metric has the one source that its type names
  set:
    spec.metrics:
    - {}
    - {type: Object, pods: &pods {metric: {name: hits}, target: {type: AverageValue, averageValue: 1k}}}
    - {type: Pods, pods: *pods, resource: {}}
  causes:
  - spec.metrics[0].type Required
  - spec.metrics[0].type NotSupported
  - spec.metrics[1].object Required
  - spec.metrics[2].resource Forbidden
- name: each source has a positive target of its own sort
  set:
    spec.metrics:
    - {type: Object, object: {describedObject: {kind: Service}, metric: {name: a}, target: {type: Value}}}
    - {type: External, external: {metric: {name: a/b}, target: {type: Value, value: "1", averageValue: "0"}}}
    - {type: Pods, pods: {metric: {name: a}, target: {type: Total, value: "1"}}}
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 1, averageValue: "1"}}}
    - {type: ContainerResource, containerResource: {name: power, target: {type: Utilization}}}
  causes:
  - spec.metrics[0].object.describedObject.name Required
  - spec.metrics[0].object.target.averageValue Required
  - spec.metrics[1].external.metric.name Invalid
  - spec.metrics[1].external.target.value Forbidden
  - spec.metrics[1].external.target.averageValue Invalid
  - spec.metrics[2].pods.target.type Invalid
  - spec.metrics[2].pods.target.averageValue Required
  - spec.metrics[3].resource.target.averageValue Forbidden
  - spec.metrics[4].containerResource.name Invalid
  - spec.metrics[4].containerResource.container Required
  - spec.metrics[4].containerResource.target.averageUtilization Required
- name: the table pairs the first two metrics with their values
  update: status
  stored:
    spec.metrics:
    - {type: External, external: *pods}
    - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}
    - {type: Pods, pods: *pods}
  set: {status: {currentReplicas: 2, currentMetrics: [{type: External, external: {current: {averageValue: "7"}}}]}}
  cells: [web, Deployment/web, "7/1k (avg), memory: <unknown>/1Gi + 1 more...", "1", 5, 2, 60m]
- name: counts are not negative
  update: status
  set: {status.desiredReplicas: -1}
  causes: [status.desiredReplicas Invalid]
