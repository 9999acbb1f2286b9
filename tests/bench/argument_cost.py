"""The router's CPU per token of a streamed tool call, with short arguments and with a long one."""

import json
import random

from bench.measure import WORDS, cpu_seconds, spread
from harness.fleet import Fleet, Router
from harness.http import Call

# One of each kind of body. The model's template need not know them.
CALLS = {
    "hermes": '<tool_call>{"name": "f", "arguments": {"text": "%s"}}</tool_call>',
    "mistral": '[TOOL_CALLS]f[ARGS]{"text": "%s"}',
    "qwen3_coder": "<tool_call><function=f><parameter=text>%s</parameter></function></tool_call>",
}
TOOL = {"name": "f", "parameters": {"properties": {"text": {"type": "string"}}}}
LONG, SHORT = 1_000_000, 10_000
ROUNDS = 5


def completion_tokens(router: Router, cue: str, text: str) -> int:
    body = {
        "model": "m",
        "messages": [{"role": "user", "content": cue}],
        "tools": [{"type": "function", "function": TOOL}],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    with Call(router.url + "/v1/chat/completions", body) as call:
        *events, last, _ = call.events()
    calls = [c for event in events for c in event["choices"][0]["delta"].get("tool_calls", [])]
    if json.loads("".join(c["function"]["arguments"] for c in calls)) != {"text": text}:
        raise RuntimeError("the argument did not arrive whole")
    return int(last["usage"]["completion_tokens"])


def nanoseconds_per_token(router: Router, cue: str, text: str) -> float:
    before = cpu_seconds(router.popen.pid)
    tokens = sum(completion_tokens(router, cue, text) for _ in range(LONG // len(text)))
    return (cpu_seconds(router.popen.pid) - before) / tokens * 1e9


def run(fleet: Fleet) -> None:
    text = " ".join(word for word in random.Random(1).choices(WORDS, k=LONG) if word.isalpha())
    sizes = {f"{name} {size}.": (name, size) for name in CALLS for size in (SHORT, LONG)}
    script = fleet.next_path("script.json")
    script.write_text(json.dumps({cue: CALLS[n] % text[:size] for cue, (n, size) in sizes.items()}))
    flags = ["--context-length", LONG, "--capacity-tokens", LONG, "--incremental-streaming-output"]
    worker = fleet.worker("both", "--sim-instant", "--sim-script", script, *flags)

    print(f"\nCPU per token of an argument, in ns: median (range) of {ROUNDS} rounds")
    for name in CALLS:
        router = fleet.router(worker, model={"tool_format": name})
        rounds = [
            [
                nanoseconds_per_token(router, f"{name} {size}.", text[:size])
                for size in (SHORT, LONG)
            ]
            for _ in range(ROUNDS)
        ]
        short, long = zip(*rounds, strict=True)
        ratio = spread([b / a for a, b in rounds], 2)
        print(f"  {name:12} 10 KB {spread(short, 0)}, 1 MB {spread(long, 0)}, ratio {ratio}")
