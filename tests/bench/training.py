"""Sends a daemon the traffic that the packages are optimized for: training.py COUNTS_FOLDER."""

import collections
import contextlib
import dataclasses
import json
import re
import sys
import tempfile
from pathlib import Path

from bench.peers.client import drive
from bench.peers.work import AGENT, COLD, FEW_STREAMS, SHORT, corpus
from harness.fleet import Fleet
from harness.http import fetch_text

WORDS = 30_000
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEMPLATE = Path(__file__).parents[1] / "fuzz/corpus/template/chat"


def write_model(folder: Path) -> Path:
    """Laid out as Qwen's, with the commonest words of our text, so that nothing is downloaded."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    letters = [chr(byte if byte in visible else 256 + hidden.index(byte)) for byte in range(256)]
    vocabulary = {letter: byte for byte, letter in enumerate(letters)}
    merges = []
    words = re.findall(r"[^\nA-Za-z0-9]?[A-Za-z]+| ?[^\sA-Za-z0-9]+\n*|\s*\n+| +(?= )", corpus())
    for word, _ in collections.Counter(words).most_common(WORDS):
        spelling = "".join(letters[byte] for byte in word.encode())
        for end in range(2, len(spelling) + 1):
            if spelling[:end] not in vocabulary:
                vocabulary[spelling[:end]] = len(vocabulary)
                merges.append([spelling[: end - 1], spelling[end - 1]])

    specials = enumerate(["<|im_start|>", "<|im_end|>"], len(vocabulary))
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    split = {"type": "Split", "pattern": {"Regex": SPLIT}, "behavior": "Isolated"}
    files = {
        "tokenizer.json": {
            "added_tokens": [{"id": n, "content": text, "special": True} for n, text in specials],
            "normalizer": {"type": "NFC"},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, byte_level]},
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
        },
        "tokenizer_config.json": {"chat_template": TEMPLATE.read_text(), "eos_token": "<|im_end|>"},
        "config.json": {"vocab_size": len(vocabulary) + 2, "max_position_embeddings": 1 << 19},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def send_other_protocols(url: str) -> None:
    for number, (body, *_) in enumerate(dataclasses.replace(SHORT, clients=200).make(seed=0)):
        chat = json.loads(body) | {"stream": number % 2 == 0, "stream_options": None}
        responses = chat | {"input": chat["messages"], "max_output_tokens": chat["max_tokens"]}
        for route, request in (
            ("chat/completions", chat),
            ("messages", chat),
            ("responses", responses),
        ):
            status, text = fetch_text(f"{url}/v1/{route}", request)
            if status != 200:
                raise RuntimeError(text)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Fleet(Path(folder), write_model(Path(folder)))) as fleet,
    ):
        for work in AGENT, COLD, SHORT, dataclasses.replace(FEW_STREAMS, output_tokens=200):
            pace = ["--sim-decode-step", work.gap_ms / 1000] if work.gap_ms else ["--sim-instant"]
            flags = ["--frame-per-token", "--incremental-streaming-output"]
            prefill = fleet.worker("prefill", *flags, "--sim-instant", "--ranks", 2)
            decode = fleet.worker("decode", *flags, *pace)
            launcher = ["env", f"LLVM_PROFILE_FILE={sys.argv[1]}/%p.profraw"]
            router = fleet.router(prefill, decode, launcher=launcher)
            drive(int(router.url.rsplit(":", 1)[1]), work.make(seed=-10))
            if work == SHORT:
                send_other_protocols(router.url)


if __name__ == "__main__":
    main()
