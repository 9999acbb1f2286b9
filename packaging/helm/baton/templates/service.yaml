apiVersion: v1
kind: Service
metadata: {{- include "baton.metadata" . | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "baton.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.service.port }}, targetPort: http}
{{- if .Values.serviceMonitor.enabled }}
---
# Apart from the clients' Service, which may be open to the outside.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "baton.name" . | trunc 55 }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "baton.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "baton.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "baton.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "baton.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
