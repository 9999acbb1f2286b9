"""The router's CPU for one request with a cold prompt, the KV events that follow it included."""

import random
import statistics
import time

from bench.measure import WORDS, cpu_seconds, spread
from harness.fleet import Fleet, Router
from harness.http import fetch_ok

REQUESTS_BY_TOKENS = {1_000: 200, 10_000: 40, 100_000: 8}
ROUNDS = 5


def ask(router: Router, text: str) -> int:
    """Returns the prompt's length in tokens."""
    body = {"model": "m", "messages": [{"role": "user", "content": text}], "max_tokens": 1}
    usage = fetch_ok(router.url + "/v1/chat/completions", body)["usage"]
    if usage["completion_tokens"] != 1 or usage["prompt_tokens_details"]["cached_tokens"] > 64:
        raise RuntimeError(f"the prompt was not served cold: {usage}")
    return int(usage["prompt_tokens"])


def measure(router: Router, prompts: list[str]) -> tuple[float, float]:
    """Microseconds per request, and the mean length of the prompts."""
    before = cpu_seconds(router.popen.pid)
    lengths = [ask(router, prompt) for prompt in prompts]
    time.sleep(0.1)  # for the last events
    spent = cpu_seconds(router.popen.pid) - before
    return spent / len(prompts) * 1e6, statistics.mean(lengths)


def run(fleet: Fleet) -> None:
    flags = ["--sim-instant", "--context-length", 131072]
    router = fleet.router(
        fleet.worker("prefill", *flags, "--ranks", 2), fleet.worker("decode", *flags)
    )
    generator = random.Random(1)

    def prompt(words: int) -> str:
        return " ".join(generator.choices(WORDS, k=words))

    words_per_token = 20_000 / ask(router, prompt(20_000))
    results: dict[int, list[tuple[float, float]]] = {tokens: [] for tokens in REQUESTS_BY_TOKENS}
    for _ in range(ROUNDS):
        for tokens, count in REQUESTS_BY_TOKENS.items():
            prompts = [prompt(round(tokens * words_per_token)) for _ in range(count)]
            results[tokens].append(measure(router, prompts))

    print(f"\nCPU per request with a cold prompt: median (range) of {ROUNDS} rounds")
    for rounds in results.values():
        length = statistics.mean(tokens for _, tokens in rounds)
        per_request = spread([micros / 1e3 for micros, _ in rounds], 2)
        per_token = spread([micros * 1e3 / tokens for micros, tokens in rounds], 0)
        print(f"  {length:7.0f} tokens  {per_request} ms, {per_token} ns a token")
