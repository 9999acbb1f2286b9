"""What each costly request takes, and what a loop of it adds to the waits of another tenant."""

import asyncio
import contextlib
import json
import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.measure import cpu_seconds
from bench.overload.costly_requests import CASES, SCRIPT, Costly
from bench.overload.idle_workers import idle_workers
from bench.overload.setting import CHAT, capped_router, chat, key_of, tenants, user, write_model
from harness.fleet import Fleet, Router, wait_for
from harness.load import Reply, exchange, receive, request_bytes, send

CONTEXT = 131_072
LOOP_SECONDS = 5
LOOPS = 4  # more than the preparation pool has threads


@dataclass
class Cost:
    outcomes: set[str]
    cpu_seconds: float  # of one request
    peak_bytes: int  # beyond what the daemon had before


@contextlib.contextmanager
def serving(fleet: Fleet, data: Path, case: Costly) -> Iterator[Router]:
    fleet.model = write_model(
        data, fleet.directory / f"model-{CASES.index(case)}", case.tokenizer, case.template, CONTEXT
    )
    script = fleet.directory / "script.json"
    script.write_text(json.dumps(SCRIPT))
    flags = ["--sim-script", script, "--sim-decode-step", 0.002, "--sim-prefill-rate", 1e9]
    worker = fleet.worker("both", *flags, "--incremental-streaming-output")
    with idle_workers(case.idle_pairs) as idle, contextlib.closing(fleet):
        workers = [] if idle else [worker]
        models = [fleet.model_entry("m", *workers, *idle), fleet.model_entry("small", worker)]
        yield capped_router(
            fleet, models=models if idle else models[:1], tenants=tenants(fleet, loud=1, quiet=1)
        )


def outcome_of(reply: Reply) -> str:
    if reply.status == 200:
        return "served"
    error = json.loads(reply.body)["error"]
    return f"{reply.status} {error.get('code') or error.get('param')}"


async def send_copies(router: Router, case: Costly, request: bytes) -> list[Reply]:
    if case.is_read:
        return await asyncio.gather(*[exchange(router.url, request) for _ in range(case.copies)])
    with contextlib.ExitStack() as stack:
        unread = [stack.enter_context(await send(router.url, request)) for _ in range(case.copies)]
        return [Reply.parse(await receive(connection)) for connection in unread]


def request_of(router: Router, case: Costly) -> bytes:
    return request_bytes(router.url + case.path, case.body(), key_of("loud"))


def measure(router: Router, case: Costly) -> Cost:
    request, pid = request_of(router, case), router.popen.pid
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    memory, cpu = router.memory(), cpu_seconds(pid)
    replies = asyncio.run(send_copies(router, case, request))
    return Cost(
        set(map(outcome_of, replies)),
        (cpu_seconds(pid) - cpu) / case.copies,
        router.memory("VmHWM") - memory,
    )


def watch(url: str, model: str, seconds: float, started: Path) -> dict[str, list[float]]:
    """What a bystander waits, in ms. It has a process of its own."""
    requests = {
        "chat": request_bytes(url + CHAT, chat([user("hi")], model=model), key_of("quiet")),
        "/health": request_bytes(url + "/health"),
    }

    async def repeat(request: bytes) -> list[float]:
        waits, end = [], time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            if (reply := await exchange(url, request)).status != 200:
                raise RuntimeError(f"a bystander got {reply.status}: {reply.body!r}")
            waits.append((time.monotonic() - start) * 1e3)
            await asyncio.sleep(0.01)
        return waits

    async def watch_all() -> list[list[float]]:
        return await asyncio.gather(*map(repeat, requests.values()))

    started.touch()
    return dict(zip(requests, asyncio.run(watch_all()), strict=True))


def added_waits(router: Router, case: Costly, started: Path) -> dict[str, float]:
    """A bystander's longest wait beside the loops, less its median wait without them, in ms."""
    request, model = request_of(router, case), "small" if case.idle_pairs else "m"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        calm = pool.submit(watch, router.url, model, 1, started).result()
        started.unlink()
        watching = pool.submit(watch, router.url, model, LOOP_SECONDS, started)

        async def loop() -> None:
            while not watching.done():
                await send_copies(router, case, request)

        async def loop_all() -> None:
            await asyncio.gather(*[loop() for _ in range(1 if case.copies > 1 else LOOPS)])

        wait_for(started.exists, "the bystander")
        asyncio.run(loop_all())
    return {name: max(w) - statistics.median(calm[name]) for name, w in watching.result().items()}


def run(fleet: Fleet, data: Path) -> None:
    print(f"\n{'Costly requests':46} {'CPU s':>6} {'MB':>4} {'+chat ms':>9} {'+/health ms':>12}")
    for case in CASES:
        with serving(fleet, data, case) as router:
            cost = measure(router, case)
            added = added_waits(router, case, fleet.directory / "started")
        print(
            f"{case.title:46} {cost.cpu_seconds:6.3f} {cost.peak_bytes / 1e6:4.0f} "
            f"{added['chat']:9.0f} {added['/health']:12.0f}  {', '.join(sorted(cost.outcomes))}",
            flush=True,
        )
