"""Compares `predictive` with Dynamo's policy at its best setting for each case, in replay.

./dev bench routing MOONCAKE_TRACE WEKA_TRACE [--seed N] [--part PART]
"""

import argparse
import itertools
import json
import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.fleet import BUILD

WEIGHTS = "1,2,4,8,16,64"
SWITCHES = ["--dynamo-predicted-blocks", "--dynamo-queue"]
ON_DECODE = "--prefill-on-decode"
FETCH = "--fetch-us-per-token 6"

MOONCAKE_CASES = [
    "--speed 1.6",
    "--speed 2",
    "--speed 2.3",
    "--speed 2 --chunk-tokens 8192 --noise 0.2",
    "--speed 1.5 --slow-ranks 4",
]
WEKA_CASES = ["--prefill 2", "--prefill 4", "--prefill 8"]
WEKA_FLEETS = ["--prefill 4", "--prefill 2", "--prefill 4 --decode 2"]

# Documents, their blocks, requests a second, the exponent of their popularity, a rank's cache.
DOCUMENT_CASES = [
    (40, 100, 2, 0, 300_000),
    (16, 200, 1, 0, 250_000),
    (60, 60, 4, 1, 200_000),
    (4, 60, 25, 1, 100_000),
]

SIZING_MEAN_S = 2
MOST_RANKS = 20


def replay(*arguments: str) -> list[Any]:
    command = [str(BUILD / "baton"), "replay", *arguments, "--json"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def mean_of(run: Any) -> float:
    return float(run["ttft_s"]["mean"])


def describe(run: Any) -> str:
    times = f"{mean_of(run):.2f} s, p99 {run['ttft_s']['p99']:.1f} s"
    return f"{times}, hit {run['hit_rate']:.0%}, gap {run['token_gap_s']['mean'] * 1e3:.2f} ms"


def dynamo_runs(basics: list[str]) -> Iterator[Any]:
    """Those with the most switches come first, and its defaults last."""
    choices = SWITCHES + ["--dynamo-conditional"] * (ON_DECODE in basics)
    for count in range(len(choices), -1, -1):
        for switches in itertools.combinations(choices, count):
            runs = replay(*basics, "--policy", "dynamo", "--dynamo-weight", WEIGHTS, *switches)
            yield from (run | {"switches": switches} for run in reversed(runs))


def compare(trace: Path, case: str, seed: str, variants: tuple[str, ...] = ("",)) -> None:
    """Dynamo does not fetch, so `variants` are further flags for `predictive` alone."""
    print(trace.name, case)
    basics = [str(trace), *case.split(), "--seed", seed]
    dynamos = list(dynamo_runs(basics))
    best = min(dynamos, key=mean_of)
    setting = " ".join([f"weight {best['dynamo_weight']}", *best["switches"]])
    print(f"  default dynamo:  {describe(dynamos[-1])}")
    print(f"  best dynamo:     {describe(best)} ({setting})")
    for variant in variants:
        (ours,) = replay(*basics, *variant.split(), "--policy", "predictive")
        print(f"  predictive:      {describe(ours)}, {ours['rejected']} rejected {variant}")
        print(f"  ratio to the best: {mean_of(ours) / mean_of(best):.3f}", flush=True)


def compare_hand_offs(mooncake: Path, weka: Path, seed: str) -> None:
    for trace, cases in [(mooncake, MOONCAKE_CASES), (weka, WEKA_CASES)]:
        for case in cases:
            compare(trace, case, seed)


def compare_ways(mooncake: Path, weka: Path, seed: str) -> None:
    for trace, fleet in [*((weka, fleet) for fleet in WEKA_FLEETS), (mooncake, "--speed 2")]:
        compare(trace, f"{fleet} {ON_DECODE}", seed, ("", FETCH))
        (run,) = replay(str(trace), *f"{fleet} {FETCH} --seed {seed} --policy predictive".split())
        print(f"  fetching alone:  {describe(run)}")


def compare_documents(_mooncake: Path, _weka: Path, seed: str) -> None:
    for documents, blocks, rate, exponent, cache in DOCUMENT_CASES:
        generator = random.Random(int(seed))
        weights = [1 / (place + 1) ** exponent for place in range(documents)]
        lines, time = [], 0.0
        for number in range(3000):
            time += generator.expovariate(rate)
            first = 1000 * generator.choices(range(documents), weights)[0]
            question = generator.randint(200, 1500)
            ids = [*range(first, first + blocks), *[10**7 + number] * (question // 512)]
            lengths = {"input_length": 512 * blocks + question, "output_length": 200}
            lines.append(json.dumps({"timestamp": 1000 * time, "hash_ids": ids, **lengths}))
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder) / f"{documents} documents of {512 * blocks} tokens"
            trace.write_text("\n".join(lines))
            compare(trace, f"--cache-tokens {cache}", seed)


def fewest_ranks(basics: list[str], is_ours: bool) -> str:
    """It takes more decode ranks never to hurt, so it tries only totals that would be better."""

    def meets(prefill: int, decode: int) -> bool:
        fleet = [*basics, "--prefill", str(prefill), "--decode", str(decode)]
        ours = [*fleet, *FETCH.split(), "--policy", "predictive"]
        runs = replay(*ours) if is_ours else dynamo_runs(fleet)
        return any(mean_of(run) < SIZING_MEAN_S for run in runs)

    best, total = "more than", MOST_RANKS
    for prefill in range(MOST_RANKS // 2, 0, -1):
        while (decode := total - prefill - 1) > 0 and meets(prefill, decode):
            best, total = f"{prefill} prefill + {decode} decode =", prefill + decode
    return f"{best} {total}"


def compare_sizes(mooncake: Path, weka: Path, seed: str) -> None:
    for trace, speed in [(weka, "1"), (mooncake, "2")]:
        basics = [str(trace), "--speed", speed, "--seed", seed, ON_DECODE]
        print(trace.name, f"at speed {speed}: the fewest ranks for a mean under {SIZING_MEAN_S} s")
        print("  predictive: ", fewest_ranks(basics, is_ours=True))
        print("  best dynamo:", fewest_ranks(basics, is_ours=False), flush=True)


PARTS = {
    "hand-offs": compare_hand_offs,
    "ways": compare_ways,
    "documents": compare_documents,
    "sizes": compare_sizes,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench routing")
    parser.add_argument("mooncake", type=Path)
    parser.add_argument("weka", type=Path)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--part", choices=PARTS, help="by default, all but sizes")
    arguments = parser.parse_args()
    for part in [arguments.part] if arguments.part else list(PARTS)[:-1]:
        PARTS[part](arguments.mooncake, arguments.weka, arguments.seed)


main()
