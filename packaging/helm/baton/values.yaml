image:
  # Where you have pushed the image that `./dev image` builds.
  repository: baton
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# With more than one, the chart sets `routing.other_routers` on each model.
replicas: 1

# baton's config file. The chart sets `listen`, `metrics_listen`, `timeouts.grace` and `timeouts.drain`.
config:
  models: []

# The names of Secrets. The config can name their files as /etc/baton/secrets/NAME/KEY.
secrets: []

# After SIGTERM, baton takes new requests for `graceSeconds`, and ends the last after `drainSeconds`.
graceSeconds: 5
drainSeconds: 80

service:
  type: ClusterIP
  port: 8000

rbac:
  create: true

serviceMonitor:
  enabled: false
  labels: {}

# baton sizes its buffers by the memory limit. It sizes its threads by the CPU limit, or with none by
# the node's cores, unless `config.threads` says otherwise.
resources:
  requests: {cpu: "2", memory: 4Gi}
  limits: {memory: 4Gi}

env: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
