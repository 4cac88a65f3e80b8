base:
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: web}
  spec:
    tls: [{hosts: ["*.example.com"]}]
    rules:
    - host: a.example.com
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]
cases:
- name: the table names three hosts
  set: {spec.rules: [{host: a}, {host: b}, {host: c}, {host: d}]}
  cells: [web, <none>, "a,b,c + 1 more...", "", "80, 443", 60m]
- name: an Ingress leads somewhere
  set: {spec.rules: null}
  causes: [spec Invalid]
- name: a host is a name, with a wildcard only at its start
  set: {spec.rules: [{host: 192.0.2.1}, {host: a.*.com}]}
  causes: ["spec.rules[0].host Invalid", "spec.rules[1].host Invalid"]
- name: a prefix is in normal form
  set: {"spec.rules[0].http.paths[0].path": /a/..}
  causes: ["spec.rules[0].http.paths[0].path Invalid"]
- name: a path has a type
  set: {"spec.rules[0].http.paths[0].pathType": null}
  causes: ["spec.rules[0].http.paths[0].pathType Required"]
- name: a port has a name or a number, not both
  set: {spec.defaultBackend.service: {name: web, port: {name: http, number: 80}}}
  causes: [spec.defaultBackend Invalid]
- name: the old annotation gets a warning
  set: {"metadata.annotations[kubernetes.io/ingress.class]": a}
  warnings: [deprecated]
- name: a new Ingress has one class
  set: &classes {"metadata.annotations[kubernetes.io/ingress.class]": a, spec.ingressClassName: b}
  causes: [annotations.kubernetes.io/ingress.class Invalid]
- name: an existing one may have two
  update: main
  set: *classes
  expect: {metadata.generation: 2}
- name: a status has valid addresses
  update: status
  set: {status.loadBalancer.ingress: [{ip: a}]}
  causes: ["status.loadBalancer.ingress[0].ip Invalid"]
