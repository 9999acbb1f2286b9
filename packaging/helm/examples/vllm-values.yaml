# For the workers in vllm-workers.yaml.
replicas: 2
config:
  models:
    - name: qwen3
      path: Qwen/Qwen3-8B
      workers:
        - kubernetes: {selector: "app=qwen3,role=prefill", port: 30000, revision_label: revision}
          engine: vllm
          role: prefill
        - kubernetes: {selector: "app=qwen3,role=decode", port: 30000, revision_label: revision}
          engine: vllm
          role: decode
