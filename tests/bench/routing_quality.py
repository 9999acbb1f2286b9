"""Compares `predictive` with Dynamo's policy at its best setting for each case, in replay.

./dev bench routing MOONCAKE_TRACE WEKA_TRACE [--seed N]
"""

import argparse
import itertools
import json
import subprocess
from typing import Any

from harness.fleet import BUILD

WEIGHTS = "1,2,4,8,16,64"
SWITCHES = ["--dynamo-predicted-blocks", "--dynamo-queue"]

MOONCAKE_CASES = [
    "--speed 1.6",
    "--speed 2",
    "--speed 2.3",
    "--speed 2 --chunk-tokens 8192 --noise 0.2",
    "--speed 1.5 --slow-ranks 4",
]
WEKA_CASES = ["--prefill 2", "--prefill 4", "--prefill 8"]


def replay(*arguments: str) -> list[Any]:
    command = [str(BUILD / "baton"), "replay", *arguments, "--json"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def describe(run: Any) -> str:
    times = run["ttft_s"]
    return f"{times['mean']:.2f} s, p99 {times['p99']:.1f} s, hit {run['hit_rate']:.0%}"


def compare(basics: list[str]) -> None:
    (ours,) = replay(*basics, "--policy", "predictive")
    dynamos = [
        run | {"switches": switches}
        for count in range(len(SWITCHES) + 1)
        for switches in itertools.combinations(SWITCHES, count)
        for run in replay(*basics, "--policy", "dynamo", "--dynamo-weight", WEIGHTS, *switches)
    ]
    best = min(dynamos, key=lambda run: float(run["ttft_s"]["mean"]))
    setting = " ".join([f"weight {best['dynamo_weight']}", *best["switches"]])
    print(f"  predictive:      {describe(ours)}, {ours['rejected']} rejected")
    print(f"  default dynamo:  {describe(dynamos[0])}")
    print(f"  best dynamo:     {describe(best)} ({setting})")
    print(f"  ratio to the best: {ours['ttft_s']['mean'] / best['ttft_s']['mean']:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench routing")
    parser.add_argument("mooncake")
    parser.add_argument("weka")
    parser.add_argument("--seed", default="1")
    arguments = parser.parse_args()
    for trace, cases in [(arguments.mooncake, MOONCAKE_CASES), (arguments.weka, WEKA_CASES)]:
        for case in cases:
            print(trace.rsplit("/", 1)[-1], case)
            compare([trace, *case.split(), "--seed", arguments.seed])


main()
