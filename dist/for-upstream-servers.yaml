# Apply this to a cluster of upstream's, and `coracle join` works there. See docs/upstream-nodes.md.
# A node's service proxy, DNS, network policy and ingress act as the user system:coracle:network.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "coracle:network"}
rules:
- {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses, ingresses, networkpolicies, servicecidrs]
  verbs: [list, watch]
- {apiGroups: [""], resources: [services/status], verbs: [update]}
- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "coracle:network"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "coracle:network"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:coracle:network"}
---
# DNS makes the Service kube-dns if the cluster has none.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: kube-system, name: "coracle:network"}
rules:
- {apiGroups: [""], resources: [services], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: kube-system, name: "coracle:network"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "coracle:network"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:coracle:network"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "coracle:act-as-network"}
rules:
- {apiGroups: [""], resources: [users], resourceNames: ["system:coracle:network"], verbs: [impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "coracle:act-as-network"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "coracle:act-as-network"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
