# Run with: promtool test rules alerts_test.yml
# Each condition begins at minute 10. Its alert must be silent until its wait is over, and then fire once.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'nodecast_node_alarm{job="nodecast",instance="a",node="web-17",resource="memory",state="critical"}', values: _x10 1x120}
      - {series: 'nodecast_node_alarm{job="nodecast",instance="b",node="web-17",resource="memory",state="critical"}', values: _x10 1x120}
    alert_rule_test:
      - {alertname: NodecastNodeCritical, eval_time: 11m}
      - alertname: NodecastNodeCritical
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodecast, node: web-17, resource: memory}
            exp_annotations: {summary: "web-17 is about to run out of memory", description: "See the culprit and the time left with: nodecast node web-17"}
  - interval: 1m
    input_series:
      - {series: 'nodecast_node_alarm{job="nodecast",instance="a",node="web-17",resource="memory",state="warning"}', values: _x10 1x120}
    alert_rule_test:
      - {alertname: NodecastNodeRunningOut, eval_time: 19m}
      - alertname: NodecastNodeRunningOut
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast, node: web-17, resource: memory}
            exp_annotations: {summary: "web-17 is expected to run out of memory within a day", description: "See the culprit and the time left with: nodecast node web-17"}
  - interval: 1m
    input_series:
      - {series: 'nodecast_node_faulty{job="nodecast",instance="a",node="web-17"}', values: 0x9 1x120}
    alert_rule_test:
      - {alertname: NodecastNodeLikelyToFail, eval_time: 24m}
      - alertname: NodecastNodeLikelyToFail
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast, node: web-17}
            exp_annotations: {summary: "web-17 is past the cut", description: "Move its work away. See why with: nodecast explain web-17"}
  - interval: 1m
    input_series:
      - {series: 'nodecast_condition_nodes{job="nodecast",instance="a",condition="silent"}', values: 10x9 11x120}
      - {series: 'nodecast_nodes{job="nodecast",instance="a"}', values: 100x130}
    alert_rule_test:
      - {alertname: NodecastManyNodesSilent, eval_time: 19m}
      - alertname: NodecastManyNodesSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast}
            exp_annotations: {summary: "Over a tenth of the fleet is not reporting", description: "Check the network and NATS, and nodecast-agent status on a silent node."}
  - interval: 1m
    input_series:
      - {series: 'nodecast_condition_nodes{job="nodecast",instance="a",condition="clone"}', values: 0x9 1x120}
    alert_rule_test:
      - {alertname: NodecastClonedNodes, eval_time: 24m}
      - alertname: NodecastClonedNodes
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast}
            exp_annotations: {summary: "Two hosts report under one name", description: "They get no permits. Join one of them under a name of its own."}
  - interval: 1m
    input_series:
      - {series: 'nodecast_permits_breaker_tripped{job="nodecast",instance="a"}', values: 0x9 1x120}
    alert_rule_test:
      - {alertname: NodecastBreakerTripped, eval_time: 10m}
      - alertname: NodecastBreakerTripped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodecast}
            exp_annotations: {summary: "Remedies keep failing, so no node may rejuvenate", description: "Read nodecast actions, mend the cause, then run: nodecast permits reset-breaker"}
  - interval: 1m
    input_series:
      - {series: 'nodecast_permits{job="nodecast",instance="a",state="overdue"}', values: 0x9 1x120}
      - {series: 'nodecast_permits{job="nodecast",instance="a",state="held"}', values: 1x130}
    alert_rule_test:
      - {alertname: NodecastPermitStuck, eval_time: 19m}
      - alertname: NodecastPermitStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast, state: overdue}
            exp_annotations: {summary: "A node has not come back from rejuvenation", description: "It still counts against the limits. See: nodecast permits"}
  - interval: 1m
    input_series:
      - {series: 'nodecast_migration_undelivered_events{job="nodecast",instance="a"}', values: 0x9 1x120}
    alert_rule_test:
      - {alertname: NodecastMigrationHookFailing, eval_time: 24m}
      - alertname: NodecastMigrationHookFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast}
            exp_annotations: {summary: "The migration hook is failing", description: "Work is not being moved. See: nodecast migrations"}
  - interval: 1m
    input_series:
      - {series: 'nodecast_migration_waiting_nodes{job="nodecast",instance="a"}', values: 0x9 1x120}
    alert_rule_test:
      - {alertname: NodecastMigrationBudgetFull, eval_time: 69m}
      - alertname: NodecastMigrationBudgetFull
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast}
            exp_annotations: {summary: "More nodes are due for migration than the budget allows", description: "Repair or retire the listed nodes, or raise migration.max_nodes and migration.max_share."}
  - interval: 1m
    input_series:
      - {series: 'up{job="nodecast",instance="a"}', values: 1x9 0x120}
    alert_rule_test:
      - {alertname: NodecastAggregatorDown, eval_time: 14m}
      - alertname: NodecastAggregatorDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodecast, instance: a}
            exp_annotations: {summary: "The aggregator a cannot be scraped", description: "While none is up, nodes get no permits and schedulers get no advice."}
  - interval: 1m
    input_series:
      - {series: 'nodecast_leader{job="nodecast",instance="a"}', values: 1x9 0x120}
      - {series: 'nodecast_leader{job="nodecast",instance="b"}', values: 0x130}
    alert_rule_test:
      - {alertname: NodecastNoLeader, eval_time: 14m}
      - alertname: NodecastNoLeader
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodecast}
            exp_annotations: {summary: "No aggregator leads", description: "Permits, failure records and training have stopped. Check NATS."}
  - interval: 1m
    input_series:
      - {series: 'nodecast_store_up{job="nodecast",instance="a"}', values: 1x9 0x120}
    alert_rule_test:
      - {alertname: NodecastStoreDown, eval_time: 14m}
      - alertname: NodecastStoreDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodecast, instance: a}
            exp_annotations: {summary: "a cannot read JetStream", description: "Check the NATS servers and their disks."}
  - interval: 1m
    input_series:
      - {series: 'nodecast_ranking_stale{job="nodecast",instance="a"}', values: 1x130}
      - {series: 'nodecast_nodes{job="nodecast",instance="a"}', values: 0x9 1x120}
    alert_rule_test:
      - {alertname: NodecastRankingStale, eval_time: 14m}
      - alertname: NodecastRankingStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast, instance: a}
            exp_annotations: {summary: "The ranking on a is stale", description: "Schedulers get neutral advice. See why with: nodecast place"}
  - interval: 1m
    input_series:
      - {series: 'nodecast_ingest_lag_seconds{job="nodecast",instance="a"}', values: 100x9 200x120}
    alert_rule_test:
      - {alertname: NodecastIngestBehind, eval_time: 24m}
      - alertname: NodecastIngestBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast, instance: a}
            exp_annotations: {summary: "a is minutes behind the reports", description: "It needs more CPU, or the agents a longer report interval."}
  - interval: 1m
    input_series:
      - {series: 'nodecast_received_reports_total{job="nodecast",instance="a",result="unstored"}', values: 0x9 5+5x120}
    alert_rule_test:
      - {alertname: NodecastReportsNotStored, eval_time: 24m}
      - alertname: NodecastReportsNotStored
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast, instance: a, result: unstored}
            exp_annotations: {summary: "JetStream refuses reports from a", description: "Agents keep them and send them again. Check the disk and the log."}
  - interval: 1m
    input_series:
      - {series: 'nodecast_last_training_failed{job="nodecast",instance="a"}', values: 0x9 1x120}
    alert_rule_test:
      - {alertname: NodecastTrainingFailed, eval_time: 69m}
      - alertname: NodecastTrainingFailed
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast}
            exp_annotations: {summary: "The latest training failed", description: "The model before it still serves. See: nodecast models"}
  - interval: 1m
    input_series:
      - {series: 'nodecast_agent_state{job="nodecast-agent",instance="web-17",state="critical"}', values: 1x130}
      - {series: 'nodecast_agent_connected{job="nodecast-agent",instance="web-17"}', values: 1x9 0x120}
    alert_rule_test:
      - {alertname: NodecastAgentCritical, eval_time: 11m}
      - alertname: NodecastAgentCritical
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodecast-agent, instance: web-17, state: critical}
            exp_annotations: {summary: "web-17 is about to run out, and no aggregator hears of it", description: "Run there: nodecast-agent status"}
  - interval: 1m
    input_series:
      - {series: 'nodecast_agent_problems{job="nodecast-agent",instance="web-17"}', values: 0x9 1x120}
    alert_rule_test:
      - {alertname: NodecastAgentProblems, eval_time: 39m}
      - alertname: NodecastAgentProblems
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodecast-agent, instance: web-17}
            exp_annotations: {summary: "The agent on web-17 has a fault of its own", description: "Run there: nodecast-agent status"}
