{{- $config := include "baton.config" . | fromJson }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "baton.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "baton.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "baton.labels" . | nindent 8 }}
      annotations:
        {{- /* A running baton takes up all other changes by itself. */}}
        baton/settings-that-need-a-restart: {{ list (pick $config "admin_listen" "threads" "limits") (pick $config.timeouts "client_idle" "client_stall") | toJson | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "baton.name" . }}
      terminationGracePeriodSeconds: {{ add (int .Values.drainSeconds) 10 }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: baton
          image: {{ printf "%s:%v" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/baton/config/baton.yaml, --watch, --log-json]
          env: {{ toJson .Values.env }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9090}
          # The first start may download a model's tokenizer.
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/baton/config, readOnly: true}
            {{- range $index, $name := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: {{ printf "/etc/baton/secrets/%s" $name | quote }}, readOnly: true}
            {{- end }}
            - {name: cache, mountPath: /var/cache/baton}
      volumes:
        - name: config
          configMap:
            name: {{ include "baton.name" . }}
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $name }}, defaultMode: 288}  # 0440
        {{- end }}
        - {name: cache, emptyDir: {}}
