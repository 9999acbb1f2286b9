"""Preparing a 100k-token conversation again with one more turn, against preparing it cold.

The figure is the CPU time of the daemon's preparation pool: parsing, rendering, tokenizing, hashing
and writing the ids."""

import random

from bench.measure import WORDS, spread, thread_cpu_seconds
from harness.fleet import Fleet
from harness.http import fetch_ok

CONVERSATIONS = 15
HISTORY_MESSAGES = 199
HISTORY_TOKENS = 100_000
TURN_TOKENS = 200


def run(fleet: Fleet) -> None:
    worker = fleet.worker("both", "--sim-instant", "--context-length", 131072)
    router = fleet.router(worker)
    generator = random.Random(1)

    def text(words: int) -> str:
        return " ".join(generator.choices(WORDS, k=words))

    def prepare(texts: list[str]) -> tuple[float, int]:
        roles = ["user", "assistant"]
        messages = [{"role": roles[i % 2], "content": content} for i, content in enumerate(texts)]
        before = thread_cpu_seconds(router.popen.pid, "prepare")
        body = {"model": "m", "messages": messages, "max_tokens": 1}
        usage = fetch_ok(router.url + "/v1/chat/completions", body)["usage"]
        return thread_cpu_seconds(router.popen.pid, "prepare") - before, usage["prompt_tokens"]

    words_per_token = 20_000 / prepare([text(20_000)])[1]
    cold, warm = [], []
    for _ in range(CONVERSATIONS):
        message_words = round(HISTORY_TOKENS / HISTORY_MESSAGES * words_per_token)
        history = [text(message_words) for _ in range(HISTORY_MESSAGES)]
        turn = [text(round(TURN_TOKENS / 2 * words_per_token)) for _ in range(2)]
        cold.append(prepare(history))
        warm.append(prepare(history + turn))

    print(f"\nCPU to prepare a conversation: median (range) of {CONVERSATIONS}")
    for name, results in (("cold", cold), ("next turn", warm)):
        print(f"  {name:9}  {spread([s * 1e3 for s, _ in results], 2)} ms, {results[-1][1]} tokens")
    print(f"  ratio      {spread([w / c for (w, _), (c, _) in zip(warm, cold, strict=True)], 2)}")
