"""What tracing and logging every request add to the router's CPU for a short chat."""

import json
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from bench.measure import cpu_seconds, spread
from bench.peers.client import drive
from bench.peers.routers import BLOCK_TOKENS, PINNED, PREFILL_RANKS
from bench.peers.work import SHORT, Clients
from harness.fleet import BUILD, Fleet, Router

ROUNDS = 9
SPANS_OF_A_CHAT = 5


class Accept(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def start(fleet: Fleet, settings: dict[str, Any], protocol: str) -> Router:
    """With the workers and the core that `./dev bench peers` gives it."""
    flags = ["--page-size", BLOCK_TOKENS, "--sim-instant", "--frame-per-token"]
    flags += ["--incremental-streaming-output"]
    prefill = fleet.worker("prefill", *flags, "--ranks", PREFILL_RANKS)
    config = fleet.config(prefill, fleet.worker("decode", *flags), **settings)
    (path := fleet.next_path("baton.yaml")).write_text(json.dumps(config))
    launcher = ["env", f"OTEL_EXPORTER_OTLP_PROTOCOL={protocol}", *PINNED]
    router = fleet.start_router(*launcher, BUILD / "baton", "serve", "--log-json", "--config", path)
    router.wait_until_it_listens()
    router.wait_until_all_are_up()
    return router


def seconds_a_chat(router: Router, clients: Clients) -> float:
    before = cpu_seconds(router.popen.pid)
    exchanges = drive(int(router.url.rsplit(":", 1)[1]), clients)
    time.sleep(1.1)  # for the last batch of spans
    return (cpu_seconds(router.popen.pid) - before) / len(exchanges)


def run(fleet: Fleet) -> None:
    collector = ThreadingHTTPServer(("127.0.0.1", 0), Accept)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{collector.server_port}"
    both = {"log_requests": True, "tracing": {"otlp_endpoint": endpoint}}
    routers = {
        "neither": start(fleet, {}, "http/json"),
        "neither, again": start(fleet, {}, "http/json"),
        "log and JSON spans": start(fleet, both, "http/json"),
        "log and protobuf spans": start(fleet, both, "http/protobuf"),
    }
    costs: dict[str, list[float]] = {name: [] for name in routers}
    for seed in range(-1, ROUNDS):
        clients = SHORT.make(seed)
        for name in routers if seed % 2 else reversed(routers):
            costs[name].append(seconds_a_chat(routers[name], clients))

    chats = SHORT.clients * SHORT.requests
    print(f"\nThe router's CPU for a short chat: median (range) of {ROUNDS} rounds of {chats}")
    for name, (_warm_up, *seconds) in costs.items():
        ratios = [ours / base for ours, base in zip(seconds, costs["neither"][1:], strict=True)]
        print(f"  {name:24}{statistics.median(seconds) * 1e6:5.0f} us  {spread(ratios, 3)}")
        if routers[name].metric("baton_requests_total", '"ok"') != chats * (ROUNDS + 1):
            raise RuntimeError(f"'{name}' has not served every chat")
        spans = SPANS_OF_A_CHAT * chats * (ROUNDS + 1) if "spans" in name else 0
        if routers[name].metric("baton_exported_spans_total") != spans:
            raise RuntimeError(f"'{name}' has not exported {spans} spans")
