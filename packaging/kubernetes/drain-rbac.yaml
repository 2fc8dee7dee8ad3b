# The rights of drain-hook. They let their holder empty any node, so keep the kubeconfig to root.
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodecast-drain, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodecast-drain}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodecast-drain}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodecast-drain}
subjects:
  - {kind: ServiceAccount, name: nodecast-drain, namespace: kube-system}
