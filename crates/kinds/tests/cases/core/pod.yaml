base:
  apiVersion: v1
  kind: Pod
  metadata: {name: web, labels: {app: shop}}
  spec:
    containers: [{name: main, image: "busybox:1"}]
cases:
- name: a new pod has its defaults and is pending
  set: {status.phase: Running}
  expect:
    metadata.generation: 1
    status: {phase: Pending, qosClass: BestEffort}
    spec.containers[0]: {name: main, image: "busybox:1", imagePullPolicy: IfNotPresent, resources: {},
                         terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File}
    spec.restartPolicy: Always
    spec.dnsPolicy: ClusterFirst
    spec.schedulerName: default-scheduler
    spec.terminationGracePeriodSeconds: 30
    spec.enableServiceLinks: true
    spec.securityContext: {}
  cells: [web, 0/1, Pending, "0", 60m, <none>, <none>, <none>, <none>]
  warnings: []
- name: serviceAccount is another name for serviceAccountName
  set: {spec.serviceAccount: old}
  expect: {spec.serviceAccountName: old, spec.serviceAccount: old}
- name: a negative grace period counts as one second
  set: {spec.terminationGracePeriodSeconds: -5}
  expect: {spec.terminationGracePeriodSeconds: 1}
- name: fields of features that are off are dropped
  set:
    spec.hostnameOverride: other
    spec.volumes: [{name: model, image: {reference: a}}]
    spec.containers[0].volumeMounts: [{name: model, mountPath: /m}]
    spec.containers[0].restartPolicy: Never
    spec.containers[0].lifecycle: {stopSignal: SIGINT}
  expect:
    spec.hostnameOverride: null
    spec.volumes: null
    spec.containers[0].volumeMounts: null
    spec.containers[0].restartPolicy: null
    spec.containers[0].lifecycle: null
- name: a gated pod says so
  set: {spec.schedulingGates: [{name: a.io/quota}], spec.readinessGates: [{conditionType: a.io/up}]}
  expect: {"status.conditions[0].reason": SchedulingGated}
  cells: [web, 0/1, SchedulingGated, "0", 60m, <none>, <none>, <none>, 0/1]
- name: gates are distinct, and keep a pod from its node
  set: {spec.schedulingGates: [{name: a}, {name: a}], spec.nodeName: n1}
  causes: ["spec.schedulingGates[1] Duplicate", spec.nodeName Forbidden]
- name: a pod has a container, and no ephemeral one at first
  set: {spec.containers: null, spec.ephemeralContainers: [{name: debug, image: a}]}
  causes: [spec.containers Required, spec.ephemeralContainers Forbidden]
- name: the plain fields of the spec are checked
  set: {spec.restartPolicy: Sometimes, spec.activeDeadlineSeconds: 0, spec.hostname: a.b, spec.subdomain: A,
        spec.nodeSelector.a: b c, spec.readinessGates: [{conditionType: a b}]}
  causes: [spec.restartPolicy NotSupported, spec.activeDeadlineSeconds Invalid, spec.hostname Invalid,
           spec.subdomain Invalid, spec.nodeSelector Invalid, "spec.readinessGates[0].conditionType Invalid"]
- name: annotations with a meaning are checked
  set:
    metadata.annotations:
      kubernetes.io/config.mirror: x
      controller.kubernetes.io/pod-deletion-cost: "+1"
      scheduler.alpha.kubernetes.io/tolerations: '[{"operator": "Equal"}]'
  causes:
  - metadata.annotations[kubernetes.io/config.mirror] Invalid
  - metadata.annotations[controller.kubernetes.io/pod-deletion-cost] Invalid
  - metadata.annotations.scheduler.alpha.kubernetes.io/tolerations[0].operator Invalid
- name: the DNS policy None needs a name server
  set: {spec.dnsPolicy: None, spec.dnsConfig: {}}
  causes: [spec.dnsConfig.nameservers Required]
- name: the resolver's settings are well formed and within its limits
  set:
    spec.dnsConfig: {nameservers: [1.1.1.1, 1.1.1.2, 1.1.1.3, x], searches: [., _srv.a_b.io., a..b], options: [{}]}
    spec.hostAliases: [{ip: x, hostnames: [A]}]
  causes: [spec.dnsConfig.nameservers Invalid, "spec.dnsConfig.nameservers[3] Invalid",
           "spec.dnsConfig.searches[2] Invalid", "spec.dnsConfig.options[0] Required",
           "spec.hostAliases[0].ip Invalid", "spec.hostAliases[0].hostnames[0] Invalid"]
- name: likely mistakes draw warnings
  set:
    metadata.name: a.b
    spec.nodeSelector: {beta.kubernetes.io/os: linux}
    spec.volumes: [{name: v, configMap: {name: c, items: [{key: a, path: x}, {key: b, path: x-y}, {key: c, path: x/y}]}}]
    spec.hostAliases: [{ip: 010.0.0.1}]
    spec.imagePullSecrets: [{name: a}, {name: a}]
    spec.containers[0].resources.requests.memory: 100m
    spec.containers[0].env: [{name: A}, {name: A, value: "$(A):x"}, {name: A, value: x}]
    spec.containers[0].ports: [{containerPort: 80}, {containerPort: 80}]
  warnings: [metadata.name, deprecated since v1.14, '"x" with "x/y"', 10.0.0.1, duplicate name, fractional byte value,
             "env[2]: hides previous definition", duplicate port definition]

# Containers.
- name: a container has a name, an image and known policies
  set: {"spec.containers[1]": {name: A, image: " a", imagePullPolicy: x, terminationMessagePolicy: x}, "spec.containers[2]": {}}
  causes: ["spec.containers[1].name Invalid", "spec.containers[1].image Invalid",
           "spec.containers[1].imagePullPolicy NotSupported", "spec.containers[1].terminationMessagePolicy NotSupported",
           "spec.containers[2].name Required", "spec.containers[2].image Required"]
- name: names are unique across the lists, and only sidecars among init containers have probes
  set:
    spec.initContainers:
    - {name: main, image: a, startupProbe: {exec: {command: [a]}}}
    - {name: side, image: a, restartPolicy: Always, startupProbe: {exec: {command: [a]}}}
  causes: ["spec.initContainers[0].name Duplicate", "spec.initContainers[0].startupProbe Forbidden"]
- name: ports are valid and do not clash
  set:
    spec.containers[0].ports:
    - {name: a, containerPort: 1, hostPort: 80}
    - {name: a, containerPort: 70000, hostPort: 80}
    - {name: "123", protocol: ICMP, hostPort: 80}
  causes: ["spec.containers[0].ports[1].name Duplicate", "spec.containers[0].ports[1].containerPort Invalid",
           "spec.containers[0].ports[1].hostPort Duplicate", "spec.containers[0].ports[2].name Invalid",
           "spec.containers[0].ports[2].containerPort Required", "spec.containers[0].ports[2].protocol NotSupported"]
- name: on the host's network a port is a host port
  set: {spec.hostNetwork: true, "spec.containers[0].ports": [{containerPort: 80}]}
  expect: {"spec.containers[0].ports": [{containerPort: 80, hostPort: 80, protocol: TCP}]}
- name: on the host's network a port cannot be mapped
  set: {spec.hostNetwork: true, "spec.containers[0].ports": [{containerPort: 80, hostPort: 81}]}
  causes: ["spec.containers[0].ports[0].hostPort Invalid"]
- name: a variable has a name and one source
  set:
    spec.containers[0].env:
    - {name: "1 any.thing", valueFrom: {fieldRef: {fieldPath: "metadata.labels['a.io/b']"}}}
    - {name: a=b, value: x, valueFrom: {secretKeyRef: {name: s, key: k}}}
    - {name: c, valueFrom: {fieldRef: {fieldPath: status.phase}}}
    - {name: d, valueFrom: {fieldRef: {fieldPath: spec.colour}}}
    - {name: e, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1Mi}}}
    - {name: f, valueFrom: {configMapKeyRef: {}}}
    spec.containers[0].envFrom: [{}, {secretRef: {}}]
  causes:
  - spec.containers[0].env[1].name Invalid
  - spec.containers[0].env[1].valueFrom Invalid
  - spec.containers[0].env[2].valueFrom.fieldRef.fieldPath NotSupported
  - spec.containers[0].env[3].valueFrom.fieldRef.fieldPath Invalid
  - spec.containers[0].env[4].valueFrom.resourceFieldRef.divisor Invalid
  - spec.containers[0].env[5].valueFrom.configMapKeyRef.name Invalid
  - spec.containers[0].env[5].valueFrom.configMapKeyRef.key Required
  - spec.containers[0].envFrom Invalid
  - spec.containers[0].envFrom[1].secretRef.name Required
- name: a probe has default timings
  set: {"spec.containers[0].livenessProbe": {httpGet: {port: http}}}
  expect:
    spec.containers[0].livenessProbe: {httpGet: {port: http, path: /, scheme: HTTP}, timeoutSeconds: 1,
                                       periodSeconds: 10, successThreshold: 1, failureThreshold: 3}
- name: a probe or a hook has one valid action
  set:
    spec.containers[0].livenessProbe: {exec: {}, grpc: {port: 1}, successThreshold: 2}
    spec.containers[0].readinessProbe: {terminationGracePeriodSeconds: 1, periodSeconds: -1}
    spec.containers[0].lifecycle: {postStart: {tcpSocket: {port: 0}}, preStop: {sleep: {seconds: 31}}}
  causes:
  - spec.containers[0].livenessProbe.exec.command Required
  - spec.containers[0].livenessProbe.grpc Forbidden
  - spec.containers[0].livenessProbe.successThreshold Invalid
  - spec.containers[0].readinessProbe Required
  - spec.containers[0].readinessProbe.terminationGracePeriodSeconds Invalid
  - spec.containers[0].readinessProbe.periodSeconds Invalid
  - spec.containers[0].lifecycle.postStart.tcpSocket.port Invalid
  - spec.containers[0].lifecycle.preStop.sleep Invalid

# Resources.
- name: requests default to limits, which makes a pod guaranteed
  set: {"spec.containers[0].resources.limits": {cpu: "0.0001", memory: 1Gi}}
  expect: {"spec.containers[0].resources.requests": {cpu: 1m, memory: 1Gi}, status.qosClass: Guaranteed}
- name: one container without limits makes a pod burstable
  set: {"spec.containers[0].resources.limits": {cpu: 1, memory: 1Gi}, spec.initContainers: [{name: i, image: a}]}
  expect: {status.qosClass: Burstable}
- name: amounts suit their resource
  set:
    spec.containers[0].resources:
      requests: {cpu: 2, a.io/gpu: 1}
      limits: {cpu: 1, memory: -1, pods: 1, a.io/fpga: 500m, hugepages-2Mi: 3Mi}
  causes:
  - spec.containers[0].resources.requests Invalid
  - spec.containers[0].resources.limits Required
  - spec.containers[0].resources.limits[memory] Invalid
  - spec.containers[0].resources.limits[pods] Invalid
  - spec.containers[0].resources.limits[a.io/fpga] Invalid
  - spec.containers[0].resources.limits[hugepages-2Mi] Invalid
  - spec.containers[0].resources.requests[memory] Invalid
  - spec.containers[0].resources.requests[pods] Invalid
  - spec.containers[0].resources.requests[a.io/fpga] Invalid
  - spec.containers[0].resources.requests[hugepages-2Mi] Invalid
- name: huge pages come with cpu or memory
  set: {"spec.containers[0].resources.limits": {hugepages-2Mi: 2Mi}}
  causes: ["spec.containers[0].resources Forbidden"]
- name: the pod's requests default to the peak of its containers, sidecars included
  set:
    spec.resources.limits: {cpu: 8, memory: 1Gi}
    spec.containers[0].resources.requests.cpu: 1
    spec.initContainers:
    - {name: side, image: a, restartPolicy: Always, resources: {requests: {cpu: 1}}}
    - {name: once, image: a, resources: {requests: {cpu: 3}}}
  expect: {spec.resources.requests: {cpu: "4", memory: 1Gi}, status.qosClass: Burstable}
- name: the pod's resources cover those of its containers
  set:
    spec.resources: {requests: {cpu: 1, ephemeral-storage: 1}, limits: {cpu: 1}}
    spec.containers[0].resources.limits.cpu: 2
  causes: ["spec.resources.requests[cpu] Invalid", "spec.resources.requests[ephemeral-storage] NotSupported",
           "spec.resources.containers[0][cpu].limits Invalid"]
- name: a container uses the pod's claims, each once
  set:
    spec.resourceClaims: [{name: gpu, resourceClaimName: a}, {name: gpu}]
    spec.containers[0].resources.claims: [{name: gpu, request: a}, {name: gpu, request: b}, {name: gpu}, {name: other}]
  causes: ["spec.resourceClaims[1].name Duplicate", "spec.resourceClaims[1] Invalid",
           "spec.containers[0].resources.claims[2] Duplicate", "spec.containers[0].resources.claims[3] NotFound"]
- name: a pod that never restarts cannot restart to resize
  set: {spec.restartPolicy: Never, "spec.containers[0].resizePolicy": [{resourceName: cpu, restartPolicy: RestartContainer}]}
  causes: ["spec.containers[0].resizePolicy Invalid"]

# Placement.
- name: matchLabelKeys become requirements on the pod's own labels
  set:
    spec.topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app, none]}
    spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution:
    - {topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [app]}
  expect:
    spec.topologySpreadConstraints[0].labelSelector.matchExpressions: [{key: app, operator: In, values: [shop]}]
    spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].labelSelector.matchExpressions:
    - {key: app, operator: NotIn, values: [shop]}
- name: spread constraints are distinct and consistent
  set:
    spec.topologySpreadConstraints:
    - {maxSkew: 0, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, minDomains: 2, matchLabelKeys: [app]}
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [app],
       labelSelector: {matchLabels: {app: shop}}}
  causes:
  - spec.topologySpreadConstraints[0].maxSkew Invalid
  - spec.topologySpreadConstraints[0].minDomains Invalid
  - spec.topologySpreadConstraints[0].matchLabelKeys Forbidden
  - spec.topologySpreadConstraints[0].{topologyKey, whenUnsatisfiable} Duplicate
  - spec.topologySpreadConstraints[1][0] Invalid
- name: affinity terms are well formed
  set:
    spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 101
      preference: {matchExpressions: [{key: a, operator: Gt}], matchFields: [{key: spec.x, operator: In, values: [a]}]}
    spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution:
    - {topologyKey: a, labelSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}}
  causes:
  - spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight Invalid
  - spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].preference.matchExpressions[0].values Required
  - spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].preference.matchFields[0].key Invalid
  - spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].labelSelector.matchExpressions[0].values Forbidden
- name: a toleration's operator and effect suit its other fields
  set: {spec.tolerations: [{}, {key: a, operator: Exists, value: b}, {key: a, tolerationSeconds: 1}, {key: a, effect: x}]}
  causes: ["spec.tolerations[0].operator Invalid", "spec.tolerations[1].operator Invalid",
           "spec.tolerations[2].effect Invalid", "spec.tolerations[3].effect NotSupported"]

# Security.
- name: identities and profiles are valid
  set:
    spec.securityContext: {runAsUser: -1, supplementalGroups: [2147483648], seLinuxChangePolicy: MountOption,
                           seccompProfile: {type: Localhost}, appArmorProfile: {type: Unconfined, localhostProfile: a}}
    spec.containers[0].securityContext: {privileged: true, allowPrivilegeEscalation: false, procMount: Unmasked}
  causes: [spec.securityContext.runAsUser Invalid, "spec.securityContext.supplementalGroups[0] Invalid",
           spec.securityContext.seLinuxChangePolicy NotSupported,
           spec.securityContext.seccompProfile.localhostProfile Required,
           spec.securityContext.appArmorProfile.localhostProfile Invalid,
           "spec.containers[0].securityContext Invalid", "spec.containers[0].securityContext.procMount Invalid"]
- name: a sysctl cannot reach into a namespace of the host
  set:
    spec.hostNetwork: true
    spec.hostIPC: true
    spec.securityContext.sysctls: [{name: net/core/somaxconn}, {name: kernel.shmmax}, {name: vm.a}, {name: vm.a}, {name: A}]
  causes: ["spec.securityContext.sysctls[0].name Invalid", "spec.securityContext.sysctls[1].name Invalid",
           "spec.securityContext.sysctls[3].name Duplicate", "spec.securityContext.sysctls[4].name Invalid"]
- name: a pod with its own users shares no namespace with the host
  set: {spec.hostUsers: false, spec.hostNetwork: true, spec.hostPID: true, spec.shareProcessNamespace: true}
  causes: [spec.hostNetwork Forbidden, spec.HostPID Forbidden, spec.securityContext.shareProcessNamespace Invalid]
- name: an AppArmor annotation becomes the field
  set: {"metadata.annotations[container.apparmor.security.beta.kubernetes.io/main]": localhost/strict}
  expect: {"spec.containers[0].securityContext.appArmorProfile": {type: Localhost, localhostProfile: strict}}
- name: profile annotations name a container and agree with the fields
  set:
    metadata.annotations:
      container.apparmor.security.beta.kubernetes.io/other: unconfined
      container.seccomp.security.alpha.kubernetes.io/main: localhost/a
      seccomp.security.alpha.kubernetes.io/pod: docker/default
    spec.securityContext.seccompProfile.type: Unconfined
    spec.containers[0].securityContext.seccompProfile: {type: Localhost, localhostProfile: b}
  causes:
  - metadata.annotations[container.apparmor.security.beta.kubernetes.io/other] Invalid
  - spec.securityContext.seccompProfile.type Forbidden
  - spec.containers[0].securityContext.seccompProfile.localhostProfile Forbidden
- name: a windows pod has no linux settings
  set: {spec.os.name: windows, spec.hostPID: true, spec.securityContext.fsGroup: 1, "spec.containers[0].securityContext.capabilities": {}}
  causes: [spec.hostPID Forbidden, spec.securityContext.fsGroup Forbidden, "spec.containers[0].securityContext.capabilities Forbidden"]
- name: a linux pod has no windows settings, and those are checked
  set: {spec.os.name: linux, spec.securityContext.windowsOptions: {hostProcess: true, runAsUserName: 'a\b\c'}}
  causes: [spec.securityContext.windowsOptions Forbidden, spec.securityContext.windowsOptions.runAsUserName Invalid,
           spec.hostNetwork Invalid]
