"""With --deterministic a seeded request has one reply, whatever else runs or is cached."""

import json
import os
import random
import struct
import urllib.request
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import pytest

import tiny_model
from harness.http import fetch_ok

FULL_LENGTHS = (1, 511, 2048, 4097)
SHORT_LENGTHS = (1, 63, 256, 513)
PAGE = 16
REPLY_TOKENS = 48
# Near-uniform draws, so that a token changes when two close logits trade places.
SAMPLING = {"temperature": 2, "ignore_eos": True}
SEED = 7
TINY_LLAMA = ["--threads", 1, "--capacity-tokens", 4096, "--chunk-tokens", 100]


class Prompt(NamedTuple):
    shared: int  # tokens in common with its twin
    ids: tuple[int, ...]


class Reply(NamedTuple):
    text: str
    cached_tokens: int


def twins(shared):
    generator = random.Random(shared)
    prefix = generator.choices(range(32, 127), k=shared)
    return [
        Prompt(shared, (*prefix, first, *generator.choices(range(32, 127), k=more)))
        for first, more in ((65, 20), (66, 46))
    ]


def post(url, body):
    """Waits as long as a real model needs for thousands of tokens on a small machine."""
    request = urllib.request.Request(url, json.dumps(body).encode())
    no_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with no_proxy.open(request, timeout=3600) as response:
        return json.load(response)


def ask_rank(worker, rank, prompt, salt, seed=SEED):
    sampling = {**SAMPLING, "max_new_tokens": REPLY_TOKENS, "sampling_seed": seed}
    body = {"input_ids": prompt.ids, "sampling_params": sampling, "cache_salt": salt}
    reply = post(worker.url + "/generate", body | {"routed_dp_rank": rank})
    assert reply["meta_info"]["dp_rank"] == rank
    return Reply(reply["text"], reply["meta_info"]["cached_tokens"])


def ask_router(router, prompt, salt):
    body = {"model": "m", "prompt": prompt.ids, "max_tokens": REPLY_TOKENS, "cache_salt": salt}
    reply = post(router.url + "/v1/completions", body | SAMPLING | {"seed": SEED})
    usage = reply["usage"]["prompt_tokens_details"]
    return Reply(reply["choices"][0]["text"], usage["cached_tokens"])


def at_once(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def send_every_way(ask, lengths):
    """Returns each reply with its prompt and the tokens that should have been cached."""
    firsts, seconds = zip(*map(twins, lengths), strict=True)
    cold = dict.fromkeys(firsts + seconds, 0)
    from_twin = {prompt: prompt.shared // PAGE * PAGE for prompt in cold}
    from_itself = {prompt: (len(prompt.ids) - 1) // PAGE * PAGE for prompt in cold}
    # A new salt is a cold cache.
    alone = [
        (prompt, cached[prompt], ask(prompt, "alone"))
        for prompts, cached in ((firsts, cold), (seconds, from_twin), (firsts, from_itself))
        for prompt in prompts
    ]
    mixed = []
    for jobs in (
        [(prompt, 0) for prompt in seconds],
        [(p, from_twin[p]) for p in firsts] + [(p, from_itself[p]) for p in seconds],
    ):
        replies = at_once(lambda job: ask(job[0], "mixed"), jobs)
        mixed += [(*job, reply) for job, reply in zip(jobs, replies, strict=True)]
    return alone + mixed


def distinct_outputs(fleet, lengths, *flags, engine):
    """For each prompt, over both ranks of one worker and a router in front of a pair."""
    both, prefill, decode = (
        fleet.worker(role, "--ranks", ranks, *flags, engine=engine)
        for role, ranks in (("both", 2), ("prefill", 2), ("decode", 1))
    )
    router = fleet.router(prefill, decode, timeouts={"first_token": "60m"})
    ways = [partial(ask_rank, both, 0), partial(ask_rank, both, 1), partial(ask_router, router)]
    *direct, routed = at_once(lambda ask: send_every_way(ask, lengths), ways)

    for results in direct:
        assert [reply.cached_tokens for *_, reply in results] == [n for _, n, _ in results]
    # Under load the router may prefer an idle rank to a warm one.
    assert all(reply.cached_tokens <= cached for _, cached, reply in routed)
    assert max(reply.cached_tokens for *_, reply in routed) >= lengths[-1]
    assert all(rank["baton"]["prompt_tokens_computed"] > 0 for rank in prefill.loads())

    outputs = defaultdict(set)
    for results in (*direct, routed):
        for prompt, _, reply in results:
            outputs[prompt].add(reply.text)
    assert len(set.union(*outputs.values())) >= len(outputs) == 2 * len(lengths)
    return [len(texts) for texts in outputs.values()]


def make_all_logits_nearly_tie(path):
    """Rounding then decides the tokens' order, so that a reply shows a change in the last bit."""
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    head = json.loads(data[8:start])["lm_head.weight"]
    rows, width = head["shape"]
    generator = random.Random(0)
    row = [generator.uniform(-1, 1) for _ in range(width)]
    values = [value + generator.uniform(-1e-6, 1e-6) for value in row * rows]
    struct.pack_into(f"<{len(values)}f", data, start + head["data_offsets"][0], *values)
    path.write_bytes(data)


@pytest.fixture
def tiny_llama(fleet, llama, monkeypatch):
    monkeypatch.setenv("BATON_CACHE_DIR", str(fleet.directory / "cache"))
    fleet.model = tiny_model.write_with_weights(fleet.directory / "model", "llama")
    make_all_logits_nearly_tie(fleet.model / "model.safetensors")


def test_sim_gives_one_output_for_each_prompt(fleet):
    fleet.model = tiny_model.write_text_files(
        fleet.directory / "model", max_position_embeddings=8192
    )
    # Slow enough for requests to overlap.
    flags = ["--deterministic", "--chunk-tokens", 1000, "--sim-decode-step", 0.001]
    assert distinct_outputs(fleet, FULL_LENGTHS, *flags, engine="sim") == [1] * 8


@pytest.mark.usefixtures("tiny_llama")
@pytest.mark.parametrize("precision", [[], ["--kv-f16"]], ids=["f32", "f16"])
def test_llama_gives_one_output_for_each_prompt(fleet, precision):
    flags = ["--deterministic", *TINY_LLAMA, *precision]
    assert distinct_outputs(fleet, SHORT_LENGTHS, *flags, engine="llama") == [1] * 8


@pytest.mark.usefixtures("tiny_llama")
def test_llama_gives_several_outputs_without_the_flag(fleet):
    assert max(distinct_outputs(fleet, SHORT_LENGTHS, *TINY_LLAMA, engine="llama")) > 1


@pytest.mark.skipif(
    not os.environ.get("BATON_FULL_DETERMINISM"),
    reason="takes many minutes; set BATON_FULL_DETERMINISM=1 to run it",
)
def test_the_real_model_gives_one_output_for_each_prompt_at_full_length(fleet, demo_model):
    fleet.model = demo_model
    flags = ["--deterministic", "--threads", 1, "--capacity-tokens", 16384]
    flags += ["--transfer-timeout", 3600]
    assert distinct_outputs(fleet, FULL_LENGTHS, *flags, engine="llama") == [1] * 8


def test_another_seed_or_none_gives_another_output(fleet):
    worker = fleet.worker("both", "--deterministic", "--sim-instant")
    prompt = twins(1)[0]
    texts = [ask_rank(worker, 0, prompt, "", seed).text for seed in (1, 1, 2, None, None)]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 4


def test_a_priority_is_accepted_and_changes_nothing(fleet):
    url = fleet.worker("both", "--deterministic", "--sim-instant").url + "/generate"
    body = {"input_ids": [1, 2, 3], "sampling_params": {"sampling_seed": SEED}}
    assert fetch_ok(url, body | {"priority": 5})["text"] == fetch_ok(url, body)["text"]


@pytest.mark.parametrize("flags", [[], ["--deterministic"]])
@pytest.mark.parametrize(("engine", "backend"), [("sim", "sim"), ("llama", "llama.cpp")])
def test_server_info_names_the_mode_and_the_backend(fleet, request, engine, backend, flags):
    if engine == "llama":
        request.getfixturevalue("tiny_llama")
    info = fetch_ok(fleet.worker("both", *flags, engine=engine).url + "/server_info")
    assert info["enable_deterministic_inference"] is bool(flags)
    assert info["attention_backend"] == backend
    assert info["model_path"] == str(fleet.model)
