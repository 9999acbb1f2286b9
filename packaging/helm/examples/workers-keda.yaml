# Scales the workers of sglang-workers.yaml to baton's desired counts, with KEDA. See docs/sizing.md.
#
# Each router asks for its own part of the traffic, so the counts are added up. A router that has
# just started has no count yet, and the mean of the others stands in for it.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: qwen3-prefill
spec:
  scaleTargetRef: {name: qwen3-prefill}
  minReplicaCount: 1
  maxReplicaCount: 16
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 60}  # baton has waited already
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: >-
          avg(baton_desired_workers{job="baton-metrics",model="qwen3",role="prefill"})
          * count(up{job="baton-metrics"} == 1)
        threshold: "1"
        ignoreNullValues: "false"  # with no count, keep the fleet as it is
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: qwen3-decode
spec:
  scaleTargetRef: {name: qwen3-decode}
  minReplicaCount: 1
  maxReplicaCount: 16
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 60}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: >-
          avg(baton_desired_workers{job="baton-metrics",model="qwen3",role="decode"})
          * count(up{job="baton-metrics"} == 1)
        threshold: "1"
        ignoreNullValues: "false"
