import argparse
import contextlib
import tempfile
from pathlib import Path

from bench.measure import describe_machine
from bench.overload import agent, blame, cost, shares
from bench.overload.setting import MEMORY_CAP
from harness.fleet import Fleet

PARTS = {"cost": cost.run, "agent": agent.run, "shares": shares.run, "blame": blame.run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench overload")
    parser.add_argument("data", type=Path, help="a folder with templates/ and tokenizers/")
    parser.add_argument("part", nargs="?", choices=PARTS, help="by default, all")
    arguments = parser.parse_args()
    for name in ["templates", "tokenizers"]:
        if not (arguments.data / name).is_dir():
            parser.error(f"{arguments.data} has no folder {name}; see docs/overload.md")

    print(f"{describe_machine()}; the daemon's memory is capped at {MEMORY_CAP >> 30} GiB")
    for name in [arguments.part] if arguments.part else PARTS:
        with (
            tempfile.TemporaryDirectory() as directory,
            contextlib.closing(Fleet(Path(directory), "")) as fleet,
        ):
            PARTS[name](fleet, arguments.data)


if __name__ == "__main__":
    main()
