"""Thousands of long conversations arrive at once, while streams run and small requests come."""

import asyncio
import itertools
import multiprocessing
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from bench.measure import WORDS
from harness.fleet import Fleet, wait_for
from harness.http import fetch_ok
from harness.load import exchange, post, receive, request_bytes, run_all, send

CONNECTIONS = 3000
TOKENS = 40_000
MESSAGES = 100
STREAMS = 50


def chat_body(model: str, texts: list[str], **fields: Any) -> dict[str, Any]:
    roles = itertools.cycle(["user", "assistant"])
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return {"model": model, "messages": messages, "max_tokens": 1} | fields


def watch(url: str, running: Path) -> dict[str, list[float]]:
    """What bystanders wait, in ms, for as long as `running` exists. It has a process of its own."""
    chat_url = url + "/v1/chat/completions"
    waits: dict[str, list[float]] = {"stream": [], "/health": [], "small request": []}

    async def repeat(name: str, step: Callable[[], Awaitable[Any]], rest: float) -> None:
        while running.exists():
            start = time.monotonic()
            if not await step():
                raise RuntimeError(f"a {name} has failed")
            waits[name].append((time.monotonic() - start) * 1e3)
            await asyncio.sleep(rest)

    async def health() -> bool:
        return (await exchange(url, request_bytes(url + "/health"))).status == 200

    async def small() -> bool:
        return (await post(chat_url, chat_body("m", ["Hello"]))).status == 200

    async def watch_all() -> None:
        body = chat_body("streams", ["Go on"], stream=True, max_tokens=100_000)
        streams = [await send(url, request_bytes(chat_url, body)) for _ in range(STREAMS)]
        await asyncio.gather(*map(receive, streams))
        running.touch()
        await asyncio.gather(
            repeat("/health", health, 0.01),
            repeat("small request", small, 0.1),
            *[repeat("stream", partial(receive, stream), 0) for stream in streams],
        )

    asyncio.run(watch_all())
    return waits


def burst(fleet: Fleet, title: str, tokens: int) -> dict[str, float]:
    """Returns each bystander's longest wait."""
    flags = ["--context-length", 131072, "--incremental-streaming-output"]
    pair = [fleet.worker(role, "--sim-instant", *flags) for role in ["prefill", "decode"]]
    streamer = fleet.worker("both", *flags, "--capacity-tokens", 8_000_000)
    router = fleet.router(
        models=[fleet.model_entry("m", *pair), fleet.model_entry("streams", streamer)]
    )
    url = router.url + "/v1/chat/completions"

    generator = random.Random(1)
    sample = {"model": "m", "prompt": " ".join(generator.choices(WORDS, k=20_000))}
    words = tokens * 20_000 // fetch_ok(router.url + "/tokenize", sample)["count"]
    messages = MESSAGES + 1 if words > MESSAGES else 1
    requests = []
    for _ in range(CONNECTIONS):
        texts = [" ".join(generator.choices(WORDS, k=words // messages)) for _ in range(messages)]
        requests.append(request_bytes(url, chat_body("m", texts)))

    running = fleet.next_path("running")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        watching = pool.submit(watch, router.url, running)
        wait_for(running.exists, "the streams")
        start = time.monotonic()
        try:
            replies = run_all(lambda request: exchange(url, request), requests)
        finally:
            running.unlink()
        seconds = time.monotonic() - start
        waits = watching.result()

    served = sum(reply.status == 200 for reply in replies)
    prompt = router.metric("baton_prompt_tokens_total", '"m"') / served
    uploaded, peak = sum(map(len, requests)), router.memory("VmHWM")
    print(f"  {title}: {served} served in {seconds:.1f} s, of about {prompt:.0f} tokens each")
    print(f"    {uploaded / 1e6:.0f} MB uploaded, {peak / 1e6:.0f} MB of memory at the peak")
    for name, times in waits.items():
        print(
            f"    {name:14} median {statistics.median(times):.1f} ms, longest {max(times):.0f} ms"
        )
    late = [router.metric("baton_event_loop_lag_seconds_bucket", f'"{s}"') for s in ["+Inf", 0.1]]
    print(f"    the event loops were over 100 ms late {late[0] - late[1]:.0f} times")
    fleet.close()
    if served != CONNECTIONS:
        raise RuntimeError("some were not served")
    return {name: max(times) for name, times in waits.items()}


def run(fleet: Fleet) -> None:
    print(f"\nA burst of {CONNECTIONS} conversations, beside {STREAMS} streams")
    tiny, long = burst(fleet, "tiny", 10), burst(fleet, "long", TOKENS)
    for name in tiny:
        print(f"  {name}: the longest wait grows by {long[name] - tiny[name]:.0f} ms")
