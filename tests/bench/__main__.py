import argparse
import contextlib
import tempfile
from pathlib import Path

from bench import argument_cost, burst, chaos, live_agreement, memory, telemetry_cost, turn_cost
from bench.measure import describe_machine
from harness.fleet import DEMO_MODEL, Fleet

BENCHMARKS = {
    "turns": turn_cost.run,
    "arguments": argument_cost.run,
}
LONG_RUNS = {
    "burst": burst.run,
    "chaos": chaos.run,
    "open-streams": memory.open_streams,
    "soak": memory.soak,
    "telemetry": telemetry_cost.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench")
    names = [*BENCHMARKS, *LONG_RUNS, "agreement"]
    parser.add_argument("name", nargs="?", choices=names, help="by default, the first two")
    parser.add_argument("--model", default=DEMO_MODEL, help="whose tokenizer and template to use")
    agreement = parser.add_argument_group("agreement")
    agreement.add_argument("trace", nargs="?", type=Path, help="a Mooncake trace")
    agreement.add_argument("--seconds", type=float, default=180, help="of wall time [180]")
    agreement.add_argument("--policy", default="predictive", help="[predictive]")
    agreement.add_argument("--recorded", action="store_true", help="replay the daemon's recording")
    arguments = parser.parse_intermixed_args()
    if (arguments.name == "agreement") != (arguments.trace is not None):
        parser.error("agreement needs a trace, and nothing else takes one")
    model = Path(arguments.model).resolve() if Path(arguments.model).exists() else arguments.model

    print(f"{describe_machine()}, {arguments.model}")
    for name in [arguments.name] if arguments.name else BENCHMARKS:
        with (
            tempfile.TemporaryDirectory() as directory,
            contextlib.closing(Fleet(Path(directory), model)) as fleet,
        ):
            if name == "agreement":
                run = live_agreement.run_recorded if arguments.recorded else live_agreement.run
                run(fleet, arguments.trace, arguments.seconds, arguments.policy)
            else:
                (BENCHMARKS | LONG_RUNS)[name](fleet)


if __name__ == "__main__":
    main()
