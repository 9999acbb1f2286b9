"""The same requests twice: calmly, and while workers are killed, frozen and restarted and clients
leave. One worker is out at a time, so a healthy pair is always left."""

import asyncio
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from bench.measure import WORDS
from harness.fleet import Fleet, Router, Worker
from harness.load import Reply, post, post_all, request_bytes, run_all, send
from harness.usage import counted_usage, told_usage

REQUESTS = 20_000
AT_ONCE = 64
SHARE_THAT_LEAVES = 0.1
LONGEST_HISTORY = 2600
# Three probes find a frozen worker in about 5 s.
TIMEOUTS = {"probe": "1s", "connect": "1s"}
FLAGS = ["--sim-decode-step", 0.002, "--incremental-streaming-output"]


@dataclass
class Outcome:
    stayed: int
    wrong: list[Reply]
    faults: Counter[str]
    router: Router
    told: Counter[str]  # the tokens of those that stayed, by their replies
    counted: dict[str, int]  # and by the router's metrics


def make_bodies(count: int, with_histories: bool) -> list[dict[str, Any]]:
    generator = random.Random(1)
    heads = [" ".join(generator.choices(WORDS, k=60)) for _ in range(20)]
    # Some prompts go on from a recent one, which is then fetched or still on its decode rank.
    texts: list[str] = []
    for number in range(count):
        if not with_histories:
            texts.append(f"{generator.choice(heads)} {number}")
            continue
        earlier = generator.choice(texts[-4 * AT_ONCE :] or heads)
        goes_on = generator.random() < 0.8 and len(earlier) < LONGEST_HISTORY
        more = " ".join(generator.choices(WORDS, k=generator.choice([3, 3, 150])))
        texts.append(f"{earlier if goes_on else generator.choice(heads)} {number} {more}")
    bodies: list[dict[str, Any]] = [
        {
            "model": "m",
            "messages": [{"role": "user", "content": text}],
            "temperature": 0,
            "max_tokens": generator.randint(1, 120),
            "stream": generator.random() < 0.7,
        }
        for text in texts
    ]
    with_usage = {"stream_options": {"include_usage": True}}
    return [body | with_usage if body["stream"] else body for body in bodies]


def cause_faults(
    fleet: Fleet, router: Router, workers: list[Worker], done: threading.Event
) -> Counter[str]:
    generator = random.Random(2)
    faults: Counter[str] = Counter()
    while not done.wait(generator.uniform(0.5, 1.5)):
        index = generator.randrange(len(workers))
        worker = workers[index]
        fault = generator.choice(["killed", "killed", "paused", "frozen", "frozen and killed"])
        faults[f"{worker.role} {fault}"] += 1
        with worker.frozen():
            done.wait({"killed": 0, "frozen": 8}.get(fault, 0.5))
            if fault.endswith("killed"):
                worker.kill()
        if not worker.alive:
            done.wait(generator.uniform(0, 1))
            workers[index] = fleet.restart(worker)
        # The router may not have missed it yet.
        time.sleep(0.2)
        router.wait_until_all_are_up()
    return faults


def compare(fleet: Fleet, requests: int, with_histories: bool = False) -> Outcome:
    """Histories bring in the other two ways. They also make prompts so long that, on a slow
    machine, one can meet two deaths of prefill workers and be taken for their cause."""
    bodies = make_bodies(requests, with_histories)
    calm_router = fleet.router(fleet.worker("both", "--sim-instant"))
    calm = post_all(calm_router.url + "/v1/chat/completions", bodies, AT_ONCE)
    if any(reply.text() is None for reply in calm):
        raise RuntimeError("the calm run has failed")

    # Prefill's caches are so small that a history is often only on decode.
    slow = ["--sim-prefill-rate", 1e5]
    more = {"prefill": [*slow, "--capacity-tokens", 16384], "decode": slow}
    workers = [
        fleet.worker(role, *FLAGS, *(more[role] if with_histories else ["--sim-prefill-rate", 1e6]))
        for role in ["prefill", "decode"] * 2
    ]
    tenants = []
    for name in ["stays", "leaves"]:
        (key_file := fleet.directory / f"{name}.key").write_text(name)
        tenants.append({"name": name, "key_file": str(key_file), "own_cache": False})
    router = fleet.router(*workers, timeouts=TIMEOUTS, tenants=tenants)
    url = router.url + "/v1/chat/completions"
    generator = random.Random(3)

    async def ask(body: dict[str, Any]) -> Reply | None:
        if generator.random() > SHARE_THAT_LEAVES:
            return await post(url, body, "stays")
        with await send(url, request_bytes(url, body, "leaves")):
            await asyncio.sleep(generator.expovariate(20))
        return None

    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        faults = pool.submit(cause_faults, fleet, router, workers, done)
        try:
            replies = run_all(ask, bodies, AT_ONCE)
        finally:
            done.set()
    fleet.wait_until_idle()
    pairs = [(ours, theirs) for ours, theirs in zip(replies, calm, strict=True) if ours]
    wrong = [ours for ours, theirs in pairs if ours.text() != theirs.text()]
    told: Counter[str] = Counter()
    for ours, _ in pairs:
        told.update(told_usage(ours.usage()) if ours.text() is not None else {})
    return Outcome(len(pairs), wrong, faults.result(), router, told, counted_usage(router, "stays"))


def run(fleet: Fleet) -> None:
    outcome = compare(fleet, REQUESTS, with_histories=True)
    print(f"\nChaos: {REQUESTS} requests, {AT_ONCE} at a time, on 2 prefill and 2 decode workers")
    print("  faults:", ", ".join(f"{n} {name}" for name, n in sorted(outcome.faults.items())))
    print(f"  {outcome.router.metric('baton_retries_total'):.0f} retries, of which", end=" ")
    print(f"{outcome.router.metric('baton_retries_total', 'resumed'):.0f} resumed a reply")
    for way in ["decode", "fetch"]:
        taken = outcome.router.metric("baton_way_requests_total", f'way="{way}"')
        print(f"  {taken:.0f} requests took the way {way}")
    print(f"  {outcome.stayed} clients stayed, and {len(outcome.wrong)} got another reply")
    for kind, count in outcome.counted.items():
        print(f"  {kind} tokens: they were told {outcome.told[kind]}, and {count} were counted")
    print("  no load stayed booked, and no page leaked")
    if outcome.wrong:
        raise RuntimeError(f"one ends: {outcome.wrong[0].body[-400:]!r}")
    if outcome.counted != outcome.told:
        raise RuntimeError("the usage metrics differ from what the clients were told")
