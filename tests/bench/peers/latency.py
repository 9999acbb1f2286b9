"""The time that a router adds to a reply of two tokens, alone and beside other requests.

Each router has other workers, whose time cannot be told apart in every protocol. So here a router,
its workers and the clients all share one core, where their times add up. What is left of a wait
without the CPU time of every other process is the router's CPU time, and any time for which
all of them slept.
"""

import contextlib
import dataclasses
import itertools
import multiprocessing
import os
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.measure import cpu_seconds
from bench.peers.client import Connection, drive
from bench.peers.rounds import Entry, started
from bench.peers.routers import OTHER_CORES, ROUTER_CORE, Running
from bench.peers.work import COLD, SHORT, Work

# With one token, a router could leave the decode worker out.
PROBES = {
    "short": dataclasses.replace(SHORT, clients=1, requests=200, output_tokens=2),
    "long": dataclasses.replace(COLD, clients=1, requests=200, output_tokens=2),
}
PAUSE_S = 0.008
LOAD_CLIENTS = 4


def probe(router: Running, work: Work, seed: int, others: Sequence[int]) -> str:
    """`others` are the processes whose CPU time is taken out."""
    connection = Connection(router.port, work.make(seed)[0], acks_at_once=True)

    def clocks() -> tuple[float, float, float]:
        taken_out = sum(cpu_seconds(pid) for pid in others)
        now = time.monotonic()
        return now - taken_out, cpu_seconds(router.process.popen.pid), now

    samples = []
    with connection.socket:
        for _ in range(work.requests):
            time.sleep(PAUSE_S)
            before = clocks()
            connection.ask_next()
            samples.append([end - start for start, end in zip(before, clocks(), strict=True)])
    for exchange in connection.exchanges:
        exchange.read(work.output_tokens)
    figures = zip(*samples, strict=True)
    cuts = [statistics.quantiles(each, n=100, method="inclusive") for each in figures]
    return "  ".join(f"{each[49] * 1e3:6.2f} /{each[98] * 1e3:6.2f}" for each in cuts)


def send_at_a_pace(port: int, bodies: list[bytes], gap_s: float) -> None:
    connection = Connection(port, bodies, acks_at_once=False)
    for due in itertools.count(time.monotonic(), gap_s):
        time.sleep(max(0, due - time.monotonic()))
        if not connection.ask_next():
            raise RuntimeError("the load has run out of requests")


@contextlib.contextmanager
def under_load(port: int, rate: float) -> Iterator[list[int]]:
    """Gives the process ids of its clients."""
    work = dataclasses.replace(SHORT, clients=LOAD_CLIENTS, requests=round(rate * 15))
    clients = [
        multiprocessing.Process(target=send_at_a_pace, args=(port, bodies, LOAD_CLIENTS / rate))
        for bodies in work.make(seed=-3)
    ]
    for client in clients:
        client.start()
    try:
        yield [client.pid for client in clients if client.pid]
        if not all(client.is_alive() for client in clients):
            raise RuntimeError("a client of the load has failed")
    finally:
        for client in clients:
            client.kill()
            client.join()


def top_rate(router: Running) -> float:
    exchanges = drive(router.port, SHORT.make(seed=-2))
    first, last = min(each.started for each in exchanges), max(each.ended for each in exchanges)
    return len(exchanges) / (last - first)


@contextlib.contextmanager
def on_the_routers_core() -> Iterator[None]:
    os.sched_setaffinity(0, [ROUTER_CORE])
    try:
        yield
    finally:
        os.sched_setaffinity(0, OTHER_CORES)


def show(entries: list[Entry], model: Path) -> None:
    with on_the_routers_core(), started(entries, model) as running:
        pids = [os.getpid()]
        for _, router in running:
            pids += [process.popen.pid for process in [router.process, *router.workers]]
        # Half of what the slowest can serve, so that all have the same load.
        rate = min(top_rate(router) for _, router in running) / 2
        print("\nlatency in ms, p50 / p99: added by the router, its CPU time, the whole wait")
        for name, work in PROBES.items():
            print(f"  a {name} request: alone, and beside {rate:.0f} short chats a second")
            for entry, router in running:
                others = [pid for pid in pids if pid != router.process.popen.pid]
                alone = probe(router, work, 1, others)
                with under_load(router.port, rate) as load_pids:
                    loaded = probe(router, work, 2, others + load_pids)
                print(f"    {entry.name:8}{alone}  |{loaded}", flush=True)
