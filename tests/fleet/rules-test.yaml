rule_files: [../../dashboards/prometheus-rules.yaml]
evaluation_interval: 1m
group_eval_order: [trace-gpu-counts, trace-gpu-alerts]

tests:
  - name: a first incident counts, a restart loses none, and a gap in scraping counts none twice
    interval: 1m
    input_series:
      - series: up{job="trace-gpu",instance="a"}
        values: 1 1 1 1 1 0 1 1 1 1
      - series: tracegpu_incidents_total{job="trace-gpu",instance="a",kind="crash",signal="SIGSEGV",finding="null-pointer"}
        values: _ _ 1 1 3 stale 3 3 1 1
    promql_expr_test:
      - expr: instance:tracegpu_incidents:day
        eval_time: 9m
        exp_samples:
          - { labels: 'instance:tracegpu_incidents:day{instance="a"}', value: 4 }
    alert_rule_test:
      - { alertname: TraceGpuIncident, eval_time: 1m, exp_alerts: [] }
      - alertname: TraceGpuIncident
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, kind: crash, signal: SIGSEGV, finding: null-pointer }
            exp_annotations: { summary: "1 x crash (null-pointer) on a: run trace-gpu report there" }
      - { alertname: TraceGpuAgentDown, eval_time: 6m, exp_alerts: [] }

  - name: one node stands out, until its peers fail as often
    interval: 1m
    input_series:
      - { series: 'up{job="trace-gpu",instance="a"}', values: 1x40 }
      - { series: 'up{job="trace-gpu",instance="b"}', values: 1x40 }
      - { series: 'up{job="trace-gpu",instance="c"}', values: 1x40 }
      - { series: 'tracegpu_incidents_total{job="trace-gpu",instance="a",kind="crash"}', values: _ 6x39 }
      - { series: 'tracegpu_incidents_total{job="trace-gpu",instance="c",kind="exception"}', values: _ 90x39 }
      - { series: 'tracegpu_incidents_total{job="trace-gpu",instance="b",kind="crash"}', values: _ 1x19 6x19 }
    alert_rule_test:
      - alertname: TraceGpuNodeFailsMoreThanItsPeers
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: "a had 6 incidents in a day: trace-gpu list there shows whether one job had them all"
      - { alertname: TraceGpuNodeFailsMoreThanItsPeers, eval_time: 35m, exp_alerts: [] }

  - name: a failed job counts once, on the node where it began, and its own bug is not the node's
    interval: 1m
    input_series:
      - { series: 'up{job="trace-gpu",instance="a"}', values: 1x5 }
      - { series: 'up{job="trace-gpu",instance="b"}', values: 1x5 }
      - { series: 'tracegpu_incidents_total{job="trace-gpu",instance="a",kind="crash",blame="job",root="true"}', values: _ 1x4 }
      - { series: 'tracegpu_incidents_total{job="trace-gpu",instance="b",kind="crash",blame="unknown",root="false"}', values: _ 1x4 }
      - { series: 'tracegpu_incidents_total{job="trace-gpu",instance="b",kind="kill",blame="scheduler",root="unknown"}', values: _ 1x4 }
    promql_expr_test:
      - { expr: "instance:tracegpu_incidents:day", eval_time: 4m, exp_samples: [] }
    alert_rule_test:
      - alertname: TraceGpuIncident
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, kind: crash, blame: job }
            exp_annotations: { summary: "1 x crash () on a: run trace-gpu report there" }

  - name: only a hardware Xid and a loss at the limit are alerts
    interval: 1m
    input_series:
      - { series: 'up{job="trace-gpu",instance="a"}', values: 1x5 }
      - { series: 'tracegpu_xids_total{job="trace-gpu",instance="a",xid="79"}', values: _ _ 1x3 }
      - { series: 'tracegpu_xids_total{job="trace-gpu",instance="a",xid="31"}', values: _ _ 1x3 }
      - { series: 'tracegpu_xids_total{job="trace-gpu",instance="a",xid="63"}', values: _ _ 1x3 }
      - { series: 'tracegpu_xids_total{job="trace-gpu",instance="a",xid="94"}', values: _ _ 1x3 }
      - { series: 'tracegpu_fds_dropped_total{instance="a",reason="limit"}', values: 0 0 4x3 }
      - { series: 'tracegpu_fds_dropped_total{instance="b",reason="socket-closed"}', values: 0 0 4x3 }
    alert_rule_test:
      - alertname: TraceGpuHardwareXid
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, xid: "79" }
            exp_annotations: { summary: "Xid 79 on a needs an operator: a GPU may have to be reset, or the node rebooted" }
      - alertname: TraceGpuDescriptorsDropped
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: A job on a is losing descriptors at its limit of open files }

  - name: the health of the agents
    interval: 1m
    input_series:
      - { series: 'up{job="trace-gpu",instance="a"}', values: 0x20 }
      - { series: 'up{job="trace-gpu",instance="b"}', values: 1x20 }
      - { series: 'tracegpu_healthy{job="trace-gpu",instance="b"}', values: 0x20 }
      - { series: 'tracegpu_lost_events_total{instance="b",source="event-ring"}', values: 0+10x20 }
      - { series: 'tracegpu_lost_events_total{instance="b",source="repeated-signals"}', values: 0+10x20 }
      - { series: 'tracegpu_store_errors_total{instance="b"}', values: 0+1x20 }
    alert_rule_test:
      - alertname: TraceGpuAgentDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: trace-gpu, instance: a }
            exp_annotations: { summary: The agent on a is not recording }
          - exp_labels: { severity: warning, job: trace-gpu, instance: b }
            exp_annotations: { summary: The agent on b is not recording }
      - { alertname: TraceGpuLosingEvents, eval_time: 10m, exp_alerts: [] }
      - alertname: TraceGpuLosingEvents
        eval_time: 19m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b, source: event-ring }
            exp_annotations: { summary: The agent on b keeps losing events (event-ring) }
      - alertname: TraceGpuCannotSave
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b }
            exp_annotations: { summary: "The agent on b cannot write to its store: is the disk full?" }
