# Prometheus alert rules. They expect baton's admin port to be scraped as the job "baton".
groups:
  - name: baton
    rules:
      - alert: BatonDown
        expr: up{job="baton"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: BatonModelNotReady
        expr: baton_model_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} lacks the workers that it needs"
      - alert: BatonWorkerDown
        expr: baton_worker_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} is down; /workers gives the cause"
      - alert: BatonRequestsFail
        expr: >
          sum by (model) (rate(baton_requests_total{outcome=~"unavailable|unreachable|upstream|timeout|internal"}[5m]))
          / sum by (model) (rate(baton_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.model }} fail"
      - alert: BatonQueueIsLong
        expr: >
          histogram_quantile(0.9, sum by (model, le) (rate(baton_phase_seconds_bucket{phase="queue"}[5m])))
          > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests for {{ $labels.model }} wait for room; it needs more workers"
      - alert: BatonCacheInDoubt
        expr: baton_cache_alert == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} has {{ $labels.alert }}; `baton check` says what to change"
      - alert: BatonHandoffsMissing
        expr: increase(baton_missing_handoffs_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Decode workers of {{ $labels.model }} compute prompts again"
      - alert: BatonReloadFailed
        expr: increase(baton_reloads_total{outcome="failed"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} kept its old config; its log gives the cause"
      - alert: BatonLimitsAreNotShared
        expr: baton_shared_limits_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps to its own share of tenants' limits; its log gives the cause"
      - alert: BatonHasABug
        expr: increase(baton_broken_invariants_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has broken a rule of its own; its log names the rule"
      - alert: BatonIsShortOfCpu
        expr: histogram_quantile(0.99, rate(baton_event_loop_lag_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Streams pause on {{ $labels.instance }}; give it more cores or threads.io"
