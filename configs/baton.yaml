# The settings, with their defaults. Only `models` is required. See docs/configuration.md.

listen: 127.0.0.1:8000        # for clients
admin_listen: 127.0.0.1:8001  # /metrics, /workers, /explain and /requests/ID
log_requests: false

# threads: {io: 2, prepare: 8}  # by default, from the number of cores

# tls: {certificate_file: chain.pem, key_file: key.pem}
# admin_key_file: admin.key
# tenants:                      # with none, clients need no key
#   - {name: search, key_file: search.keys, concurrency: 200, tokens_per_minute: 5000000}

limits:
  body: 64MiB
  bytes_in_flight: 4GiB
  concurrency: 32768
  queue: 32768
  # connections: 10000          # by default, from the limit on descriptors

retries:
  attempts: 3
  budget: 16384
  resume: true

timeouts:
  connect: 5s
  probe: 30s
  queue: 10m
  first_token: 10m
  between_tokens: 5m
  keep_alive: 15s
  client_idle: 10m
  client_stall: 60s

models:
  - name: smollm2                               # what clients put in `model`
    path: HuggingFaceTB/SmolLM2-135M-Instruct   # a folder, or a Hugging Face id
    allow_control_tokens: false
    tokenizer_cache: 128MiB
    # revision: main
    # prompt_format: jinja                      # by default, from the model's config.json
    # chat_template: my-template.jinja
    mode: tokens
    routing:
      policy: predictive
      hold: true
      local_prefill_tokens: 2048
      seeded_to_deterministic: true
      # priority: higher_first                  # by default, lower_first if all workers are vLLM
    workers:
      - {url: "http://127.0.0.1:30000", engine: sglang, role: prefill}
      - {url: "http://127.0.0.1:30100", engine: sglang, role: decode}
