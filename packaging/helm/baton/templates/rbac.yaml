apiVersion: v1
kind: ServiceAccount
metadata: {{- include "baton.metadata" . | nindent 2 }}
{{- /* For each namespace that has workers, the names of its InferencePools. */}}
{{- $namespaces := dict }}
{{- range .Values.config.models }}
{{- range .workers }}
{{- with .kubernetes }}
{{- $namespace := default $.Release.Namespace .namespace }}
{{- $pools := append (default list (get $namespaces $namespace)) .pool | compact | uniq }}
{{- $_ := set $namespaces $namespace $pools }}
{{- end }}
{{- end }}
{{- end }}
{{- if .Values.rbac.create }}
{{- range $namespace, $pools := $namespaces }}
{{- $name := printf "%s-%s" $.Release.Namespace (include "baton.name" $) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "baton.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- if $pools }}
  - apiGroups: [inference.networking.k8s.io]
    resources: [inferencepools]
    resourceNames: {{ toJson $pools }}
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "baton.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - {kind: ServiceAccount, name: {{ include "baton.name" $ }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
{{- end }}
