"""The tokens a second of `baton demo`, for one build or for several in turn."""

import argparse
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from bench.measure import describe_machine
from harness.fleet import BUILD, DEMO_MODEL, Process
from harness.http import fetch_ok

TOKENS = 64
ROUNDS = 5


def tokens_per_second(url: str) -> float:
    """Of a whole request, so its prefill and its hand-off count too."""
    messages = [{"role": "user", "content": "Tell a long story about a lighthouse."}]
    body = {"model": DEMO_MODEL, "messages": messages, "max_tokens": TOKENS, "ignore_eos": True}
    start = time.monotonic()
    reply = fetch_ok(url + "/v1/chat/completions", body)
    return float(reply["usage"]["completion_tokens"] / (time.monotonic() - start))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench demo")
    parser.add_argument("programs", nargs="*", default=[BUILD / "baton"], metavar="BATON")
    programs = parser.parse_args().programs
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        urls = []
        for index, program in enumerate(programs):
            demo = Process([program, "demo", "--port", 0], Path(folder, f"{index}.log"))
            stack.callback(demo.stop)
            urls.append(demo.wait_for_line(r"OpenAI base URL: (\S+)/v1\n")[1])
        rounds = [[tokens_per_second(url) for url in urls] for _ in range(ROUNDS)]
    for program, rates in zip(programs, zip(*rounds, strict=True), strict=True):
        spread = f"{min(rates):.1f} to {max(rates):.1f}"
        print(f"{program}: {statistics.median(rates):.1f} tokens/s ({spread})")


if __name__ == "__main__":
    main()
