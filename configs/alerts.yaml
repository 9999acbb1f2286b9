# Prometheus alert rules. They expect baton's admin port to be scraped as the job "baton",
# or as "baton-metrics" under the Helm chart.
groups:
  - name: baton
    rules:
      - alert: BatonDown
        expr: up{job=~"baton(-metrics)?"} == 0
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
      # The short window ends the alert soon after a recovery. The count keeps a few requests from raising it.
      - alert: BatonTargetMissed
        expr: >
          sum by (model, target) (rate(baton_target_requests_total{met="false"}[30m]))
          / sum by (model, target) (rate(baton_target_requests_total[30m])) > 0.05
          and sum by (model, target) (rate(baton_target_requests_total{met="false"}[5m]))
          / sum by (model, target) (rate(baton_target_requests_total[5m])) > 0.05
          and sum by (model, target) (increase(baton_target_requests_total{met="false"}[30m])) >= 10
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.model }} miss the target {{ $labels.target }}; the status page says why"
      # Each router asks for the workers that its own requests need.
      # It waits long enough for an autoscaler to start workers. A role with no worker has no baton_worker_up.
      - alert: BatonNeedsMoreWorkers
        expr: >
          sum by (model, role) (baton_desired_workers)
          - (sum by (model, role) (max by (model, role, worker) (baton_worker_up))
             or 0 * max by (model, role) (baton_desired_workers)) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} needs {{ $value }} more of its {{ $labels.role }} workers; /sizing gives the cause"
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
      - alert: BatonTenantIsLimited
        expr: >
          sum by (tenant) (rate(baton_tenant_requests_total{outcome="rate_limited"}[5m]))
          / sum by (tenant) (rate(baton_tenant_requests_total[5m])) > 0.1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests of {{ $labels.tenant }} are over its limits"
      - alert: BatonKeysAreRefused
        expr: sum(rate(baton_http_responses_total{status="401"}[5m])) > 0.1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Clients keep sending a wrong key, or none"
      - alert: BatonLogLinesDropped
        expr: increase(baton_dropped_log_lines_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The reader of {{ $labels.instance }}'s log is too slow; a bill from the log would be short"
      - alert: BatonSpansDropped
        expr: rate(baton_dropped_spans_total[5m]) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "The collector of {{ $labels.instance }}'s spans is slow, away, or rejects them"
      - alert: BatonRecordingIsIncomplete
        expr: sum without (outcome) (rate(baton_recorded_requests_total{outcome=~"dropped|failed"}[5m])) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} leaves requests out of its recording; check the disk"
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
