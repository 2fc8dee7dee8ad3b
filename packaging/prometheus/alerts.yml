# Every replica reports the whole fleet, so the rules about the fleet take the maximum over a job.
groups:
  - name: nodecast-fleet
    rules:
      - alert: NodecastNodeCritical
        expr: max by (job, node, resource) (nodecast_node_alarm{state="critical"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} is about to run out of {{ $labels.resource }}"
          description: "See the culprit and the time left with: nodecast node {{ $labels.node }}"
      - alert: NodecastNodeRunningOut
        expr: max by (job, node, resource) (nodecast_node_alarm{state="warning"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is expected to run out of {{ $labels.resource }} within a day"
          description: "See the culprit and the time left with: nodecast node {{ $labels.node }}"
      - alert: NodecastNodeLikelyToFail
        expr: max by (job, node) (nodecast_node_faulty) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is past the cut"
          description: "Move its work away. See why with: nodecast explain {{ $labels.node }}"
      - alert: NodecastManyNodesSilent
        expr: max by (job) (nodecast_condition_nodes{condition="silent"}) > clamp_min(0.1 * max by (job) (nodecast_nodes), 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the fleet is not reporting"
          description: "Check the network and NATS, and nodecast-agent status on a silent node."
      - alert: NodecastClonedNodes
        expr: max by (job) (nodecast_condition_nodes{condition="clone"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Two hosts report under one name"
          description: "They get no permits. Join one of them under a name of its own."
      - alert: NodecastBreakerTripped
        expr: max by (job) (nodecast_permits_breaker_tripped) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Remedies keep failing, so no node may rejuvenate"
          description: "Read nodecast actions, mend the cause, then run: nodecast permits reset-breaker"
      - alert: NodecastPermitStuck
        expr: max by (job, state) (nodecast_permits{state=~"overdue|down"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A node has not come back from rejuvenation"
          description: "It still counts against the limits. See: nodecast permits"
      - alert: NodecastMigrationHookFailing
        expr: max by (job) (nodecast_migration_undelivered_events) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The migration hook is failing"
          description: "Work is not being moved. See: nodecast migrations"
      - alert: NodecastMigrationBudgetFull
        expr: max by (job) (nodecast_migration_waiting_nodes) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "More nodes are due for migration than the budget allows"
          description: "Repair or retire the listed nodes, or raise migration.max_nodes and migration.max_share."
  - name: nodecast-aggregator
    rules:
      - alert: NodecastAggregatorDown
        expr: up{job="nodecast"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The aggregator {{ $labels.instance }} cannot be scraped"
          description: "While none is up, nodes get no permits and schedulers get no advice."
      - alert: NodecastNoLeader
        expr: max by (job) (nodecast_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No aggregator leads"
          description: "Permits, failure records and training have stopped. Check NATS."
      - alert: NodecastStoreDown
        expr: nodecast_store_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read JetStream"
          description: "Check the NATS servers and their disks."
      - alert: NodecastRankingStale
        expr: nodecast_ranking_stale == 1 and nodecast_nodes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The ranking on {{ $labels.instance }} is stale"
          description: "Schedulers get neutral advice. See why with: nodecast place"
      - alert: NodecastIngestBehind
        expr: nodecast_ingest_lag_seconds > 120
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is minutes behind the reports"
          description: "It needs more CPU, or the agents a longer report interval."
      - alert: NodecastReportsNotStored
        expr: rate(nodecast_received_reports_total{result="unstored"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "JetStream refuses reports from {{ $labels.instance }}"
          description: "Agents keep them and send them again. Check the disk and the log."
      - alert: NodecastTrainingFailed
        expr: max by (job) (nodecast_last_training_failed) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The latest training failed"
          description: "The model before it still serves. See: nodecast models"
  - name: nodecast-agent
    rules:
      - alert: NodecastAgentCritical
        expr: nodecast_agent_state{state="critical"} == 1 and ignoring (state) nodecast_agent_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is about to run out, and no aggregator hears of it"
          description: "Run there: nodecast-agent status"
      - alert: NodecastAgentProblems
        expr: nodecast_agent_problems > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} has a fault of its own"
          description: "Run there: nodecast-agent status"
