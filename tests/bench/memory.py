"""The router's memory: over a long run, and for each open stream."""

import itertools
import random
import socket
import statistics
import time

from bench.measure import WORDS
from harness.fleet import Fleet
from harness.load import post_all, raise_descriptor_limit, receive, request_bytes, run_all, send

SOAK_MINUTES = 10
SOAK_WORDS = 35_000
STREAMS = 10_000


def soak(fleet: Fleet) -> None:
    """Unique prompts without a pause. Each minute ends with the death of a worker."""
    flags = ["--sim-instant", "--context-length", 131072]
    workers = [fleet.worker(role, *flags) for role in ["prefill", "decode"] * 2]
    router = fleet.router(*workers)
    generator, numbers = random.Random(1), itertools.count()
    passages = [" ".join(generator.choices(WORDS, k=SOAK_WORDS // 35)) for _ in range(1000)]

    def body() -> dict[str, object]:
        text = " ".join([str(next(numbers)), *generator.choices(passages, k=35)])
        messages = [{"role": "user", "content": text}]
        return {"model": "m", "messages": messages, "max_tokens": 20, "stream": True}

    means = []
    for minute in range(SOAK_MINUTES):
        end, samples = time.monotonic() + 60, []
        while time.monotonic() < end:
            replies = post_all(router.url + "/v1/chat/completions", [body() for _ in range(32)], 8)
            if any(reply.text() is None for reply in replies):
                raise RuntimeError("a request has failed")
            samples.append(router.memory() / 1e6)
        means.append(statistics.mean(samples))
        index = minute % len(workers)
        workers[index].kill()
        workers[index] = fleet.restart(workers[index])

    requests = next(numbers)
    tokens = router.metric("baton_prompt_tokens_total") / requests
    print(f"\nA soak of {requests} unique prompts of {tokens:.0f} tokens")
    print("  mean resident MB in each minute:", *[f"{mean:.0f}" for mean in means])
    late = means[len(means) // 2 :]
    slope = statistics.linear_regression(range(len(late)), late).slope
    print(f"  over the second half it changes by {slope:+.2f} MB a minute")


def open_streams(fleet: Fleet) -> None:
    # Each takes two descriptors, and the router's idle connections take some.
    count = min(STREAMS, (raise_descriptor_limit() - 1000) // 2)
    flags = ["--max-running", STREAMS, "--incremental-streaming-output"]
    decode = fleet.worker("decode", *flags, "--sim-decode-step", 0.5, "--capacity-tokens", 1 << 23)
    router = fleet.router(
        fleet.worker("prefill", "--sim-instant"), decode, limits={"connections": STREAMS}
    )
    url = router.url + "/v1/chat/completions"

    async def open_stream(number: int) -> socket.socket:
        messages = [{"role": "user", "content": f"Tell me story number {number}."}]
        body = {"model": "m", "messages": messages, "max_tokens": 600, "stream": True}
        connection = await send(url, request_bytes(url, body))
        if b"data: {" not in await receive(connection):
            raise RuntimeError("a stream has not begun")
        return connection

    before = router.memory()
    connections = run_all(open_stream, range(count), 200)
    time.sleep(10)
    each = (router.memory() - before) / count
    running = router.metric("baton_requests_in_flight")
    print(
        f"\n{running:.0f} open streams take {each / 1e3:.1f} KB each, their short prompts included"
    )
    for connection in connections:
        connection.close()
