- send: POST /apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers
  body:
    metadata: {name: web}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
      maxReplicas: 5
      metrics: &metrics
      - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
      - {type: Pods, pods: {metric: {name: hits}, target: {type: AverageValue, averageValue: 1k}}}
- send: PATCH /apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/web/status
  body: {status: {currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 7}}}]}}

- rule: Version 1 shows the CPU in its fields and the rest in annotations
  send: PATCH /apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers/web
  body: {metadata: {labels: {a: b}}}
  expect:
    metadata: {annotations: {autoscaling.alpha.kubernetes.io/metrics: "*hits*"}}
    spec: {targetCPUUtilizationPercentage: 70}
    status: {currentCPUUtilizationPercentage: 7}
- rule: A write through version 1 leaves exactly as it was what it does not change
  send: GET /apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/web
  expect:
    metadata: {labels: {a: b}, annotations: null}
    spec: {metrics: *metrics}
    status: {currentMetrics: [{resource: {current: {averageUtilization: 7, averageValue: null}}}]}

- send: PATCH /apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers/web
  body: {spec: {targetCPUUtilizationPercentage: 50}}
- rule: A new target for the CPU keeps the other metrics
  send: GET /apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/web
  expect: {spec: {metrics: [{pods: {target: {averageValue: 1k}}}, {resource: {target: {averageUtilization: 50}}}]}}
- rule: Policies get their defaults when they are left out, and may not be empty
  send: PATCH /apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/web
  body: {spec: {behavior: {scaleDown: {policies: []}}}}
  code: 422
  expect: {details: {causes: [{field: spec.behavior.scaleDown.policies, reason: FieldValueRequired}]}}
