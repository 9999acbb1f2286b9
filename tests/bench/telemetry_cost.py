"""What tracing and logging every request add to the router's CPU for a short chat."""

import json
import signal
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from bench.measure import cpu_seconds, spread
from bench.peers.client import drive
from bench.peers.routers import BLOCK_TOKENS, PINNED, PREFILL_RANKS
from bench.peers.work import SHORT, Clients
from harness.fleet import BUILD, Fleet, Router, wait_for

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


def seconds_a_chat(router: Router, clients: Clients) -> float:
    before = cpu_seconds(router.popen.pid)
    exchanges = drive(int(router.url.rsplit(":", 1)[1]), clients)
    time.sleep(1.1)  # for the last batch of spans
    return (cpu_seconds(router.popen.pid) - before) / len(exchanges)


def compare(fleet: Fleet, protocol: str, endpoint: str) -> None:
    """One router is reloaded between rounds, since two processes can differ by 5 % as they are."""
    flags = ["--page-size", BLOCK_TOKENS, "--sim-instant", "--frame-per-token"]
    flags += ["--incremental-streaming-output"]
    prefill = fleet.worker("prefill", *flags, "--ranks", PREFILL_RANKS)
    off = fleet.config(prefill, fleet.worker("decode", *flags))
    on = off | {"log_requests": True, "tracing": {"otlp_endpoint": endpoint}}
    (path := fleet.next_path("baton.yaml")).write_text(json.dumps(off))
    launcher = ["env", f"OTEL_EXPORTER_OTLP_PROTOCOL={protocol}", *PINNED]
    router = fleet.start_router(*launcher, BUILD / "baton", "serve", "--log-json", "--config", path)
    router.wait_until_it_listens()
    router.wait_until_all_are_up()

    def measure(config: dict[str, Any], seed: int) -> float:
        reloads = router.metric("baton_reloads_total")
        path.write_text(json.dumps(config))
        router.popen.send_signal(signal.SIGHUP)
        wait_for(lambda: router.metric("baton_reloads_total") > reloads, "the reload")
        return seconds_a_chat(router, SHORT.make(seed))

    measure(off, -1)
    costs = [measure(on if seed % 2 else off, seed) for seed in range(2 * ROUNDS + 1)]
    ratios = [2 * costs[i] / (costs[i - 1] + costs[i + 1]) for i in range(1, len(costs), 2)]
    print(f"  {protocol:15}{statistics.median(costs[::2]) * 1e6:5.0f} us off  {spread(ratios, 3)}")
    chats = SHORT.clients * SHORT.requests
    if router.metric("baton_requests_total", '"ok"') != chats * (len(costs) + 1):
        raise RuntimeError("not every chat was served")
    if router.metric("baton_exported_spans_total") != SPANS_OF_A_CHAT * chats * ROUNDS:
        raise RuntimeError("not every span was exported")
    fleet.close()


def run(fleet: Fleet) -> None:
    collector = ThreadingHTTPServer(("127.0.0.1", 0), Accept)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    print(f"\nThe router's CPU for a short chat, on against off: median (range) of {ROUNDS} rounds")
    for protocol in ["http/json", "http/protobuf"]:
        compare(fleet, protocol, f"http://127.0.0.1:{collector.server_port}")
