"""Real weights through llama.cpp, against what `transformers` gave (see record_greedy.py)."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tiny_model
from client import HAND_OFFS, cached_tokens, chat, generate, text_of
from harness.fleet import BUILD, DEMO_MODEL, Process
from harness.http import fetch_ok

CASES = json.loads(Path(__file__).with_name("fixtures").joinpath("greedy.json").read_text())[
    "cases"
]
CHATS = [case for case in CASES if case["model"] == DEMO_MODEL]
TINY = {case["model"]: case for case in CASES if case not in CHATS}
SMALL = ["--capacity-tokens", 1024, "--threads", 1]


@pytest.fixture
def own_cache(llama, tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def greedy_ids(worker, case):
    count = len(case["output_ids"])
    return generate(worker, case["prompt_ids"], max_new_tokens=count, ignore_eos=True)["output_ids"]


@pytest.mark.parametrize("variant", tiny_model.VARIANTS)
def test_a_converted_model_gives_the_tokens_of_transformers(fleet, own_cache, variant):
    fleet.model = tiny_model.write_with_weights(fleet.directory / "model", variant)
    worker = fleet.worker("both", "--chunk-tokens", 50, *SMALL, engine="llama")
    case = TINY[variant]
    assert greedy_ids(worker, case) == case["output_ids"]
    # From the prefix cache now, and in one batch.
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(greedy_ids, [worker] * 6, [case] * 6)) == [case["output_ids"]] * 6


@pytest.mark.parametrize("flags", [[], ["--kv-f16"]])
def test_pages_cross_from_prefill_to_decode_at_every_boundary(fleet, own_cache, flags):
    fleet.model = tiny_model.write_with_weights(fleet.directory / "model", "llama")
    prefill, decode, both = (
        fleet.worker(role, "--chunk-tokens", 20, *SMALL, *flags, engine="llama")
        for role in ("prefill", "decode", "both")
    )
    routers = [fleet.router(prefill, decode), fleet.router(both)]
    for length in (1, 15, 16, 17, 75):
        body = {"model": "m", "prompt": list(range(length, 2 * length)), "temperature": 0}
        split, single = (fetch_ok(router.url + "/v1/completions", body) for router in routers)
        assert split["choices"] == single["choices"]


def test_a_model_is_converted_once_and_the_result_loads_as_a_gguf_file(fleet, own_cache):
    fleet.model = tiny_model.write_with_weights(fleet.directory / "model", "qwen2")
    assert "converting" in fleet.worker("both", *SMALL, engine="llama").log()
    assert "converting" not in fleet.worker("both", *SMALL, engine="llama").log()
    [fleet.model] = own_cache.glob("gguf/*")
    worker = fleet.worker("both", *SMALL, engine="llama")
    assert greedy_ids(worker, TINY["qwen2"]) == TINY["qwen2"]["output_ids"]


def test_q8_weights_take_under_a_third_of_the_bytes_and_keep_the_next_token(fleet, own_cache):
    fleet.model = tiny_model.write_with_weights(fleet.directory / "model", "qwen2")
    workers = [
        fleet.worker("both", "--weights", kind, *SMALL, engine="llama") for kind in ["f32", "q8"]
    ]
    small, large = sorted(file.stat().st_size for file in own_cache.glob("gguf/*"))
    assert small < large / 3

    def agree(length):
        case = {"prompt_ids": list(range(length, 2 * length)), "output_ids": [None]}
        return greedy_ids(workers[0], case) == greedy_ids(workers[1], case)

    # Random weights have many near ties, which rounding may turn.
    assert sum(map(agree, range(1, 51))) >= 43


def test_the_cpu_decides_which_instructions_are_used(fleet, own_cache, tmp_path):
    fleet.model = tiny_model.write_with_weights(fleet.directory / "model", "llama")
    worker = fleet.worker("both", *SMALL, engine="llama")
    plugin = re.search(
        r"/.*/libggml-cpu-\w+\.so", Path(f"/proc/{worker.popen.pid}/maps").read_text()
    )
    if not plugin:
        pytest.skip("this llama.cpp is not the one that ./dev builds")
    assert ("AVX2 = 1" in worker.log()) == (" avx2 " in Path("/proc/cpuinfo").read_text())

    # An installed worker that is left with what any x86-64 can run.
    newer = shutil.ignore_patterns("*haswell*")
    shutil.copytree(Path(plugin[0]).parent, tmp_path / "lib/baton", symlinks=True, ignore=newer)
    (tmp_path / "bin").mkdir()
    command = [shutil.copy(BUILD / "baton-worker", tmp_path / "bin"), "--model", fleet.model]
    plain = Process([*command, "--port", 0, *SMALL], tmp_path / "plain.log")
    fleet.processes.append(plain)
    plain.url = plain.wait_for_line(r"^http://\S+(?=\n)")[0]
    assert "AVX" not in plain.log()
    assert greedy_ids(plain, TINY["llama"]) == TINY["llama"]["output_ids"]


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.safetensors", lambda data: data[:-10], "model.safetensors is cut short"),
        ("model.safetensors", lambda _: b"version https://git-lfs", "Git LFS pointer"),
        ("config.json", lambda data: data.replace(b'"llama"', b'"mamba"'), "is 'mamba'; only"),
        ("config.json", lambda data: data.replace(b": 96", b": 97"), "wrong shape"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_with_the_cause(
    own_cache, tmp_path, name, damage, cause
):
    folder = tiny_model.write_with_weights(tmp_path / "model", "llama")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    command = [BUILD / "baton-worker", "--model", folder, "--port", "0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert cause in result.stderr
    assert not list(own_cache.glob("gguf/*.part.*"))


def test_the_real_model_answers_like_transformers_split_or_not(fleet, demo_model):
    fleet.model = demo_model
    prefill = fleet.worker("prefill", "--ranks", 2, *SMALL, engine="llama")
    decode, both = (fleet.worker(role, *SMALL, engine="llama") for role in ("decode", "both"))
    split, single = fleet.router(prefill, decode, model=HAND_OFFS), fleet.router(both)

    for case in CHATS:
        replies = [
            chat(router, case["messages"], max_tokens=24) for router in (split, single, split)
        ]
        assert [text_of(reply) for reply in replies] == [case["text"]] * 3
        assert replies[0]["usage"]["prompt_tokens"] == len(case["prompt_ids"])
        assert cached_tokens(replies[2]) == (len(case["prompt_ids"]) - 1) // 16 * 16
        assert greedy_ids(both, case) == case["output_ids"]
    assert decode.total("prompt_tokens_computed") == 0
