# Merge this into your Prometheus configuration. read.token and ca.pem are copies
# of those in the aggregator's state folder. For an aggregator on this machine's
# loopback, keep only the job's name and the target 127.0.0.1:7470.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: nodecast
    scheme: https
    authorization:
      credentials_file: /etc/prometheus/nodecast/read.token
    tls_config:
      ca_file: /etc/prometheus/nodecast/ca.pem
    static_configs:
      - targets: ["nodecast.example.com:7470"] # every replica

  # Optional: agents with metrics.listen set. The aggregator's metrics cover the fleet without them.
  - job_name: nodecast-agent
    static_configs:
      - targets: ["web-17.example.com:7473"]
