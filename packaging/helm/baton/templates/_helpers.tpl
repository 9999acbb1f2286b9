{{- define "baton.name" -}}
{{ if contains "baton" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-baton{{ end }}
{{- end }}

{{- define "baton.selector" -}}
app.kubernetes.io/name: baton
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "baton.labels" -}}
{{ include "baton.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "baton.metadata" -}}
name: {{ include "baton.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "baton.labels" . | nindent 2 }}
{{- end }}

{{- define "baton.config" -}}
{{- $config := deepCopy .Values.config }}
{{- if not $config.models }}{{ fail "config.models must list a model; see packaging/helm/examples" }}{{ end }}
{{- $timeouts := default dict $config.timeouts }}
{{- if or $timeouts.grace $timeouts.drain }}
{{- fail "set graceSeconds and drainSeconds in place of config.timeouts.grace and drain, so that the pod's grace period fits" }}
{{- end }}
{{- if or $config.listen $config.metrics_listen }}
{{- fail "the chart sets config.listen and config.metrics_listen; use service.port" }}
{{- end }}
{{- $_ := set $timeouts "grace" (printf "%ds" (int .Values.graceSeconds)) }}
{{- $_ = set $timeouts "drain" (printf "%ds" (int .Values.drainSeconds)) }}
{{- $_ = merge $config (dict "listen" "0.0.0.0:8000" "metrics_listen" "0.0.0.0:9090" "timeouts" $timeouts) }}
{{- if gt (int .Values.replicas) 1 }}
{{- /* baton would share limits through the store's server anyway, but assume one router until it answers. */}}
{{- $store := kindIs "string" $config.store | ternary (dict "url" $config.store) (default dict $config.store) }}
{{- $hasLimits := false }}
{{- range $config.tenants }}{{ if or .concurrency .tokens_per_minute }}{{ $hasLimits = true }}{{ end }}{{ end }}
{{- if and $hasLimits (not $config.shared_limits) (contains "://" (default "" $store.url)) }}
{{- $_ := set $config "shared_limits" (omit $store "lifetime" "max_bytes") }}
{{- end }}
{{- with $config.shared_limits }}{{ $_ := merge . (dict "routers" (int $.Values.replicas)) }}{{ end }}
{{- range $config.models }}
{{- $routing := default dict .routing }}
{{- if not (hasKey $routing "other_routers") }}{{ $_ := set $routing "other_routers" true }}{{ end }}
{{- $_ := set . "routing" $routing }}
{{- end }}
{{- end }}
{{- /* Unlike toYaml, this writes a large number without an exponent. */}}
{{- toPrettyJson $config }}
{{- end }}
