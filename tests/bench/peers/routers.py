"""Starts each router on a core of its own, with a prefill and a decode worker on the others."""

import contextlib
import ctypes.util
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.peers.work import Work, chat
from harness.fleet import BUILD, Fleet, Process, free_ports, wait_for
from harness.http import fetch_ok, fetch_text

PEERS = BUILD / "peers-routers/bin"
DAEMON = Path(os.environ.get("BATON_DAEMON", BUILD / "baton"))
ROUTER_CORE, *OTHER_CORES = sorted(os.sched_getaffinity(0))
PINNED = ["taskset", "--cpu-list", str(ROUTER_CORE)]
BLOCK_TOKENS = 64
CACHE_TOKENS = 1 << 20  # of each rank
PREFILL_RANKS = 2
MAX_RUNNING = 16384

NGINX_CONFIG = """
daemon off;
user root;
master_process off;
pid {directory}/nginx.pid;
events {{ worker_connections 4096; }}
http {{
  access_log off;
  client_max_body_size 0;
  client_body_buffer_size 1m;
  keepalive_requests 1000000;
  client_body_temp_path {directory};
  proxy_temp_path {directory};
  fastcgi_temp_path {directory};
  scgi_temp_path {directory};
  uwsgi_temp_path {directory};
  upstream worker {{ {servers} keepalive 1024; keepalive_requests 1000000; }}
  server {{
    listen 127.0.0.1:{port} backlog=4096;
    location / {{
      proxy_pass http://worker;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_buffering off;
    }}
  }}
}}
"""


@dataclass
class Running:
    process: Process
    port: int
    # What its workers say to a request, where that can be known.
    expected_text: Callable[[bytes], str] | None = None
    workers: list[Process] = field(default_factory=list)


def start(fleet: Fleet, name: str, *command: object, **variables: object) -> Process:
    environment = os.environ | {key: str(value) for key, value in variables.items()}
    process = Process(command, fleet.next_path(f"{name}.log"), env=environment)
    fleet.processes.append(process)
    return process


def once_it_serves(
    process: Process, port: int, expected_text: Callable[[bytes], str] | None = None
) -> Running:
    def serves() -> bool:
        if not process.alive:
            raise RuntimeError(f"it ended: {process.log()[-300:]}")
        with contextlib.suppress(ConnectionError):
            url = f"http://127.0.0.1:{port}/v1/chat/completions"
            return fetch_text(url, chat(["Hello"], 2))[0] == 200
        return False

    wait_for(serves, "the router to serve", seconds=120)
    return Running(process, port, expected_text)


def baton(fleet: Fleet, work: Work, pairs: int = 1, cumulative: bool = False) -> Running:
    flags: list[object] = ["--page-size", BLOCK_TOKENS, "--capacity-tokens", CACHE_TOKENS]
    flags += ["--max-running", MAX_RUNNING, "--frame-per-token"]
    flags += [] if cumulative else ["--incremental-streaming-output"]
    pace = ["--sim-decode-step", work.gap_ms / 1000] if work.gap_ms else ["--sim-instant"]
    workers = []
    for _ in range(pairs):
        workers.append(fleet.worker("prefill", *flags, "--sim-instant", "--ranks", PREFILL_RANKS))
        workers.append(fleet.worker("decode", *flags, *pace))
    router = fleet.router(*workers, launcher=PINNED, program=DAEMON)
    witness = fleet.worker("both", "--sim-instant")

    def expected_text(body: bytes) -> str:
        """From a worker that is asked directly, with baton's own ids: it checks what is relayed."""
        request = json.loads(body)
        sampling = {"max_new_tokens": request["max_tokens"], "ignore_eos": True, "temperature": 0}
        ids = fetch_ok(router.url + "/tokenize", request)["tokens"]
        reply = fetch_ok(witness.url + "/generate", {"input_ids": ids, "sampling_params": sampling})
        return str(fetch_ok(router.url + "/detokenize", {"tokens": reply["output_ids"]})["prompt"])

    return once_it_serves(router, int(router.url.rsplit(":", 1)[1]), expected_text)


def dynamo(fleet: Fleet, work: Work) -> Running:
    port = free_ports()
    planes = ["--discovery-backend", "file", "--request-plane", "tcp", "--event-plane", "zmq"]
    hosts = ["TCP_RPC", "TCP_RESPONSE_STREAM", "EVENT_PLANE", "SYSTEM"]
    common: dict[str, object] = {f"DYN_{name}_HOST": "127.0.0.1" for name in hosts}
    common |= {"DYN_FILE_KV": fleet.next_path("discovery"), "DYN_LOG": "warn"}

    for role, ranks, gap_ms in [("prefill", PREFILL_RANKS, 0), ("decode", 1, work.gap_ms)]:
        engine = {
            "worker_type": role,
            "block_size": BLOCK_TOKENS,
            "num_gpu_blocks": CACHE_TOKENS // BLOCK_TOKENS,
            "max_num_seqs": MAX_RUNNING,
            "max_num_batched_tokens": CACHE_TOKENS,
            "kv_transfer_bandwidth": 0,
            "timing_model": {"type": "fixed", "prefill_ms": 0, "decode_ms": gap_ms},
        }
        settings = fleet.next_path("mocker.json")
        settings.write_text(json.dumps({"engine": engine, "dp_size": ranks}))
        flags: list[object] = ["--model-path", fleet.model, "--model-name", "m", *planes]
        flags += ["--disaggregation-mode", role, "--extra-engine-args", settings]
        start(fleet, role, PEERS / "python", "-m", "dynamo.mocker", *flags, **common)

    # As in Dynamo's own benchmark of its frontend.
    best = {"DYN_TOKENIZER": "fastokens", "DYN_TOKENIZER_FALLBACK": "false"}
    best |= {"DYN_TOKENIZER_CACHE": "1", "DYN_TOKENIZER_CACHE_BYTES": str(1 << 30)}
    best["LD_PRELOAD"] = ctypes.util.find_library("jemalloc") or ""
    flags = [*planes, "--http-host", "127.0.0.1", "--http-port", port, "--router-mode", "kv"]
    command = [*PINNED, PEERS / "python", "-m", "dynamo.frontend", *flags]
    return once_it_serves(start(fleet, "dynamo", *command, **common, **best), port)


def chat_workers_text(body: bytes) -> str:
    return " token" * int(json.loads(body)["max_tokens"])


def chat_worker(fleet: Fleet, role: str, gap_ms: int) -> str:
    port = free_ports()
    start(fleet, role, BUILD / "chat_worker", port, role, gap_ms)
    return f"127.0.0.1:{port}"


def smg(fleet: Fleet, work: Work) -> Running:
    port = free_ports(3)
    flags: list[object] = ["--host", "127.0.0.1", "--port", port, "--log-level", "warn"]
    flags += ["--prometheus-host", "127.0.0.1", "--prometheus-port", port + 1]
    flags += ["--pd-disaggregation", "--policy", "cache_aware", "--disable-tokenizer-autoload"]
    flags += ["--prefill", "http://" + chat_worker(fleet, "prefill", 0), port + 2]
    flags += ["--decode", "http://" + chat_worker(fleet, "decode", work.gap_ms)]
    flags += ["--worker-startup-check-interval", 1]
    process = start(fleet, "smg", *PINNED, PEERS / "smg", "launch", *flags)
    return once_it_serves(process, port, chat_workers_text)


def nginx(fleet: Fleet, work: Work, pairs: int = 1) -> Running:
    port, config = free_ports(), fleet.directory / "nginx.conf"
    workers = (chat_worker(fleet, "decode", work.gap_ms) for _ in range(pairs))
    servers = " ".join(f"server {address};" for address in workers)
    config.write_text(NGINX_CONFIG.format(directory=fleet.directory, servers=servers, port=port))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    process = start(fleet, "nginx", *PINNED, program, "-e", "stderr", "-c", config)
    return once_it_serves(process, port, chat_workers_text)
