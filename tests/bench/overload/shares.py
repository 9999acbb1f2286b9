"""What tenants get when they contend for prefill, descriptors and connections."""

import asyncio
import contextlib
import random
import socket
import time
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bench.overload.setting import CHAT, capped_router, chat, key_of, tenants, user, write_model
from harness.fleet import Fleet, Router
from harness.load import exchange, post, raise_descriptor_limit, request_bytes, send

PROMPT_TOKENS = 2000
COMPLETIONS = "/v1/completions"
WEIGHTS = {"light": 1, "heavy": 3}


def prompt(tokens: int) -> dict[str, Any]:
    ids = random.choices(range(256), k=tokens)
    return {"model": "m", "prompt": ids, "max_tokens": 1}


async def seconds_for(router: Router, request: bytes) -> float:
    start = time.monotonic()
    if (reply := await exchange(router.url, request)).status != 200:
        raise RuntimeError(f"it got {reply.status}: {reply.body!r}")
    return time.monotonic() - start


async def prefill(router: Router, tenant: str, tokens: int = PROMPT_TOKENS) -> float:
    request = request_bytes(router.url + COMPLETIONS, prompt(tokens), key_of(tenant))
    return await seconds_for(router, request)


def start_pair(fleet: Fleet, rate: int, **weights: float) -> Router:
    pair = [fleet.worker(role, "--sim-prefill-rate", rate) for role in ["prefill", "decode"]]
    routing = {"routing": {"local_prefill_tokens": 0}}
    named = {"tenants": tenants(fleet, **weights)} if weights else {}
    return capped_router(fleet, *pair, model=routing, **named)


async def wait_behind(router: Router, prompts: int) -> tuple[float, int]:
    """A quiet tenant's seconds, and how many of the other's prompts have ended meanwhile."""
    flood = [asyncio.create_task(prefill(router, "loud")) for _ in range(prompts)]
    await asyncio.sleep(0.5)
    before = sum(task.done() for task in flood)
    seconds = await prefill(router, "quiet")
    passed = sum(task.done() for task in flood) - before
    for task in flood:
        task.cancel()
    return seconds, passed


async def saturate(router: Router, lengths: dict[str, int], seconds: float) -> Counter[str]:
    """Each tenant's prompt tokens, with 30 of its requests always in flight."""
    tokens: Counter[str] = Counter()

    async def repeat(tenant: str) -> None:
        while True:
            await prefill(router, tenant, lengths[tenant])
            tokens[tenant] += lengths[tenant]

    tasks = [asyncio.create_task(repeat(tenant)) for _ in range(30) for tenant in lengths]
    await asyncio.sleep(1)
    tokens.clear()
    failed, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
    for task in failed:
        task.result()
    return tokens.copy()


async def tokens_per_second(router: Router, prompts: int, length: int) -> float:
    in_flight = asyncio.Semaphore(30)

    async def send_one() -> None:
        async with in_flight:
            await prefill(router, "light", length)

    start = time.monotonic()
    await asyncio.gather(*[send_one() for _ in range(prompts)])
    return prompts * length / (time.monotonic() - start)


async def bystander_seconds(router: Router) -> tuple[float, float]:
    """For a small chat and for /health."""
    hello = request_bytes(router.url + CHAT, chat([user("hi")]), key_of("quiet"))
    health = request_bytes(router.url + "/health")
    async with asyncio.timeout(30):
        return await seconds_for(router, hello), await seconds_for(router, health)


async def beside_many_choices(router: Router, requests: int) -> tuple[float, float]:
    body = {"model": "m", "prompt": ["a"] * 8, "n": 128, "max_tokens": 3000}
    url = router.url + COMPLETIONS
    flood = [asyncio.create_task(post(url, body, key_of("loud"))) for _ in range(requests)]
    await asyncio.sleep(4)
    try:
        return await bystander_seconds(router)
    finally:
        for task in flood:
            task.cancel()


async def beside_silent_connections(router: Router, count: int, said: bytes) -> tuple[float, float]:
    raise_descriptor_limit()
    address = urlsplit(router.url)
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            connection = socket.create_connection((address.hostname, address.port), 10)
            stack.enter_context(connection).sendall(said)
        await asyncio.sleep(4)
        stack.enter_context(await send(router.url, said))
        return await bystander_seconds(router)


def report_bystander(title: str, seconds: tuple[float, float]) -> None:
    print(f"  {title}: a chat takes {seconds[0] * 1e3:.0f} ms, /health {seconds[1] * 1e3:.0f} ms")


def run(fleet: Fleet, data: Path) -> None:
    print("\nShares")
    fleet.model = write_model(data, fleet.directory / "model", "qwen3", "Qwen-Qwen3-0.6B", 32768)
    with contextlib.closing(fleet):
        router = start_pair(fleet, 12_000, loud=1, quiet=1)
        alone, _ = asyncio.run(wait_behind(router, 0))
        seconds, passed = asyncio.run(wait_behind(router, 60))
        print(f"  behind 60 prompts: {seconds:.2f} s, {alone:.2f} s alone; {passed} went before it")

    with contextlib.closing(fleet):
        router = start_pair(fleet, 60_000, **WEIGHTS)
        for lengths in [{"light": 2000, "heavy": 2000}, {"light": 6000, "heavy": 1500}]:
            tokens = asyncio.run(saturate(router, lengths, 20))
            print(
                f"  weights 1 and 3, prompts of {lengths['light']} and {lengths['heavy']}:", end=""
            )
            print(f" tokens are 1 to {tokens['heavy'] / tokens['light']:.2f}")
    for rate, length in [(12_000, 2000), (12_000, 300), (60_000, 2000)]:
        speeds = []
        for weights in [WEIGHTS, {}]:
            with contextlib.closing(fleet):
                router = start_pair(fleet, rate, **weights)
                speeds.append(asyncio.run(tokens_per_second(router, 15 * rate // length, length)))
        print(f"  alone, prompts of {length} at {rate} tokens/s:", end=" ")
        print(f"{speeds[0] / speeds[1]:.1%} of what a fleet with no tenants gives")

    for requests in [12, 66]:
        with contextlib.closing(fleet):
            router = start_pair(fleet, 12_000, loud=1, quiet=1)
            seconds_of_each = asyncio.run(beside_many_choices(router, requests))
            report_bystander(f"beside {requests} requests of 1,024 choices", seconds_of_each)
    for title, said in [("send nothing", b""), ("send one byte", b"G")]:
        with contextlib.closing(fleet):
            router = start_pair(fleet, 12_000, loud=1, quiet=1)
            seconds_of_each = asyncio.run(beside_silent_connections(router, 6000, said))
            report_bystander(f"beside 6,000 connections that {title}", seconds_of_each)
