# The rights of `nodecast kubernetes reconcile` and `remove`.
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodecast-reconciler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodecast-reconciler}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodecast-reconciler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodecast-reconciler}
subjects:
  - {kind: ServiceAccount, name: nodecast-reconciler, namespace: kube-system}
---
# RBAC cannot limit a patch to some fields, so this does. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nodecast-reconciler}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: reconciler
      expression: request.userInfo.username == "system:serviceaccount:kube-system:nodecast-reconciler"
  variables:
    - name: labels
      expression: "[object, oldObject].map(n, n.metadata.?labels.orValue({}))"
    - name: taints
      expression: >-
        [object, oldObject].map(n, n.spec.?taints.orValue([]).filter(t, t.key != "nodecast/risk" || t.effect != "PreferNoSchedule"))
  validations:
    - message: nodecast may change only its own label and its PreferNoSchedule taint
      expression: >-
        variables.labels.all(l, l.all(k, k == "nodecast/risk" || variables.labels[0][?k] == variables.labels[1][?k]))
        && variables.taints[0] == variables.taints[1]
        && object.spec.?unschedulable == oldObject.spec.?unschedulable
        && object.metadata.?annotations == oldObject.metadata.?annotations
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nodecast-reconciler}
spec: {policyName: nodecast-reconciler, validationActions: [Deny]}
