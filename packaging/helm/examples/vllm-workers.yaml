# The workers of docs/guide.md, with one GPU each.
# Change both `revision` labels with the image, so that no pair mixes two versions.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: qwen3-prefill
spec:
  replicas: 1
  selector:
    matchLabels: {app: qwen3, role: prefill}
  template:
    metadata:
      labels: {app: qwen3, role: prefill, revision: v0.36.0}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: engine
          image: vllm/vllm-openai:v0.36.0
          command:
            - vllm
            - serve
            - Qwen/Qwen3-8B
            - --host=0.0.0.0
            - --port=30000
            - '--kv-transfer-config={"kv_connector":"NixlConnector","kv_role":"kv_producer"}'
            - '--kv-events-config={"enable_kv_cache_events":true,"endpoint":"tcp://*:5557","replay_endpoint":"tcp://*:5657"}'
            - --enable-prompt-tokens-details
            - --enable-scale-out
          env:
            # The address at which the other workers reach this one.
            - name: VLLM_NIXL_SIDE_CHANNEL_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          readinessProbe:
            httpGet: {path: /health, port: 30000}
            timeoutSeconds: 30
          # baton sends no new requests from the pod's deletion on, and this lets the old ones finish.
          lifecycle:
            preStop:
              exec: {command: [sleep, "90"]}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: shm, emptyDir: {medium: Memory}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: qwen3-decode
spec:
  replicas: 1
  selector:
    matchLabels: {app: qwen3, role: decode}
  template:
    metadata:
      labels: {app: qwen3, role: decode, revision: v0.36.0}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: engine
          image: vllm/vllm-openai:v0.36.0
          command:
            - vllm
            - serve
            - Qwen/Qwen3-8B
            - --host=0.0.0.0
            - --port=30000
            - '--kv-transfer-config={"kv_connector":"NixlConnector","kv_role":"kv_consumer"}'
            - '--kv-events-config={"enable_kv_cache_events":true,"endpoint":"tcp://*:5557","replay_endpoint":"tcp://*:5657"}'
            - --enable-prompt-tokens-details
            - --enable-scale-out
          env:
            # The address at which the other workers reach this one.
            - name: VLLM_NIXL_SIDE_CHANNEL_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          readinessProbe:
            httpGet: {path: /health, port: 30000}
            timeoutSeconds: 30
          # baton sends no new requests from the pod's deletion on, and this lets the old ones finish.
          lifecycle:
            preStop:
              exec: {command: [sleep, "90"]}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: shm, emptyDir: {medium: Memory}}
