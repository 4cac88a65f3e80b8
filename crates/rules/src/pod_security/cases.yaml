# Each pod with what a level, in its latest version or the one named, says of it: in full, or only the reasons.
- pod: {spec: {containers: [{name: a}]}}
  gives:
    baseline: ""
    restricted: allowPrivilegeEscalation != false, unrestricted capabilities, runAsNonRoot != true, seccompProfile
    restricted/v1.21: allowPrivilegeEscalation != false, runAsNonRoot != true, seccompProfile
    restricted/v1.18: allowPrivilegeEscalation != false, runAsNonRoot != true
    restricted/v1.7: runAsNonRoot != true (pod or container "a" must set securityContext.runAsNonRoot=true)
- pod:
    spec:
      securityContext: &safe {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers: &tame
        - {name: a, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}}
      volumes: [{name: v, emptyDir: {}}, {name: w, secret: {secretName: s}}]
  gives: {restricted: ""}
- pod:
    spec:
      initContainers: [{name: i, securityContext: {privileged: true}}]
      containers: [{name: a, securityContext: {privileged: false}}]
      ephemeralContainers: [{name: e, securityContext: {privileged: true}}]
  gives:
    privileged: ""
    baseline: privileged (containers "i", "e" must not set securityContext.privileged=true)
- pod: {spec: {hostNetwork: true, hostIPC: true, containers: *tame}}
  gives: {baseline: "host namespaces (hostNetwork=true, hostIPC=true)"}
- pod: {spec: {containers: [{name: a, ports: [{containerPort: 9, hostPort: 9}, {containerPort: 80, hostPort: 80}, {containerPort: 1}]}]}}
  gives: {baseline: 'hostPort (container "a" uses hostPorts 80, 9)'}
- pod:
    spec: {securityContext: *safe, containers: *tame, volumes: [{name: v, nfs: {server: s, path: /}}, {name: w, hostPath: {path: /}}]}
  gives:
    baseline: hostPath volumes (volume "w")
    restricted: restricted volume types (volumes "v", "w" use restricted volume types "hostPath", "nfs")
- pod:
    spec:
      containers:
        - {name: b, readinessProbe: {httpGet: {host: h.example, port: 1}}, livenessProbe: {tcpSocket: {port: 1}}}
        - {name: a, lifecycle: {preStop: {httpGet: {host: h.example, port: 1}}}}
  gives:
    baseline: probe or lifecycle host (containers "a", "b" use probe or lifecycle host "h.example")
    baseline/v1.33: ""
- pod:
    spec:
      securityContext: *safe
      containers: [{name: a, securityContext: {allowPrivilegeEscalation: false, capabilities: {add: [NET_RAW, CHOWN]}}}]
  gives:
    baseline: non-default capabilities (container "a" must not include "NET_RAW" in securityContext.capabilities.add)
    restricted/v1.21: non-default capabilities
    restricted: >-
      unrestricted capabilities (container "a" must set securityContext.capabilities.drop=["ALL"];
      container "a" must not include "CHOWN", "NET_RAW" in securityContext.capabilities.add)
- pod: {spec: {hostUsers: false, containers: [{name: a, securityContext: {procMount: Unmasked}}, {name: b, securityContext: {procMount: Default}}]}}
  gives: {baseline: 'procMount (container "a" must not set securityContext.procMount to "Unmasked")'}
- pod:
    metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined, container.apparmor.security.beta.kubernetes.io/b: localhost/p}}
    spec: {securityContext: {appArmorProfile: {type: Unconfined}}, containers: [{name: a}, {name: b}]}
  gives:
    baseline: >-
      forbidden AppArmor profiles (pod and annotation must not set AppArmor profile type to "Unconfined",
      "container.apparmor.security.beta.kubernetes.io/a="unconfined"")
- pod: {spec: {securityContext: {seLinuxOptions: {type: container_engine_t, level: s0}}, containers: [{name: a, securityContext: {seLinuxOptions: {user: u}}}]}}
  gives:
    baseline: 'seLinuxOptions (container "a" set forbidden securityContext.seLinuxOptions: user may not be set)'
    baseline/v1.30: >-
      seLinuxOptions (pod and container "a" set forbidden securityContext.seLinuxOptions: type "container_engine_t";
      user may not be set)
- pod: {spec: {securityContext: {runAsNonRoot: true, seccompProfile: {type: Unconfined}}, containers: *tame}}
  gives:
    baseline: seccompProfile (pod must not set securityContext.seccompProfile.type to "Unconfined")
    restricted: seccompProfile
    baseline/v1.18: ""
- pod: {metadata: {annotations: {container.seccomp.security.alpha.kubernetes.io/a: unconfined}}, spec: {containers: *tame}}
  gives:
    baseline: ""
    baseline/v1.18: seccompProfile (forbidden annotation container.seccomp.security.alpha.kubernetes.io/a="unconfined")
- pod: {spec: {securityContext: {sysctls: [{name: net.ipv4.tcp_rmem, value: "1"}, {name: kernel.msgmax, value: "1"}]}, containers: *tame}}
  gives:
    baseline: forbidden sysctls (kernel.msgmax)
    baseline/v1.31: forbidden sysctls (net.ipv4.tcp_rmem, kernel.msgmax)
- pod: {spec: {hostNetwork: true, securityContext: {windowsOptions: {hostProcess: true}}, containers: [{name: a}]}}
  gives: {baseline: "host namespaces, hostProcess"}
- pod: {spec: {os: {name: windows}, securityContext: {runAsNonRoot: true}, containers: [{name: a}]}}
  gives:
    restricted: ""
    restricted/v1.24: allowPrivilegeEscalation != false, unrestricted capabilities, seccompProfile
- pod: {spec: {securityContext: {runAsNonRoot: false, runAsUser: 0, seccompProfile: {type: RuntimeDefault}}, containers: *tame}}
  gives:
    restricted: >-
      runAsNonRoot != true (pod must not set securityContext.runAsNonRoot=false), runAsUser=0 (pod must not set runAsUser=0)
    restricted/v1.22: runAsNonRoot != true
