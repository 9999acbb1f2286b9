# The settings, with their defaults. Only `models` is required. See docs/configuration.md.
# Try a change with `baton check --config FILE`, and apply it with `systemctl reload baton`.

listen: 127.0.0.1:8000        # for clients
admin_listen: 127.0.0.1:8001  # the status page and /metrics
log_requests: false

# threads: {io: 2, prepare: 8}  # by default, from the number of cores

# tls: {certificate_file: chain.pem, key_file: key.pem}
# admin_key_file: admin.key     # or credential:NAME, from the unit's LoadCredential=
# tenants:                      # with none, clients need no key
#   - {name: search, key_file: search.keys, weight: 1, concurrency: 200, tokens_per_minute: 5000000}

limits:
  body: 64MiB
  # bytes_in_flight: 4GiB       # by default, no more than a quarter of the cgroup's memory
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
  grace: 5s                   # after SIGTERM, for new requests
  drain: 80s                  # and for those that run

models:
  - name: smollm2                               # what clients put in `model`
    path: HuggingFaceTB/SmolLM2-135M-Instruct   # a folder, or a Hugging Face id
    allow_control_tokens: false
    allow_media_urls: false                     # whether workers may fetch http(s) attachments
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
      other_routers: false                      # true if several batons share these workers
      # priority: higher_first                  # by default, lower_first if all workers are vLLM
    workers:
      - {url: "http://127.0.0.1:30000", engine: sglang, role: prefill}
      - {url: "http://127.0.0.1:30100", engine: sglang, role: decode}
      # - {url: "http://decode.llm.svc:30000", engine: sglang, role: decode, follow_dns: true}
