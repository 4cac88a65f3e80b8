# What `kubeadm init` and `kubeadm token create` leave in a cluster, as far as `coracle join` needs it.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Secret
  metadata: {namespace: kube-system, name: bootstrap-token-abcdef}
  type: bootstrap.kubernetes.io/token
  stringData: {token-id: abcdef, token-secret: 0123456789abcdef, usage-bootstrap-authentication: "true"}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {namespace: kube-public, name: cluster-info}
  rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {namespace: kube-public, name: cluster-info}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-info}
  subjects: [{kind: User, name: "system:anonymous"}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: ask-for-certificates}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-bootstrapper"}
  subjects: [{kind: Group, name: "system:bootstrappers"}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: approve-first-certificates}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:nodeclient"}
  subjects: [{kind: Group, name: "system:bootstrappers"}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: approve-renewals}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"}
  subjects: [{kind: Group, name: "system:nodes"}]
