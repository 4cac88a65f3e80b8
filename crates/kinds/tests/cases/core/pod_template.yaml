base:
  apiVersion: v1
  kind: PodTemplate
  metadata: {name: web}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: a, image: "one:1", resources: {limits: {cpu: 1}}}, {name: b, image: two}]}
cases:
- name: a template lacks the defaults that only a pod gets
  expect: {template.spec.dnsPolicy: ClusterFirst, template.spec.enableServiceLinks: null,
           "template.spec.containers[0].resources.requests": null}
  cells: [web, "a,b", "one:1,two", app=shop]
- name: a template may leave the image's spacing and host ports to admission
  set: {"template.spec.containers[0].image": " ", template.spec.hostNetwork: true, "template.spec.containers[0].ports": [{containerPort: 80}]}
- name: a template is checked as a pod, and has no ephemeral containers
  set: {template.metadata.labels.a: b c, template.spec.dnsPolicy: x, template.spec.ephemeralContainers: [{name: c, image: a}]}
  causes: [template.labels Invalid, template.spec.dnsPolicy NotSupported, template.spec.ephemeralContainers Forbidden]
- name: a changed template is a new generation, and draws its warnings
  update: main
  set: {"template.metadata.annotations[container.apparmor.security.beta.kubernetes.io/a]": unconfined}
  expect: {metadata.generation: 2}
  warnings: [deprecated since v1.30]
