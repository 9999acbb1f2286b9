# Scales the workers of sglang-workers.yaml to baton's desired counts, with an HPA. See docs/sizing.md.
#
# The HPA reads them through prometheus-adapter, whose Helm values need this rule. Each router asks
# for its own part of the traffic, so the counts are added up. A router that has just started has no
# count yet, and the mean of the others stands in for it.
#
#   rules:
#     external:
#       - seriesQuery: baton_desired_workers
#         resources: {overrides: {namespace: {resource: namespace}}}
#         metricsQuery: >-
#           avg(<<.Series>>{<<.LabelMatchers>>}) * count(up{job="baton-metrics"} == 1)
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: qwen3-prefill
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: qwen3-prefill}
  minReplicas: 1
  maxReplicas: 16
  behavior:
    scaleDown: {stabilizationWindowSeconds: 60}  # baton has waited already
  metrics:
    - type: External
      external:
        metric:
          name: baton_desired_workers
          selector:
            matchLabels: {model: qwen3, role: prefill}
        target: {type: AverageValue, averageValue: "1"}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: qwen3-decode
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: qwen3-decode}
  minReplicas: 1
  maxReplicas: 16
  behavior:
    scaleDown: {stabilizationWindowSeconds: 60}  # baton has waited already
  metrics:
    - type: External
      external:
        metric:
          name: baton_desired_workers
          selector:
            matchLabels: {model: qwen3, role: decode}
        target: {type: AverageValue, averageValue: "1"}
