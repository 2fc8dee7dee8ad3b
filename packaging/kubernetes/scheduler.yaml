# For kube-scheduler --config. With the aggregator on the scheduler's own loopback,
# use http://127.0.0.1:7470/kubernetes and drop enableHTTPS and tlsConfig.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
extenders:
  - urlPrefix: https://nodecast.example.com:7470/kubernetes
    prioritizeVerb: prioritize
    # To refuse nodes of the band avoid outright, while any other fits:
    #filterVerb: filter
    # A node to avoid loses 180 points; the most that an emptier node can gain is 100.
    weight: 2
    nodeCacheCapable: true
    # Pods still schedule when nodecast is down, each after at most this wait.
    ignorable: true
    httpTimeout: 500ms
    enableHTTPS: true
    tlsConfig:
      caFile: /etc/kubernetes/nodecast/ca.pem # without it, kube-scheduler verifies nothing
      # The aggregator's http.client_ca_file must hold this certificate or its CA.
      certFile: /etc/kubernetes/nodecast/scheduler.pem
      keyFile: /etc/kubernetes/nodecast/scheduler.key
