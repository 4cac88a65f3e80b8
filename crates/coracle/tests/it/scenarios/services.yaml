- rule: The server's own Service has the first address, and leads to the server
  send: GET ~/services/kubernetes
  expect: {spec: {clusterIP: 10.96.0.1, ports: [{port: 443}]}}
- rule: A Service gets an address, with its family and a record
  send: POST ~/services
  body: {metadata: {name: web, finalizers: [example.com/hold]}, spec: {ports: [{port: 80}]}}
  expect: {spec: {clusterIP: "*10.96.*", ipFamilies: [IPv4], ipFamilyPolicy: SingleStack}}
  remember: {web: /spec/clusterIP}
- send: GET /apis/networking.k8s.io/v1/ipaddresses/$web
  expect: {spec: {parentRef: {resource: services, namespace: default, name: web}}}
- send: POST ~/services
  body: {metadata: {name: twin}, spec: {clusterIP: $web, ports: [{port: 80}]}}
  code: 422
  expect: {details: {causes: [{field: spec.clusterIPs, message: "*already allocated*"}]}}
- rule: An update that leaves the address out keeps it
  send: PUT ~/services/web
  body: {metadata: {name: web, finalizers: [example.com/hold]}, spec: {ports: [{port: 81}]}}
  expect: {spec: {clusterIPs: [$web], ipFamilies: [IPv4]}}
- {send: POST ~/endpoints, body: {metadata: {name: web}}}
- {send: DELETE ~/services/web}
- rule: The address and the Endpoints go only when the Service is gone
  send: GET /apis/networking.k8s.io/v1/ipaddresses/$web
- {send: PATCH ~/services/web, body: {metadata: {finalizers: null}}}
- {send: GET /apis/networking.k8s.io/v1/ipaddresses/$web, code: 404}
- {send: GET ~/endpoints/web, code: 404}

- {send: POST ~/services, body: {metadata: {name: a}, spec: {clusterIP: 10.97.0.9, ports: [{port: 80}]}}, code: 422}
- {send: POST ~/services, body: {metadata: {name: a}, spec: {clusterIP: 10.96.0.0, ports: [{port: 80}]}}, code: 422}
- {send: POST /apis/networking.k8s.io/v1/servicecidrs, body: {metadata: {name: more}, spec: {cidrs: [10.97.0.0/24]}}}
- rule: Another ServiceCIDR can be used at once
  send: POST ~/services
  body: {metadata: {name: a}, spec: {clusterIP: 10.97.0.9, ports: [{port: 80}]}}
- send: POST /apis/networking.k8s.io/v1/ipaddresses
  body: {metadata: {name: 10.96.0.9}, spec: {parentRef: {resource: gateways, name: edge}}}
- rule: An address that something else has recorded is taken
  send: POST ~/services
  body: {metadata: {name: b}, spec: {clusterIP: 10.96.0.9, ports: [{port: 80}]}}
  code: 422

- send: POST ~/services
  body: {metadata: {name: b}, spec: {ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6], ports: [{port: 80}]}}
  code: 422
  expect: {details: {causes: [{field: spec.ipFamilyPolicy}, {field: "spec.ipFamilies[0]"}]}}
- send: POST ~/services
  body: {metadata: {name: b}, spec: {clusterIP: "fd00::9", ports: [{port: 80}]}}
  code: 422
  expect: {details: {causes: [{field: "spec.clusterIPs[0]"}]}}
- rule: A headless Service without a selector has both families
  send: POST ~/services
  body: {metadata: {name: b}, spec: {clusterIP: None}}
  expect: {spec: {ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv4, IPv6]}}
- {send: PATCH ~/services/b, body: {spec: {ipFamilyPolicy: SingleStack}}, expect: {spec: {ipFamilies: [IPv4]}}}

- rule: A dry run shows values that nobody gets
  send: POST ~/services?dryRun=All
  body: {metadata: {name: c}, spec: {type: NodePort, ports: [{port: 80}]}}
  expect: {spec: {clusterIP: 10.96.0.0, ports: [{nodePort: 32769}]}}
- send: POST ~/services?dryRun=All
  body: {metadata: {name: c}, spec: {type: NodePort, ports: [{name: a, port: 1, nodePort: -1}, {name: b, port: 2}]}}
  expect: {spec: {ports: [{nodePort: -1}, {nodePort: 1}]}}
- send: POST ~/services?dryRun=All
  body: {metadata: {name: c}, spec: {type: NodePort, clusterIP: 10.96.0.7, ports: [{port: 80, nodePort: 30007}]}}
- send: POST ~/services
  body: {metadata: {name: C}, spec: {type: NodePort, clusterIP: 10.96.0.7, ports: [{port: 80, nodePort: 30007}]}}
  code: 422
- rule: Neither a dry run nor a refusal keeps anything, and two protocols of one port share a node port
  send: POST ~/services
  body:
    metadata: {name: c}
    spec:
      type: LoadBalancer
      clusterIP: 10.96.0.7
      externalTrafficPolicy: Local
      healthCheckNodePort: 30008
      ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP, nodePort: 30007}]
  expect: {spec: {ports: [{nodePort: 30007}, {nodePort: 30007}]}}
- send: POST ~/services
  body: {metadata: {name: d}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30008}]}}
  code: 422
  expect: {details: {causes: [{field: "spec.ports[0].nodePort", message: "*already allocated*"}]}}
- send: POST ~/services
  body: {metadata: {name: d}, spec: {type: NodePort, ports: [{port: 80, nodePort: 80}]}}
  code: 422
  expect: {message: "*30000-32767*"}
- {send: PATCH ~/services/c, body: {spec: {type: ExternalName, externalName: example.com}}}
- rule: A change of type gives back what the new type does not use
  send: POST ~/services
  body:
    metadata: {name: d}
    spec:
      type: LoadBalancer
      clusterIP: 10.96.0.7
      allocateLoadBalancerNodePorts: false
      ports: [{name: a, port: 1, nodePort: 30007}, {name: b, port: 2, nodePort: 30008}, {name: c, port: 3}]
  expect: {spec: {ports: [{nodePort: 30007}, {nodePort: 30008}, {nodePort: null}]}}
- {send: PATCH ~/services/c, body: {spec: {type: ClusterIP, externalName: null}}, expect: {spec: {clusterIP: "*10.9*"}}}
- send: POST ~/services
  body: &doomed {metadata: {name: e, labels: {x: "1"}}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30009}]}}
  remember: {doomed: /metadata/uid}
- {send: POST ~/services, body: {metadata: {name: f, labels: {x: "1"}}, spec: {ports: [{port: 80}]}}}
- {send: DELETE ~/services?labelSelector=x, body: {preconditions: {uid: $doomed}}, code: 409}
- {rule: A deletecollection that fails midway gives back what it has deleted, send: POST ~/services, body: *doomed}
