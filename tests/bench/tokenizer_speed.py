"""Times baton's tokenizer beside the PyPI ones, on one core and on prompts they have not seen.

    ./dev bench tokenizers MODEL_DIR

The text comes from Debian packages, fetched with `apt-get download`, and no paragraph of it
repeats. Each tokenizer gets a new process for each kind of text and round, and sees each prompt
once. The clock is CPU time around the one call: Python's strings are already UTF-8, and the ids
are converted to a list afterwards. tiktoken needs a byte-level model with one Split, such as Qwen3.
"""

import argparse
import ctypes
import json
import os
import re
import statistics
import subprocess
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[2] / "build"
PROMPT_BYTES = 400_000
PACKAGES = ("tokenizers", "tiktoken", "fastokens", "tokie", "gigatoken")
ONE_THREAD = {"RAYON_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}


def share(pattern: str, paragraph: str) -> float:
    return len(re.findall(pattern, paragraph)) / len(paragraph)


@dataclass(frozen=True)
class Corpus:
    files: dict[str, str]  # a glob for each Debian package
    keeps: Callable[[str], bool]  # which paragraphs


CORPORA = {
    "prose": Corpus(
        {"linux-doc-6.1": "**/_sources/**/*.rst.txt"},
        lambda text: len(text) > 200 and share(r"[A-Za-z,.]", text) > 0.78,
    ),
    "code": Corpus({"libpython3.11-stdlib": "**/*.py"}, lambda _: True),
    "chinese": Corpus(
        {"linux-doc-6.1": "**/zh_CN/**/*.rst.txt", "fortunes-zh": "**/fortunes/chinese"},
        lambda text: share("[\u4e00-\u9fff]", text) > 0.5,
    ),
}


def unpack(package: str, cache: Path) -> Path:
    folder = cache / package
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", "-qq", package], cwd=cache, check=True)
        archive = next(cache.glob(f"{package}_*.deb"))
        subprocess.run(["dpkg", "--extract", archive, folder], check=True)
        archive.unlink()
    return folder


def paragraphs(corpus: Corpus, cache: Path) -> Iterator[str]:
    for package, pattern in corpus.files.items():
        for path in sorted(filter(Path.is_file, unpack(package, cache).glob(pattern))):
            # tiktoken has no normalizer.
            text = unicodedata.normalize("NFC", path.read_text("utf-8", errors="ignore"))
            yield from filter(corpus.keeps, filter(None, text.split("\n\n")))


def make_prompts(corpus: Corpus, cache: Path, limit: int) -> list[str]:
    text = "\n\n".join(dict.fromkeys(paragraphs(corpus, cache))).encode()
    starts = range(0, len(text) - PROMPT_BYTES, PROMPT_BYTES)[:limit]
    return [text[start : start + PROMPT_BYTES].decode(errors="ignore") for start in starts]


def load_tiktoken(module: Any, path: Path) -> Any:
    file = json.loads(path.read_text("utf-8"))
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = sorted(set(range(0x100)) - set(printable))
    alphabet = {0x100 + index: byte for index, byte in enumerate(others)}
    return module.Encoding(
        "benchmark",
        pat_str=file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"],
        mergeable_ranks={
            token.translate(alphabet).encode("latin-1"): rank
            for token, rank in file["model"]["vocab"].items()
        },
        special_tokens={token["content"]: token["id"] for token in file["added_tokens"]},
    )


def load_package(name: str, path: Path) -> Callable[[str], Any]:
    module = import_module(name)
    if name == "tiktoken":
        encoding = load_tiktoken(module, path)
        return lambda text: encoding.encode_to_numpy(text, allowed_special="all")
    if name == "gigatoken":
        tokenizer = module.Tokenizer(path)
        return lambda text: tokenizer.encode(text)
    load = module.Tokenizer.from_json if name == "tokie" else module.Tokenizer.from_file
    tokenizer = load(str(path))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0
        tokenizer = tokenizer.compile()
    return lambda text: tokenizer.encode(text, add_special_tokens=False)


def serve(name: str, model_dir: Path) -> None:
    """Does for a package what tokenizer_driver.cpp does for baton."""
    encode = load_package(name, model_dir / "tokenizer.json")
    for line in sys.stdin:
        text = json.loads(line)["text"]
        ctypes.pythonapi.PyUnicode_AsUTF8(ctypes.py_object(text))
        start = time.process_time()
        result = encode(text)
        seconds = time.process_time() - start
        print(seconds, " ".join(map(str, getattr(result, "ids", result))), flush=True)


@dataclass
class Run:
    speeds: list[float] = field(default_factory=list)  # in MB/s, one for each prompt
    ids: list[list[str]] = field(default_factory=list)
    failure: str = ""


def measure(command: list[str], prompts: list[str]) -> Run:
    # The greeting pays for whatever is set up on first use.
    requests = "".join(json.dumps({"text": text}) + "\n" for text in ["Hello, 世界!", *prompts])
    env = os.environ | ONE_THREAD
    done = subprocess.run(
        command, input=requests, env=env, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        return Run(failure=f"exit {done.returncode}: {''.join(done.stderr.splitlines()[-1:])}")
    run = Run()
    for prompt, line in zip(prompts, done.stdout.splitlines()[1:], strict=True):
        seconds, *ids = line.split()
        run.speeds.append(len(prompt.encode()) / float(seconds) / 1e6)
        run.ids.append(ids)
    return run


def label(name: str) -> str:
    try:
        return f"{name} {metadata.version(name)}" if name in PACKAGES else name
    except metadata.PackageNotFoundError:
        return name


def report(kind: str, rounds: dict[str, list[Run]]) -> bool:
    """Prints a row for each tokenizer, and returns whether baton gave the ids of `tokenizers`."""

    def median(name: str, prompts: slice = slice(None)) -> float:
        return statistics.median(speed for run in rounds[name] for speed in run.speeds[prompts])

    ours = rounds["baton"][0].ids
    agree = True
    for name, runs in rounds.items():
        if failure := max(run.failure for run in runs):
            print(f"| {kind} | {label(name)} | | | | did not run: {failure} |")
            continue
        equal = sum(all(run.ids[i] == ids for run in runs) for i, ids in enumerate(ours))
        agree &= name != "tokenizers" or equal == len(ours)
        print(
            f"| {kind} | {label(name)} | {median(name, slice(1)):.1f} | {median(name):.1f} "
            f"| {median('baton') / median(name):.2f} | {equal} of {len(ours)} |"
        )
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model_dir", type=Path)
    parser.add_argument("--driver", type=Path, default=BUILD / "tokenizer_driver")
    parser.add_argument("--texts", type=Path, default=BUILD / "texts", help="download folder")
    parser.add_argument("--prompts", type=int, default=9, help="at most this many of each kind")
    parser.add_argument("--rounds", type=int, default=3, help="the tokenizers take turns")
    parser.add_argument("--serve", choices=PACKAGES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.serve, args.model_dir)
        return 0

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    commands = {"baton": [str(args.driver)]}
    commands |= {name: [sys.executable, __file__, "--serve", name] for name in PACKAGES}
    print("| Text | Tokenizer | First, MB/s | Median, MB/s | baton's ratio | Same ids as baton |")
    print("|---|---|---|---|---|---|")
    agree = True
    for kind, corpus in CORPORA.items():
        prompts = make_prompts(corpus, args.texts, args.prompts)
        rounds: dict[str, list[Run]] = {name: [] for name in commands}
        for _ in range(args.rounds):
            for name, command in commands.items():
                rounds[name].append(measure([*command, str(args.model_dir)], prompts))
        if failure := max(run.failure for run in rounds["baton"]):
            sys.exit(f"baton did not run: {failure}")
        agree &= report(kind, rounds)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
