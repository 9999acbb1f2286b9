{{- /* With one replica, any budget would either do nothing or block a node's drain. */}}
{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "baton.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "baton.selector" . | nindent 6 }}
{{- end }}
