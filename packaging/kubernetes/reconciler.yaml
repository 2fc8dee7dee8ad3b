# Runs the reconciler in the cluster. Apply reconciler-rbac.yaml, build the Containerfile
# beside this file, set the image and the server below, and make the secret:
#   kubectl -n kube-system create secret generic nodecast --from-file=read.token --from-file=ca.pem
apiVersion: apps/v1
kind: Deployment
metadata: {name: nodecast-reconciler, namespace: kube-system}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: nodecast-reconciler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodecast-reconciler}
    spec:
      serviceAccountName: nodecast-reconciler
      containers:
        - name: reconciler
          image: registry.example.com/nodecast
          args:
            - kubernetes
            - reconcile
            - --server=https://nodecast.example.com:7470
            - --ca=/secret/ca.pem
            - --token-file=/secret/read.token
          volumeMounts:
            - {name: secret, mountPath: /secret, readOnly: true}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: secret, secret: {secretName: nodecast}}
