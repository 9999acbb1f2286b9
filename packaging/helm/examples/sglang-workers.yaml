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
      labels: {app: qwen3, role: prefill, revision: v1.0.1}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: engine
          image: lmsysorg/sglang:v1.0.1
          command:
            - python3
            - -m
            - sglang.launch_server
            - --model-path=Qwen/Qwen3-8B
            - --host=0.0.0.0
            - --port=30000
            - --page-size=16
            - --disaggregation-mode=prefill
            - --disaggregation-transfer-backend=mooncake_tcp
            - --enable-cache-report
            - '--kv-events-config={"publisher":"zmq","endpoint":"tcp://*:5557","replay_endpoint":"tcp://*:5657"}'
          env:
            # The address at which the other workers reach this one.
            - name: SGLANG_HOST_IP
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
      labels: {app: qwen3, role: decode, revision: v1.0.1}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: engine
          image: lmsysorg/sglang:v1.0.1
          command:
            - python3
            - -m
            - sglang.launch_server
            - --model-path=Qwen/Qwen3-8B
            - --host=0.0.0.0
            - --port=30000
            - --page-size=16
            - --disaggregation-mode=decode
            - --disaggregation-transfer-backend=mooncake_tcp
            - --enable-cache-report
            - --incremental-streaming-output
          env:
            # The address at which the other workers reach this one.
            - name: SGLANG_HOST_IP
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
