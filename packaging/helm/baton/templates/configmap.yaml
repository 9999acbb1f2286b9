apiVersion: v1
kind: ConfigMap
metadata: {{- include "baton.metadata" . | nindent 2 }}
data:
  baton.yaml: | {{- include "baton.config" . | nindent 4 }}
