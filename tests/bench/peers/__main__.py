"""baton beside NVIDIA Dynamo, SMG and nginx. docs/performance.md gives the method."""

import argparse
import dataclasses
import functools
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from bench.measure import describe_machine, spread
from bench.peers import chart, latency, routers
from bench.peers.rounds import Entry, alternate
from bench.peers.work import AGENT, COLD, FEW_STREAMS, SHORT, STREAMS, Work
from harness import namespace
from harness.fleet import BUILD, Fleet
from harness.http import fetch_ok
from harness.load import raise_descriptor_limit

WORKS = {work.name: work for work in [AGENT, COLD, STREAMS, SHORT, FEW_STREAMS]}
STARTS = {
    "baton": routers.baton,
    "Dynamo": routers.dynamo,
    "SMG": routers.smg,
    "nginx": routers.nginx,
}
SCALES = {"input token": (1e6, "M"), "output token": (1e3, "k"), "request": (1, "")}


def download(name: str, cache: Path) -> Path:
    command = [str(BUILD / "baton"), "tokenize", "--model", name]
    environment = os.environ | {"BATON_CACHE_DIR": str(cache)}
    if subprocess.run(command, env=environment, input=b"", stdout=subprocess.DEVNULL).returncode:
        sys.exit("Give --model a folder with Qwen3's tokenizer files.")
    return cache / "models" / name / "main"


def write_model(source: Path, folder: Path) -> Path:
    """The tokenizer and its template, with a context that holds every prompt."""
    folder.mkdir()
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copyfile(source / name, folder / name)
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    ids = {token["content"]: token["id"] for token in added}
    config = {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3"}
    numbers = {"vocab_size": max(ids.values()) + 1, "max_position_embeddings": 1 << 19}
    numbers |= {"eos_token_id": ids["<|im_end|>"], "num_hidden_layers": 1}
    (folder / "config.json").write_text(json.dumps(config | numbers))
    return folder


def ratios(ours: list[float], theirs: list[float]) -> list[float]:
    return [a / b for a, b in zip(ours, theirs, strict=True)]


def compare(work: Work, names: list[str], model: Path, rounds: int) -> chart.Panel:
    entries = [Entry(name, STARTS[name], work) for name in names]
    if work.gap_ms:
        cumulative = functools.partial(routers.baton, cumulative=True)
        entries.append(Entry("baton, cumulative", cumulative, work))
    alternate(entries, model, rounds)

    ours, (scale, prefix) = entries[0], SCALES[work.unit]
    if ours.failure:
        sys.exit(f"baton did not run: {ours.failure}")
    panel = chart.Panel(f"{work.name}: {work.unit}s a CPU second", prefix, {})
    print(f"\n{panel.title}, {statistics.mean(ours.input_tokens):,.0f} input tokens a round")
    for entry in entries:
        if entry.failure:
            print(f"  {entry.name:24}  did not run: {entry.failure}")
            continue
        if any(entry.input_tokens) and entry.input_tokens != ours.input_tokens:
            print(f"  {entry.name} counts other input tokens: {entry.input_tokens}")
        rates = entry.rates(ours.input_tokens)
        panel.bars[entry.name] = [rate / scale for rate in rates]
        gap = statistics.median(entry.seconds_a_reply) / work.output_tokens
        pace = f"{gap * 1e3:.0f} ms a token" if work.gap_ms else ""
        print(
            f"  {entry.name:24}  {spread(panel.bars[entry.name]) + ' ' + prefix:28}"
            f"  baton is {spread(ratios(ours.rates(ours.input_tokens), rates), 2):22}"
            f"  {entry.peak_bytes / 1e6:5.0f} MB"
            f"  {statistics.median(entry.tokens_an_event):5.2f} tokens an event  {pace}",
            flush=True,
        )
    shares = spread([100 * share for share in ours.routing_shares])
    print(
        f"  baton's routing, which runs on one thread at a time, takes {shares} % of its CPU time"
    )
    return panel


def show_scaling(model: Path, rounds: int) -> None:
    slow_streams = dataclasses.replace(STREAMS, clients=500, output_tokens=100, gap_ms=200)
    long_prompts = dataclasses.replace(COLD, prompt_tokens=300_000, clients=2, requests=5)
    many_streams = dataclasses.replace(slow_streams, clients=5000)
    cases = {
        "prompt": (routers.baton, COLD, long_prompts, 1),
        "streams": (routers.baton, slow_streams, many_streams, 1),
        "workers, agent turns": (routers.baton, AGENT, AGENT, 10),
        "workers, 200 streams": (routers.baton, FEW_STREAMS, FEW_STREAMS, 10),
        "workers, short chats": (routers.baton, SHORT, SHORT, 10),
        "the same for nginx": (routers.nginx, SHORT, SHORT, 10),
    }
    print("\nbaton's CPU for a unit of work at 10 times the size, against that at 1")
    for name, (start, small, large, pairs) in cases.items():
        start_large = functools.partial(start, pairs=pairs)
        entries = [Entry(name, start, small), Entry(name, start_large, large)]
        alternate(entries, model, rounds)
        if failure := entries[0].failure or entries[1].failure:
            sys.exit(f"the case '{name}' did not run: {failure}")
        before, after = (entry.rates(entry.input_tokens) for entry in entries)
        print(f"  {name:20}  {spread(ratios(before, after), 2)}", flush=True)


def show_threads(model: Path, rounds: int) -> None:
    """With no workers' time, since those would need the cores too."""
    cores = [routers.ROUTER_CORE, *routers.OTHER_CORES]
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= len(cores)]
    work = dataclasses.replace(COLD, clients=4 * counts[-1], requests=50)
    seconds: dict[int, list[float]] = {count: [] for count in counts}
    with tempfile.TemporaryDirectory() as folder, closing(Fleet(Path(folder), model)) as fleet:
        worker, urls = fleet.worker("both"), {}
        for count in counts:
            launcher = ["taskset", "--cpu-list", ",".join(map(str, cores[:count]))]
            router = fleet.router(worker, launcher=launcher, program=routers.DAEMON)
            urls[count] = router.url + "/v1/messages/count_tokens"
        for seed in range(rounds):
            bodies = list(itertools.chain(*work.make(seed)))
            for count, url in urls.items():
                began = time.monotonic()
                with ThreadPoolExecutor(work.clients) as pool:
                    list(pool.map(functools.partial(fetch_ok, url), bodies))
                seconds[count].append(time.monotonic() - began)
    print("\ncold prompts that baton prepares in a second, against those on one core")
    for count in counts[1:]:
        print(f"  {count:2} cores  {spread(ratios(seconds[1], seconds[count]), 2)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench peers", description=__doc__)
    parser.add_argument("--model", default="Qwen/Qwen3-8B", help="a folder or a hub name")
    parts = [*WORKS, "latency", "scaling", "threads"]
    parser.add_argument("--work", nargs="+", choices=parts, default=parts)
    parser.add_argument("--peers", nargs="*", choices=list(STARTS)[1:], default=list(STARTS)[1:])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--svg", type=Path, help="where to draw the chart")
    arguments = parser.parse_args()
    if not routers.OTHER_CORES:
        parser.error("it needs two cores")
    source = Path(arguments.model)
    if not source.is_dir():
        source = download(arguments.model, BUILD / "peers-models")
    # Dynamo's publishers bind every interface.
    if not namespace.is_inside():
        os.execvp("unshare", namespace.in_own_network([*sys.orig_argv, "--model", str(source)]))

    raise_descriptor_limit()
    os.sched_setaffinity(0, routers.OTHER_CORES)
    print(f"{describe_machine()}; median (range) of {arguments.rounds} rounds")
    with tempfile.TemporaryDirectory() as directory:
        model = write_model(source, Path(directory) / "model")
        names = ["baton", *arguments.peers]
        works = [WORKS[name] for name in arguments.work if name in WORKS]
        panels = [compare(work, names, model, arguments.rounds) for work in works]
        if arguments.svg:
            arguments.svg.write_text(chart.draw(panels))
        if "latency" in arguments.work:
            latency.show([Entry(name, STARTS[name], SHORT) for name in names], model)
        if "scaling" in arguments.work:
            show_scaling(model, arguments.rounds)
        if "threads" in arguments.work:
            show_threads(model, arguments.rounds)


if __name__ == "__main__":
    main()
