"""Whether `baton replay` predicts the daemon: the start of a Mooncake trace is played at both.

The workers are sim engines with the replay's timing, so a difference comes from what the replay
leaves out (sockets, threads, late events) or gets wrong."""

import asyncio
import gzip
import json
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.fleet import BUILD, Fleet, wait_for

SPEED = 2
RANKS = 8
BLOCK_TOKENS = 512
CACHE_TOKENS = 1_500_000
DECODE_TOKENS = 2_000_000
CHUNK_TOKENS = 4096
PREFILL_RATE = 12_000
DECODE_STEP_S = 0.02
# Longer replies would cost too much CPU on the live side.
OUTPUT_TOKENS = 48
# A sim worker's fetch takes only the time of its copy.
FETCH_US_PER_TOKEN = 0.1
TOLERANCE = 0.15
HIT_RATE_TOLERANCE = 0.02  # of a recording
WAYS = ["prefill", "fetch", "decode"]


@dataclass
class Outcome:
    ttft_s: float
    late_s: float  # how long after its time the driver sent it
    cached_tokens: int


def read_slice(trace: Path, seconds: float) -> list[Any]:
    """The requests that arrive within `seconds` of wall time, with times counted from the first."""
    data = trace.read_bytes()
    text = (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode("utf-8-sig")
    requests = [json.loads(line) for line in text.splitlines() if line.strip()]
    if not requests or any("timestamp" not in request for request in requests):
        raise SystemExit(f"{trace} is not a Mooncake trace")
    requests.sort(key=lambda request: request["timestamp"])
    first = requests[0]["timestamp"]
    return [
        request | {"timestamp": request["timestamp"] - first, "output_length": OUTPUT_TOKENS}
        for request in requests
        if request["timestamp"] - first < seconds * SPEED * 1000
    ]


def to_http(request: Any) -> bytes:
    """A block's tokens are the digits of its id, so equal ids give equal tokens."""
    digits = "".join(f"{block % 2**64:0{BLOCK_TOKENS}}" for block in request["hash_ids"])
    length = request["input_length"]
    fields = {
        "model": "m",
        "max_tokens": OUTPUT_TOKENS,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    prompt = ",".join(digits[:length].ljust(length, "0"))
    body = f'{{"prompt":[{prompt}],{json.dumps(fields)[1:]}'
    head = "POST /v1/completions HTTP/1.1\r\nHost: baton\r\nContent-Type: application/json\r\n"
    return f"{head}Connection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


async def send(url: str, message: bytes, due: float) -> Outcome:
    address = urlsplit(url)
    sent = time.monotonic()
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    writer.write(message)
    # The daemon sends nothing, not even the head, before the first token.
    status = await reader.readline()
    ttft_s = time.monotonic() - sent
    rest = await reader.read()
    writer.close()
    events = [json.loads(line[6:]) for line in rest.splitlines() if line.startswith(b"data: {")]
    if not events or not events[-1].get("usage"):
        raise RuntimeError(f"a request failed: {status!r} {rest[-500:]!r}")
    cached_tokens = events[-1]["usage"]["prompt_tokens_details"]["cached_tokens"]
    return Outcome(ttft_s, sent - due, cached_tokens)


async def play(url: str, requests: list[Any]) -> list[Outcome]:
    messages = [to_http(request) for request in requests]
    start = time.monotonic()
    async with asyncio.TaskGroup() as group:
        tasks = []
        for request, message in zip(requests, messages, strict=True):
            due = start + request["timestamp"] / 1000 / SPEED
            await asyncio.sleep(due - time.monotonic())
            tasks.append(group.create_task(send(url, message, due)))
    return [task.result() for task in tasks]


def measure_live(
    fleet: Fleet, requests: list[Any], policy: str, **settings: Any
) -> dict[str, float]:
    context = max(request["input_length"] for request in requests) + 2 * OUTPUT_TOKENS
    flags = ["--ranks", RANKS, "--page-size", BLOCK_TOKENS, "--context-length", context]
    flags += ["--chunk-tokens", CHUNK_TOKENS, "--sim-prefill-rate", PREFILL_RATE]
    flags += ["--sim-decode-step", DECODE_STEP_S]
    router = fleet.router(
        fleet.worker("prefill", "--capacity-tokens", CACHE_TOKENS, *flags),
        fleet.worker("decode", "--capacity-tokens", DECODE_TOKENS, *flags),
        model={"routing": {"policy": policy}},
        **settings,
    )
    outcomes = asyncio.run(play(router.url, requests))
    print(f"  the driver was at most {max(o.late_s for o in outcomes) * 1e3:.0f} ms late")
    ways = {way: round(router.metric("baton_way_requests_total", f'way="{way}"')) for way in WAYS}
    print("  ways live:     ", ways)

    times = sorted(outcome.ttft_s for outcome in outcomes)
    figures = {"mean": statistics.fmean(times)}
    figures |= {f"p{p}": times[(len(times) - 1) * p // 100] for p in (50, 90, 99)}
    prompt_tokens = sum(request["input_length"] for request in requests)
    return figures | {"hit rate": sum(o.cached_tokens for o in outcomes) / prompt_tokens}


def measure_replay(path: Path, speed: float, policy: str) -> dict[str, float]:
    command = [BUILD / "baton", "replay", path, "--json", "--policy", policy, "--speed", speed]
    command += ["--prefill", RANKS, "--cache-tokens", CACHE_TOKENS, "--chunk-tokens", CHUNK_TOKENS]
    command += ["--decode", RANKS, "--decode-tokens", DECODE_TOKENS]
    command += ["--prefill-rate", PREFILL_RATE, "--decode-step", DECODE_STEP_S]
    command += ["--prefill-on-decode", "--fetch-us-per-token", FETCH_US_PER_TOKEN]
    report = json.loads(subprocess.check_output([str(part) for part in command]))
    print("  ways in replay:", report["ways"])
    return {**report["ttft_s"], "hit rate": report["hit_rate"]}


def run(fleet: Fleet, trace: Path, seconds: float, policy: str) -> None:
    requests = read_slice(trace, seconds)
    print(f"\n{policy}, {len(requests)} requests in {seconds:g} s", flush=True)
    path = fleet.directory / "slice.jsonl"
    path.write_text("".join(json.dumps(request) + "\n" for request in requests))
    replay = measure_replay(path, SPEED, policy)
    live = measure_live(fleet, requests, policy)
    print_figures(live, replay)
    if apart := [n for n in replay if abs(live[n] - replay[n]) > TOLERANCE * replay[n]]:
        raise SystemExit(f"more than {TOLERANCE:.0%} apart: {', '.join(apart)}")


def run_recorded(fleet: Fleet, trace: Path, seconds: float, policy: str) -> None:
    """The same, but the replay plays what the daemon has recorded."""
    requests = read_slice(trace, seconds)
    print(f"\n{policy}, {len(requests)} requests in {seconds:g} s, recorded", flush=True)
    folder = fleet.directory / "traffic"
    live = measure_live(fleet, requests, policy, record={"folder": str(folder)})
    wait_for(
        lambda: sum(file.read_text().count('"time"') for file in folder.iterdir()) == len(requests),
        "every request to be recorded",
    )
    replay = measure_replay(folder, 1, policy)
    print_figures(live, replay)
    if abs(replay["mean"] - live["mean"]) > TOLERANCE * live["mean"]:
        raise SystemExit(f"the means are more than {TOLERANCE:.0%} apart")
    if abs(replay["hit rate"] - live["hit rate"]) > HIT_RATE_TOLERANCE:
        raise SystemExit(f"the hit rates are more than {HIT_RATE_TOLERANCE} apart")


def print_figures(live: dict[str, float], replay: dict[str, float]) -> None:
    print("  times to first token are in seconds")
    print(f"  {'':8}  {'live':>7}  {'replay':>7}  {'ratio':>6}")
    for name, expected in replay.items():
        ratio = f"{live[name] / expected:.3f}" if expected else "-"
        print(f"  {name:8}  {live[name]:7.3f}  {expected:7.3f}  {ratio:>6}")
