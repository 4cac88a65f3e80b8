# Apply this to a cluster of Coracle's, and `kubeadm join` works with its tokens. See docs/upstream-nodes.md.
# If the cluster has its own --service-cidr or --cluster-domain, change the four lines that are marked.
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: kubeadm-config}
data:
  ClusterConfiguration: |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: ClusterConfiguration
    kubernetesVersion: v1.34.0
    networking:
      serviceSubnet: 10.96.0.0/16 # --service-cidr
      dnsDomain: cluster.local # --cluster-domain
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: kubelet-config}
data:
  kubelet: |
    apiVersion: kubelet.config.k8s.io/v1beta1
    kind: KubeletConfiguration
    # Coracle checks a node's certificate before it asks for logs or runs a command.
    serverTLSBootstrap: true
    clusterDNS: [10.96.0.10] # the tenth address of --service-cidr
    clusterDomain: cluster.local # --cluster-domain
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "coracle:kubeadm-join"}
rules:
# kubeadm looks whether its node's name is taken.
- {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "coracle:kubeadm-join"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "coracle:kubeadm-join"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:coracle"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-system, name: "coracle:kubeadm-join"}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [kubeadm-config, kubelet-config], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-system, name: "coracle:kubeadm-join"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "coracle:kubeadm-join"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:coracle"}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
