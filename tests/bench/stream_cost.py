"""CPU per streamed token: baton in front of a prefill and a decode worker, beside nginx relaying
the same decode worker's frames untouched."""

import json
import selectors
import shutil
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from bench.measure import cpu_seconds, spread
from harness.fleet import Fleet, Process, Worker, free_ports, wait_for
from harness.http import Call, fetch_ok

STREAMS = 200
TOKENS = 400  # 8 s of output, at the sim engine's 20 ms a token
ROUNDS = 9
# Measured between these shares of the output, when all streams are running.
WINDOW = (0.2, 0.8)

NGINX_CONFIG = """
daemon off;
master_process off;
pid {directory}/nginx.pid;
events {{ worker_connections 4096; }}
http {{
  access_log off;
  client_body_temp_path {directory};
  proxy_temp_path {directory};
  fastcgi_temp_path {directory};
  scgi_temp_path {directory};
  uwsgi_temp_path {directory};
  upstream worker {{ server {worker}; keepalive 256; }}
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
class Relay:
    process: Process
    url: str
    make_body: Callable[[int], dict[str, Any]]


def open_stream(url: str, body: dict[str, Any]) -> socket.socket:
    parts = urlsplit(url)
    data = json.dumps(body)
    connection = socket.create_connection((parts.hostname, parts.port))
    head = f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nContent-Length: {len(data)}"
    connection.sendall(f"{head}\r\nConnection: close\r\n\r\n{data}".encode())
    return connection


def microseconds_per_token(relay: Relay) -> float:
    """Tokens are counted as the events that reach the client."""
    selector = selectors.DefaultSelector()
    replies = [bytearray() for _ in range(STREAMS)]
    for index, reply in enumerate(replies):
        selector.register(
            open_stream(relay.url, relay.make_body(index)), selectors.EVENT_READ, reply
        )

    events = 0
    marks: list[tuple[float, int]] = []
    deadline = time.monotonic() + 120
    while selector.get_map():
        if time.monotonic() > deadline:
            raise TimeoutError("the streams did not end")
        for key, _ in selector.select(1):
            assert isinstance(key.fileobj, socket.socket)
            data = key.fileobj.recv(65536)
            key.data.extend(data)
            events += data.count(b"data: {")
            if not data:
                selector.unregister(key.fileobj)
                key.fileobj.close()
        if len(marks) < 2 and events >= WINDOW[len(marks)] * STREAMS * TOKENS:
            marks.append((cpu_seconds(relay.process.popen.pid), events))

    complete = f'"completion_tokens":{TOKENS},'.encode()
    if not all(complete in reply and b"data: [DONE]" in reply for reply in replies):
        raise RuntimeError(f"a stream from {relay.url} was not complete")
    if events < 0.97 * STREAMS * TOKENS:
        raise RuntimeError(f"only {events} events came, so frames held several tokens")
    (cpu_before, events_before), (cpu_after, events_after) = marks
    return (cpu_after - cpu_before) / (events_after - events_before) * 1e6


def start_nginx(fleet: Fleet, prefill: Worker, decode: Worker, prefill_legs: list[Call]) -> Relay:
    port = free_ports()
    config = fleet.directory / "nginx.conf"
    worker = urlsplit(decode.url).netloc
    config.write_text(NGINX_CONFIG.format(directory=fleet.directory, worker=worker, port=port))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    nginx = Process([program, "-e", "stderr", "-c", config], fleet.next_path("nginx.log"))
    fleet.processes.append(nginx)
    wait_for((fleet.directory / "nginx.pid").exists, "nginx")
    bootstrap_port = fetch_ok(prefill.url + "/server_info")["disaggregation_bootstrap_port"]

    def make_body(index: int) -> dict[str, Any]:
        """nginx cannot drive two legs, so the prefill leg is sent from here."""
        body = {
            "input_ids": [100 + index] * 40,
            "stream": True,
            "sampling_params": {"max_new_tokens": TOKENS, "ignore_eos": True},
            "bootstrap_host": "127.0.0.1",
            "bootstrap_port": bootstrap_port,
            "bootstrap_room": time.time_ns(),
        }
        prefill_legs.append(Call(prefill.url + "/generate", body))
        return body

    return Relay(nginx, f"http://127.0.0.1:{port}/generate", make_body)


def chat_body(index: int) -> dict[str, Any]:
    return {
        "model": "m",
        "messages": [{"role": "user", "content": f"Tell me story number {index}."}],
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": TOKENS,
        "ignore_eos": True,
    }


def run(fleet: Fleet) -> None:
    prefill = fleet.worker("prefill", "--sim-instant", "--ranks", 2)
    decode = fleet.worker("decode", "--incremental-streaming-output")
    router = fleet.router(prefill, decode)
    baton = Relay(router, router.url + "/v1/chat/completions", chat_body)
    prefill_legs: list[Call] = []
    nginx = start_nginx(fleet, prefill, decode, prefill_legs)

    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(microseconds_per_token(baton))
        theirs.append(microseconds_per_token(nginx))
        while prefill_legs:
            prefill_legs.pop().close()

    print(f"\nCPU per streamed token: {STREAMS} streams, median (range) of {ROUNDS} rounds")
    print(f"  baton  {spread(ours)} us")
    print(f"  nginx  {spread(theirs)} us")
    print(f"  ratio  {spread([a / b for a, b in zip(ours, theirs, strict=True)], 2)}")
