"""Compares baton's desired counts with Dynamo's default scaling rule, in replay.

./dev bench scaling MOONCAKE_TRACE WEKA_TRACE [--seeds N...] [--cases NAME...] [--rise MINUTES]

The load rises fourfold and falls again, and a new worker takes 2 minutes to start.
"""

import argparse
import gzip
import itertools
import json
import math
import random
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.fleet import BUILD

PHASE_S = 20 * 60  # low, rising, high, falling, low
PEAK = 4
SHARE = 0.95
LEAST_SAVING = 0.2
BLOCK_TOKENS = 512
# A decode step reaches the target when a rank's memory is full, which is where Dynamo's rule acts.
DECODE = "--decode-tokens 1000000 --decode-us-per-token 0.03 --token-gap 0.05"

Request = dict[str, Any]
Rate = Callable[[float], float]  # requests a second, at a time


@dataclass
class Case:
    source: str
    low_rate: float  # requests a second
    context_tokens: int
    flags: str
    roles: dict[str, int] = field(default_factory=lambda: {"prefill": 8, "decode": 8})


CASES = {
    "chat": Case("mooncake", 2, 131_072, "--first-token 10"),
    "chat-large": Case("mooncake", 6, 131_072, "--first-token 10"),
    "chat-both": Case("mooncake", 2, 131_072, "--first-token 10", {"both": 8}),
    "agents": Case("weka", 1, 262_144, "--first-token 20"),
    "agents-on-decode": Case("weka", 1, 262_144, "--first-token 20 --prefill-on-decode"),
}


def read_lines(trace: Path) -> list[Any]:
    data = trace.read_bytes()
    text = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    return [json.loads(line) for line in text.splitlines() if line.strip()]


def load_at(time: float, rise_s: float) -> float:
    """From 1 to PEAK and back. A shorter rise and fall leave longer plateaus."""
    from_middle = abs(time - 2.5 * PHASE_S)
    return 1 + (PEAK - 1) * min(1, max(0, 0.5 + (PHASE_S - from_middle) / rise_s))


def chat_requests(trace: Path, rate: Rate, generator: random.Random) -> Iterator[Request]:
    """The trace's requests in order from a random place, at the times of a Poisson process."""
    lines = read_lines(trace)
    place, time = generator.randrange(len(lines)), 0.0
    while time < 5 * PHASE_S:
        lap, line = place // len(lines), lines[place % len(lines)]
        # Each lap has new content, but for the block that all prompts begin with.
        ids = [block + lap * 10**9 * (block > 0) for block in line["hash_ids"]]
        lengths = {"prompt_tokens": line["input_length"], "output_tokens": line["output_length"]}
        yield lengths | {"time": time, "ids": ids}
        place, time = place + 1, time + generator.expovariate(rate(time))


def pause_before(turn: Any) -> float:
    return float(min(max(turn.get("think_time") or 0, 0), 60))


def reply_seconds(turn: Any) -> float:
    return float(1 + 0.03 * turn["out"])


def user_requests(turns: list[Any], number: int, time: float) -> Iterator[Request]:
    """One conversation from `time` on. What it sent before time 0 is in the caches."""
    step = BLOCK_TOKENS // 64
    cached_before: set[int] = set()
    for turn in turns:
        ids = [block + number * 10**9 for block in turn["hash_ids"][step - 1 :: step]]
        time += pause_before(turn)
        hit = BLOCK_TOKENS * len(list(itertools.takewhile(cached_before.__contains__, ids)))
        lengths = {"prompt_tokens": turn["in"], "output_tokens": turn["out"]}
        yield lengths | {"time": time, "ids": ids, "cached_tokens": hit}
        if time < 0:
            cached_before.update(ids)
        time += reply_seconds(turn)


def agent_requests(trace: Path, rate: Rate, generator: random.Random) -> Iterator[Request]:
    """Users come and go with the load. Each runs conversations drawn at random, one by one."""
    conversations = [
        [turn for turn in line["requests"] if 0 < turn["in"] + turn["out"] <= 262_144]
        for line in read_lines(trace)
    ]
    turn_s = statistics.fmean(
        pause_before(turn) + reply_seconds(turn) for turns in conversations for turn in turns
    )
    numbers = itertools.count(1)
    for user in range(round(rate(2.5 * PHASE_S) * turn_s)):
        present = [time for time in range(-1800, 5 * PHASE_S) if rate(time) * turn_s > user + 0.5]
        time = float(present[0])
        while time < present[-1]:
            turns = generator.choice(conversations)
            requests = user_requests(turns, next(numbers), time)
            yield from (request for request in requests if 0 <= request["time"] < present[-1])
            time += sum(pause_before(turn) + reply_seconds(turn) for turn in turns)


def write_trace(path: Path, source: Path, case: Case, seed: int, rise_s: float) -> None:
    """As a recording, which can say what was cached before it began."""
    make_requests = chat_requests if case.source == "mooncake" else agent_requests
    requests = make_requests(
        source, lambda time: case.low_rate * load_at(time, rise_s), random.Random(seed)
    )
    with path.open("w") as file:
        print(json.dumps({"baton_recording": 1}), file=file)
        for request in requests:
            ids = request.pop("ids")[: request["prompt_tokens"] // BLOCK_TOKENS]
            request |= {"model": "m", "block_size": BLOCK_TOKENS}
            request["blocks"] = "".join(f"{block:016x}" for block in ids)
            print(json.dumps(request), file=file)


def replay(*arguments: object) -> Any:
    command = [str(part) for part in [BUILD / "baton", "replay", *arguments, "--json"]]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def fleet_of(run: Any) -> dict[str, int]:
    return {role: run[role] for role in ("prefill", "decode", "both") if run.get(role)}


def as_flags(fleet: dict[str, int]) -> list[str]:
    return [f"--{role}={ranks}" for role, ranks in fleet.items()]


def rank_hours(run: Any) -> float:
    return float(run["scaling"]["rank_hours"])


def describe(run: Any) -> str:
    scaling = run["scaling"]
    return (
        f"{run['within_targets']:.1%} within the targets, {rank_hours(run):.1f} rank-hours, "
        f"{len(scaling['fleets']) - 1} changes, {scaling['flaps']} flaps"
    )


def floors_for(fixed: int) -> list[int]:
    """From above the fixed fleet's size down, in steps of about a tenth of it."""
    step = max(1, round(fixed / 10))
    return list(range(fixed + step, 0, -step))


def dynamo_runs(flags: list[str], fixed: dict[str, int]) -> Iterator[Any]:
    """Lowers each role's floor until the targets are missed twice, since chance can miss once."""
    first, *others = fixed
    other_floors = [{role: ranks} for role in others for ranks in floors_for(fixed[role])]
    for rule in ("dynamo", "dynamo_eager"):
        rows_missed = 0
        for other in other_floors or [{}]:
            runs = []
            for ranks in floors_for(fixed[first]):
                floor = as_flags({first: ranks} | other)
                runs.append(replay(*flags, "--scaler", rule, *floor) | {"rule": rule})
                if sum(not run["meets_targets"] for run in runs) == 2:
                    break
            yield from runs
            rows_missed += not any(run["meets_targets"] for run in runs)
            if rows_missed == 2:
                break


def compare(trace: Path, case: Case, seed: int, dynamo_policy: str) -> bool:
    flags = [str(trace), *DECODE.split(), *case.flags.split(), "--seed", str(seed)]
    fixed = fleet_of(replay(*flags, *as_flags(case.roles), "--smallest"))
    hours = sum(fixed.values()) * 5 * PHASE_S / 3600
    print(f"  smallest fixed fleet: {fixed}, {hours:.1f} rank-hours")

    flags += ["--startup", "120", "--context-tokens", str(case.context_tokens)]
    start = {role: math.ceil(ranks / 2) for role, ranks in fixed.items()}
    ours = replay(*flags, "--scaler", "baton", *as_flags(start))
    print(f"  baton:                {describe(ours)}", flush=True)

    if dynamo_policy != "predictive":
        flags += ["--policy", dynamo_policy]
        fixed = {role: math.ceil(1.5 * ranks) for role, ranks in fixed.items()}
    unaided = replay(*flags, "--scaler", "dynamo", *as_flags(dict.fromkeys(fixed, 1)))
    print(f"  Dynamo with no floor: {describe(unaided)}")
    runs = [unaided | {"rule": "dynamo"}, *dynamo_runs(flags, fixed)]
    savings = []
    for goal in sorted({SHARE, max(SHARE, ours["within_targets"])}):
        enough = [run for run in runs if run["within_targets"] >= goal]
        if not enough:
            print(f"  Dynamo for {goal:.1%}:     no floor that was tried is enough")
            continue
        best = min(enough, key=rank_hours)
        savings.append(1 - rank_hours(ours) / rank_hours(best))
        print(f"  Dynamo for {goal:.1%}:     {describe(best)}")
        print(f"    {best['rule']} with a floor of {fleet_of(best)}; baton saves {savings[-1]:.1%}")
    # The saving at 95 % is the smaller, since it gives baton nothing for the requests beyond that.
    saves_enough = bool(savings) and min(savings) >= LEAST_SAVING
    return bool(ours["meets_targets"] and ours["scaling"]["flaps"] == 0 and saves_enough)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench scaling")
    parser.add_argument("mooncake", type=Path)
    parser.add_argument("weka", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--cases", choices=CASES, nargs="+", default=list(CASES))
    parser.add_argument("--rise", type=float, default=20, help="in minutes, up to 40 [20]")
    parser.add_argument("--dynamo-policy", default="predictive", help="its router [predictive]")
    arguments = parser.parse_args()
    missed = []
    for name, seed in itertools.product(arguments.cases, arguments.seeds):
        print(f"{name}, seed {seed}", flush=True)
        case = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder) / "trace.jsonl"
            write_trace(trace, getattr(arguments, case.source), case, seed, 60 * arguments.rise)
            if not compare(trace, case, seed, arguments.dynamo_policy):
                missed.append(f"{name} with seed {seed}")
    if missed:
        raise SystemExit(f"under {SHARE:.0%}, flapping or saving too little: {', '.join(missed)}")


if __name__ == "__main__":
    main()
