# The base has what the server would have assigned.
base:
  apiVersion: v1
  kind: Service
  metadata: {name: web}
  spec:
    type: NodePort
    selector: {app: web}
    clusterIP: 10.96.0.5
    ipFamilies: [IPv4]
    ipFamilyPolicy: SingleStack
    ports: [{name: http, port: 80, nodePort: 30080}]
cases:
- name: defaults
  expect:
    spec.clusterIPs: [10.96.0.5]
    spec.ports[0].protocol: TCP
    spec.ports[0].targetPort: 80
    spec.sessionAffinity: None
    spec.externalTrafficPolicy: Cluster
    spec.internalTrafficPolicy: Cluster
  warnings: []
  cells: [web, NodePort, 10.96.0.5, <none>, "80:30080/TCP", 60m, app=web]
- name: a name starts with a letter
  set: {metadata.name: 1web}
  causes: [metadata.name Invalid]
- name: affinity lasts three hours by default
  set: {spec.sessionAffinity: ClientIP}
  expect: {spec.sessionAffinityConfig.clientIP.timeoutSeconds: 10800}
- name: affinity lasts a day at most
  set: {spec.sessionAffinity: ClientIP, spec.sessionAffinityConfig.clientIP.timeoutSeconds: 86401}
  causes: [spec.sessionAffinityConfig.clientIP.timeoutSeconds Invalid]
- name: several ports need names and numbers of their own
  set: {"spec.ports[1]": {port: 80, nodePort: 30080, targetPort: a--b}}
  causes: ["spec.ports[1] Duplicate", "spec.ports[1].name Required", "spec.ports[1].nodePort Duplicate", "spec.ports[1].targetPort Invalid"]
- name: a number may be used once for each protocol
  set: {"spec.ports[1]": {name: quic, port: 80, nodePort: 30080, protocol: UDP}}
- name: only a headless Service may lack ports
  set: {spec.ports: null}
  causes: [spec.ports Required]
- name: a headless Service is told what it ignores
  set: {spec: {clusterIP: None, sessionAffinity: ClientIP}}
  warnings: [sessionAffinity is ignored]
- name: a NodePort Service is not headless
  set: {spec.clusterIP: None}
  causes: ["spec.clusterIPs[0] Invalid"]
- name: the list of addresses starts with clusterIP and follows the families
  set: {spec.clusterIPs: ["fd00::5"]}
  causes: [spec.clusterIPs Invalid, "spec.clusterIPs[0] Invalid"]
- name: there is one address of each family
  set: {spec.clusterIPs: [10.96.0.5, 10.96.0.6], spec.ipFamilies: [IPv4, IPv4]}
  causes: [spec.clusterIPs Invalid, "spec.ipFamilies[1] Duplicate"]
- name: an external IP does not lead to the node or its link
  set: {spec.externalIPs: [127.0.0.1, 169.254.1.1, 0.0.0.0, 224.0.0.1, "::ffff:127.0.0.1", 192.0.2.1]}
  causes: ["spec.externalIPs[0] Invalid", "spec.externalIPs[1] Invalid", "spec.externalIPs[2] Invalid", "spec.externalIPs[3] Invalid", "spec.externalIPs[4] Invalid"]
- name: the fields of load balancers are refused elsewhere
  set: {spec.loadBalancerClass: a.io/b, spec.allocateLoadBalancerNodePorts: true, spec.loadBalancerSourceRanges: [x], spec.healthCheckNodePort: 30001}
  causes: [spec.loadBalancerClass Forbidden, spec.allocateLoadBalancerNodePorts Forbidden, spec.LoadBalancerSourceRanges Forbidden, "spec.LoadBalancerSourceRanges[0] Invalid", spec.healthCheckNodePort Invalid]
- name: source ranges may come from an annotation
  set: {spec.type: LoadBalancer, "metadata.annotations[service.beta.kubernetes.io/load-balancer-source-ranges]": "10.0.0.0/8, x"}
  causes: ["metadata.annotations[service.beta.kubernetes.io/load-balancer-source-ranges] Invalid"]
- name: an alias has no address
  set: {spec.type: ExternalName}
  causes: [spec.clusterIPs Forbidden, spec.ipFamilies Forbidden, spec.ipFamilyPolicy Forbidden, spec.externalName Required]
- name: an update that leaves out assigned values keeps them
  update: main
  set: {spec.clusterIP: null, spec.clusterIPs: null, "spec.ports[0].nodePort": null}
  expect: {spec.clusterIP: 10.96.0.5, spec.clusterIPs: [10.96.0.5], "spec.ports[0].nodePort": 30080}
- name: a node port may move to another port
  update: main
  set: {spec.ports: [{name: http, port: 80}, {name: https, port: 443, nodePort: 30080}]}
  expect: {"spec.ports[0].nodePort": null}
- name: the address does not change
  update: main
  set: {spec.clusterIP: 10.96.0.6}
  causes: ["spec.clusterIPs[0] Invalid"]
- name: a second address may be added
  update: main
  set: {"spec.clusterIPs[1]": "fd00::5", "spec.ipFamilies[1]": IPv6, spec.ipFamilyPolicy: RequireDualStack}
- name: only a single-stack Service releases its second address
  update: main
  stored: {"spec.clusterIPs[1]": "fd00::5", spec.ipFamilyPolicy: RequireDualStack}
  set: {spec.clusterIPs: [10.96.0.5]}
  causes: [spec.ipFamilyPolicy Invalid]
- name: a new type drops what it has no use for
  update: main
  set: {spec.type: ExternalName, spec.externalName: example.com.}
  expect:
    spec: {type: ExternalName, externalName: example.com., selector: {app: web}, sessionAffinity: None, ports: [{name: http, port: 80, protocol: TCP, targetPort: 80}]}
- name: a new type does not drop what the client changed
  update: main
  set: {spec.type: ClusterIP, "spec.ports[0].nodePort": 30081}
  causes: ["spec.ports[0].nodePort Forbidden"]
- name: a load balancer keeps its class and its health check
  update: main
  stored: &balancer {spec.type: LoadBalancer, spec.externalTrafficPolicy: Local, spec.healthCheckNodePort: 30001, status.loadBalancer.ingress: [{ip: 192.0.2.1}]}
  set: {spec.healthCheckNodePort: 30002, spec.loadBalancerClass: a.io/b}
  causes: [spec.healthCheckNodePort Forbidden, spec.loadBalancerClass Invalid]
- name: a former load balancer loses its status
  update: main
  stored: *balancer
  set: {spec.type: NodePort}
  expect: {status.loadBalancer: {}, spec.healthCheckNodePort: null, spec.allocateLoadBalancerNodePorts: null}
- name: the table shows the balancer's addresses
  update: status
  stored: *balancer
  set: {"status.loadBalancer.ingress[1]": {hostname: lb.example.com}}
  expect: {"status.loadBalancer.ingress[0].ipMode": VIP}
  cells: [web, LoadBalancer, 10.96.0.5, "192.0.2.1,lb.example.com", "80:30080/TCP", 60m, app=web]
- name: a balancer's host name is not an address and has no mode
  update: status
  stored: *balancer
  set: {status.loadBalancer.ingress: [{hostname: 192.0.2.1, ipMode: VIP}]}
  causes: ["status.loadBalancer.ingress[0].hostname Invalid", "status.loadBalancer.ingress[0].ipMode Forbidden"]
- name: only a load balancer has addresses in its status
  update: status
  set: {status.loadBalancer.ingress: [{ip: 192.0.2.1}]}
  causes: [status.loadBalancer.ingress Forbidden]
