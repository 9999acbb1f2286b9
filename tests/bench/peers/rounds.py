"""Gives several routers the same requests in turn, and takes their CPU time."""

import contextlib
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench.measure import cpu_seconds
from bench.peers.client import Exchange, Reply, drive
from bench.peers.routers import Running
from bench.peers.work import Clients, Work
from harness.fleet import Fleet, Router


def routing_seconds(router: Running) -> float:
    process = router.process
    return process.metric("baton_routing_seconds_total") if isinstance(process, Router) else 0


@dataclass
class Entry:
    """A router at one kind of work. Its lists have a value for each round."""

    name: str
    start: Callable[[Fleet, Work], Running]
    work: Work
    failure: str = ""
    cpu_seconds: list[float] = field(default_factory=list)
    input_tokens: list[int] = field(default_factory=list)
    seconds_a_reply: list[float] = field(default_factory=list)
    tokens_an_event: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    routing_shares: list[float] = field(default_factory=list)  # of baton's CPU time

    def read(self, exchanges: list[Exchange]) -> list[Reply]:
        return [exchange.read(self.work.output_tokens) for exchange in exchanges]

    def check_text(self, router: Running, body: bytes) -> None:
        """A sampled reply differs each time, so one request is sent again for the likeliest."""
        if not router.expected_text:
            return
        body = json.dumps(json.loads(body) | {"temperature": 0, "max_tokens": 20}).encode()
        text = drive(router.port, [[body]])[0].read(output_tokens=20).text
        if text != router.expected_text(body):
            raise RuntimeError(f"{self.name} gave another text than its worker: {text}")

    def run(self, router: Running, clients: Clients) -> None:
        routed_before = routing_seconds(router)
        before = cpu_seconds(router.process.popen.pid)
        exchanges = drive(router.port, clients)
        time.sleep(0.2)  # for the last KV events
        self.cpu_seconds.append(cpu_seconds(router.process.popen.pid) - before)
        self.routing_shares.append((routing_seconds(router) - routed_before) / self.cpu_seconds[-1])
        replies = self.read(exchanges)
        self.check_text(router, clients[0][-1])
        self.input_tokens.append(sum(reply.prompt_tokens for reply in replies))
        self.seconds_a_reply.append(statistics.median(reply.seconds for reply in replies))
        events = statistics.mean(reply.text_events for reply in replies)
        self.tokens_an_event.append(self.work.output_tokens / events)
        self.peak_bytes = router.process.memory("VmHWM")

    def rates(self, input_tokens: list[int]) -> list[float]:
        """Units of work for a second of CPU."""
        requests = self.work.clients * self.work.requests
        fixed = {"request": requests, "output token": requests * self.work.output_tokens}
        pairs = zip(input_tokens, self.cpu_seconds, strict=True)
        return [fixed.get(self.work.unit, tokens) / seconds for tokens, seconds in pairs]


def kill_all(fleet: Fleet) -> None:
    for process in fleet.processes:
        process.kill()


@contextlib.contextmanager
def started(entries: list[Entry], model: Path) -> Iterator[list[tuple[Entry, Running]]]:
    """Those that run. A round that is not counted has warmed each up."""
    with contextlib.ExitStack() as stack:
        running = []
        for entry in entries:
            fleet = Fleet(Path(stack.enter_context(tempfile.TemporaryDirectory())), model)
            stack.callback(kill_all, fleet)
            try:
                router = entry.start(fleet, entry.work)
                router.workers = [each for each in fleet.processes if each is not router.process]
                entry.read(drive(router.port, entry.work.make(seed=-1)))
                running.append((entry, router))
            except (OSError, RuntimeError) as error:
                entry.failure = str(error)
        yield running


def alternate(entries: list[Entry], model: Path, rounds: int) -> None:
    with started(entries, model) as running:
        for seed in range(rounds):
            requests = {work: work.make(seed) for work in {entry.work for entry in entries}}
            for entry, router in running if seed % 2 else reversed(running):
                entry.run(router, requests[entry.work])
