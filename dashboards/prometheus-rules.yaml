# Rules for agents that are scraped as job="trace-gpu", at least once a minute. The Grafana dashboard needs the first group.
groups:
  # A series of these three counters is born with its first event, which increase() would miss. Each rule gives the exact
  # growth in the last minute, so sum_over_time counts events. What happens while an agent is not scraped is left out.
  - name: trace-gpu-counts
    interval: 1m
    rules:
      - record: instance:tracegpu_incidents:new
        expr: |
          (tracegpu_incidents_total - tracegpu_incidents_total offset 1m >= 0)
          or (tracegpu_incidents_total and on (job, instance) (up offset 1m == 1))
      - record: instance:tracegpu_xids:new
        expr: |
          (tracegpu_xids_total - tracegpu_xids_total offset 1m >= 0)
          or (tracegpu_xids_total and on (job, instance) (up offset 1m == 1))
      - record: instance:tracegpu_cuda_errors:new
        expr: |
          (tracegpu_cuda_errors_total - tracegpu_cuda_errors_total offset 1m >= 0)
          or (tracegpu_cuda_errors_total and on (job, instance) (up offset 1m == 1))
      # Only what is, or can be, the node's own fault counts here, and only on the node where the failure began.
      - record: instance:tracegpu_incidents:day
        expr: |
          sum by (instance) (
            sum_over_time(instance:tracegpu_incidents:new{kind=~"crash|cuda-error",blame=~"unknown|",root!~"false|unknown"}[1d])
            or sum_over_time(instance:tracegpu_incidents:new{action="retry-elsewhere",root!~"false|unknown"}[1d])
          )
      - record: instance:tracegpu_incidents:day_mean_of_peers
        expr: |
          (scalar(sum(instance:tracegpu_incidents:day)) - instance:tracegpu_incidents:day)
          / scalar(count(up{job="trace-gpu"}) - 1)

  - name: trace-gpu-alerts
    rules:
      - alert: TraceGpuIncident
        expr: |
          sum by (instance, kind, signal, finding, blame, action) (
            sum_over_time(instance:tracegpu_incidents:new{root!~"false|unknown"}[10m])
          ) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $value }} x {{ $labels.kind }} ({{ $labels.finding }}) on {{ $labels.instance }}: run trace-gpu report there"
      - alert: TraceGpuNodeFailsMoreThanItsPeers
        expr: instance:tracegpu_incidents:day >= 5 > 5 * instance:tracegpu_incidents:day_mean_of_peers
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} had {{ $value }} incidents in a day: trace-gpu list there shows whether one job had them all"
      - alert: TraceGpuHardwareXid
        expr: sum by (instance, xid) (sum_over_time(instance:tracegpu_xids:new{xid=~"46|48|54|62|64|74|78|79|95|109|110|119|120|136|140|14[2-9]|150|151|155|156|157|158|161|167|171|172|switch-fatal"}[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: "Xid {{ $labels.xid }} on {{ $labels.instance }} needs an operator: a GPU may have to be reset, or the node rebooted"
      - alert: TraceGpuDescriptorsDropped
        expr: sum by (instance) (increase(tracegpu_fds_dropped_total{reason="limit"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "A job on {{ $labels.instance }} is losing descriptors at its limit of open files"
      - alert: TraceGpuAgentDown
        expr: up{job="trace-gpu"} == 0 or tracegpu_healthy == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} is not recording"
      - alert: TraceGpuLosingEvents
        expr: sum by (instance, source) (rate(tracegpu_lost_events_total{source!="repeated-signals"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} keeps losing events ({{ $labels.source }})"
      - alert: TraceGpuCannotSave
        expr: increase(tracegpu_store_errors_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} cannot write to its store: is the disk full?"
