base:
  apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  metadata: {name: web}
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}
cases:
- name: it has the defaults and the table of the stored form
  expect: {spec.targetCPUUtilizationPercentage: 80, metadata.annotations: null}
  cells: [web, Deployment/web, "cpu: <unknown>/80%", "1", 5, 0, 60m]
- name: causes name the fields of the stored form
  set: {spec.targetCPUUtilizationPercentage: 0}
  causes: ["spec.metrics[0].resource.target.averageUtilization Invalid"]
- name: every source of a metric survives in its annotation
  set:
    metadata.annotations: &metrics
      autoscaling.alpha.kubernetes.io/metrics: "[\
        {\"type\":\"Pods\",\"pods\":{\"metricName\":\"a\",\"targetAverageValue\":\"1k\",\
        \"selector\":{\"matchLabels\":{\"Verb\":\"GET\"}}}},\
        {\"type\":\"Object\",\"object\":{\"target\":{\"kind\":\"Service\",\"name\":\"b\",\"apiVersion\":\"v1\"},\
        \"metricName\":\"c\",\"targetValue\":\"2\"}},\
        {\"type\":\"Resource\",\"resource\":{\"name\":\"memory\",\"targetAverageValue\":\"1Gi\"}},\
        {\"type\":\"ContainerResource\",\"containerResource\":{\"name\":\"cpu\",\"targetAverageUtilization\":3,\
        \"container\":\"d\"}},\
        {\"type\":\"External\",\"external\":{\"metricName\":\"e\",\"targetValue\":\"4\"}}]"
  expect: {metadata.annotations: *metrics, spec.targetCPUUtilizationPercentage: null}
  cells: [web, Deployment/web, "<unknown>/1k, <unknown>/2 + 3 more...", "1", 5, 0, 60m]
- name: an annotation that cannot be read is dropped
  set:
    metadata.annotations:
      autoscaling.alpha.kubernetes.io/metrics: '[{"pods": 1}]'
      autoscaling.alpha.kubernetes.io/behavior: "{"
  expect: {metadata.annotations: null}
- name: a behavior is read in either case and then filled in
  set:
    metadata.annotations[autoscaling.alpha.kubernetes.io/behavior]:
      '{"ScaleUp": {"policies": [{"Type": "Pods", "value": 1, "PeriodSeconds": 2}]}}'
  expect:
    metadata.annotations[autoscaling.alpha.kubernetes.io/behavior]: "{\
      \"ScaleUp\":{\"StabilizationWindowSeconds\":0,\"SelectPolicy\":\"Max\",\
      \"Policies\":[{\"Type\":\"Pods\",\"Value\":1,\"PeriodSeconds\":2}],\"Tolerance\":null},\
      \"ScaleDown\":{\"StabilizationWindowSeconds\":null,\"SelectPolicy\":\"Max\",\
      \"Policies\":[{\"Type\":\"Percent\",\"Value\":100,\"PeriodSeconds\":15}],\"Tolerance\":null}}"
- name: a behavior is checked before it is filled in
  set: {"metadata.annotations[autoscaling.alpha.kubernetes.io/behavior]": '{"ScaleUp": {}}'}
  causes: [spec.behavior.scaleUp.policies Required]
- name: the current use shows in an annotation too
  update: status
  set: {status.currentCPUUtilizationPercentage: 7}
  expect:
    metadata.annotations[autoscaling.alpha.kubernetes.io/current-metrics]:
      '[{"type":"Resource","resource":{"name":"cpu","currentAverageUtilization":7,"currentAverageValue":"0"}}]'
  cells: [web, Deployment/web, "cpu: 7%/80%", "1", 5, 0, 60m]
- name: the annotations of the status belong to the status
  update: main
  stored:
    metadata.annotations: &conditions
      autoscaling.alpha.kubernetes.io/conditions: '[{"type":"AbleToScale","status":"True","lastTransitionTime":null}]'
  set: {metadata.annotations: null}
  expect: {metadata.annotations: *conditions}
