import argparse
import contextlib
import os
import re
import tempfile
from pathlib import Path

from bench import prompt_cost, stream_cost, turn_cost
from harness.fleet import DEMO_MODEL, Fleet

BENCHMARKS = {"streams": stream_cost.run, "prompts": prompt_cost.run, "turns": turn_cost.run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, help="by default, all of them")
    parser.add_argument("--model", default=DEMO_MODEL, help="whose tokenizer and template to use")
    arguments = parser.parse_args()
    model = Path(arguments.model).resolve() if Path(arguments.model).exists() else arguments.model

    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{cpu[1] if cpu else os.uname().machine}, {os.cpu_count()} cores, {arguments.model}")
    for name in [arguments.name] if arguments.name else BENCHMARKS:
        with (
            tempfile.TemporaryDirectory() as directory,
            contextlib.closing(Fleet(Path(directory), model)) as fleet,
        ):
            BENCHMARKS[name](fleet)


main()
