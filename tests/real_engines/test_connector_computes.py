"""BatonConnector between vLLM servers that run a real model, in plain torch on the CPU."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from harness.fleet import DEMO_MODEL, Fleet, wait_for
from harness.http import fetch, fetch_ok
from real_engines.connector_servers import (
    NO_DECODE,
    ConnectorServers,
    complete,
    completion,
    first_computed,
    loaded_tokens,
    prefill_only,
    up,
    vllm_environment,
    wait_until_idle,
)

NEW_TOKENS = 24
STORY = (
    "The lighthouse on Skerry Point was built in 1871 by Agnes Whitlock, a mason from Leith. It is "
    "forty-one metres tall, and its lamp burned whale oil until 1902. The first keeper was Tobias "
    "Marsh, who lived there with a grey cat called Pilchard and wrote down the weather every day. "
    "In the winter of 1888 a storm broke the north window, and he kept the lamp alight for three "
    "nights behind a sheet of sailcloth. The supply boat came on Thursdays with flour and letters."
)
CHATS = [
    "Name three colours.",
    f"{STORY}\nWhat was the cat called?",
    f"{STORY}\nWho built the lighthouse, and when?",
]

ROWS = {"STUB_BACKEND": "TRITON_ATTN", "VLLM_KV_CACHE_LAYOUT": "LBHNC"}
TOKEN_MAJOR = ROWS | {"VLLM_KV_CACHE_LAYOUT": "LBNHC"}
CPU_PAGES = ROWS | {"STUB_BACKEND": "CPU_ATTN"}


def ranks(tp, pp):
    return ["--distributed-executor-backend", "mp", "-tp", tp, "-pp", pp]


# For prefill and for decode: the flags, and the environment.
PAIRS = {
    "alike": [([], ROWS), ([], ROWS)],
    "other layouts and blocks": [
        (["--max-num-batched-tokens", 64, "--max-num-seqs", 4], ROWS),
        (["--block-size", 64], TOKEN_MAJOR | {"STUB_KERNEL_BLOCK": 32}),
    ],
    "tp3 pp2 to one rank": [(ranks(3, 2), TOKEN_MAJOR), ([], ROWS)],
    "pp2 to tp3 in the cpu's pages": [(ranks(1, 2), CPU_PAGES), (ranks(3, 1), CPU_PAGES)],
    "one rank to pp2": [([], ROWS), (ranks(1, 2), ROWS)],
}

ASK_TRANSFORMERS = """
import json, sys, torch, transformers
folder, count, window, chats = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]
tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
if window:  # Ministral is Llama with a window in some layers.
    layers = range(len(model.model.layers))
    kinds = ["sliding_attention" if n % 3 else "full_attention" for n in layers]
    keys = model.config.to_dict() | {"sliding_window": window, "layer_types": kinds}
    del keys["model_type"]
    weights = model.state_dict()
    model = transformers.MinistralForCausalLM(transformers.MinistralConfig(**keys)).eval()
    model.load_state_dict(weights)
for chat in chats:
    turns = [{"role": "user", "content": chat}]
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    ids = model.generate(**prompt, do_sample=False, max_new_tokens=count)[0].tolist()
    length = prompt["input_ids"].shape[1]
    print(json.dumps([ids[:length], tokenizer.decode(ids[length:], skip_special_tokens=True)]))
"""


def run_python(*arguments):
    command = [vllm_environment() / "bin" / "python", "-c", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def model():
    call = f"snapshot_download({DEMO_MODEL!r}, allow_patterns=['*.json', '*.safetensors'])"
    result = run_python(f"from huggingface_hub import snapshot_download; print({call})")
    if result.returncode != 0:
        pytest.skip(f"{DEMO_MODEL} cannot be had: {result.stderr.splitlines()[-1]}")
    return Path(result.stdout.strip())


def ask_transformers(model, window=0):
    """Each chat's token ids, and its greedy reply."""
    result = run_python(ASK_TRANSFORMERS, model, NEW_TOKENS, window, *CHATS)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def expected(model):
    replies = ask_transformers(model)
    assert "Pilchard" in replies[1][1]
    return replies


@pytest.fixture
def servers(model, tmp_path):
    variables = {
        "STUB_MODEL": "torch_llama.TorchLlama",
        "STUB_WEIGHTS": model / "model.safetensors",
        "STUB_CACHE_TOKENS": 8448,
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    }
    with ConnectorServers(model, tmp_path, variables) as servers:
        yield servers


def ask(server, chat):
    body = {"model": "m", "messages": [{"role": "user", "content": chat}]}
    body |= {"temperature": 0, "max_tokens": NEW_TOKENS}
    return fetch_ok(server.url + "/v1/chat/completions", body)["choices"][0]["message"]["content"]


def test_a_single_engine_gives_the_reply_of_transformers(servers, expected):
    (single,) = up(servers.start("single", "both", **ROWS))
    assert [ask(single, chat) for chat in CHATS] == [text for _, text in expected]


@pytest.mark.parametrize("shape", PAIRS)
def test_a_pair_gives_that_reply_too_and_decode_computes_one_prompt_token(servers, expected, shape):
    prefill, decode = up(
        *(
            servers.start(role, role, *flags, **variables)
            for role, (flags, variables) in zip(["prefill", "decode"], PAIRS[shape], strict=True)
        )
    )
    prefill.settings = decode.settings = {"repages": True}
    with contextlib.closing(Fleet(servers.folder, servers.model)) as fleet:
        router = fleet.router(prefill, decode, model=NO_DECODE)
        for chat, (prompt, text) in zip(CHATS, expected, strict=True):
            reply = first_computed(decode, lambda chat=chat: ask(router, chat))
            assert reply == (text, len(prompt) - 1)
    wait_until_idle(prefill, decode)

    # The story's whole blocks were on decode when it came again.
    everything = sum(len(prompt) for prompt, _ in expected)
    assert 0 < wait_for(lambda: loaded_tokens(decode), "the count") <= everything - 128


def test_a_pair_with_sliding_windows_gives_the_reply_of_transformers(servers, model, expected):
    replies = ask_transformers(model, window=64)
    assert replies != expected
    windowed = ROWS | {"STUB_WORKER": "windowed_llama.WindowedWorker", "STUB_LLAMA_WINDOW": 64}
    prefill, decode = up(
        servers.start(
            "prefill", "prefill", "--max-num-batched-tokens", 64, "--max-num-seqs", 4, **windowed
        ),
        servers.start("decode", "decode", **windowed),
    )
    assert decode.log().count("for a window of the last 63 tokens") == 2
    with contextlib.closing(Fleet(servers.folder, servers.model)) as fleet:
        router = fleet.router(prefill, decode, model=NO_DECODE)
        for chat, (prompt, text) in zip(CHATS, replies, strict=True):
            reply = first_computed(decode, lambda chat=chat: ask(router, chat))
            assert reply == (text, len(prompt) - 1)
    wait_until_idle(prefill, decode)


def test_pages_in_the_cpus_order_are_not_loaded_into_rows(servers, expected):
    prefill, decode = up(
        servers.start("prefill", "prefill", **CPU_PAGES), servers.start("decode", "decode", **ROWS)
    )
    prompt, text = expected[0]
    body = completion(prompt, kv_transfer_params=prefill_only(prefill, prompt))
    assert fetch(decode.url + "/v1/completions", body)[0] == 500
    assert "CPU_ATTN" in decode.log().split("its cache was not loaded")[-1]
    wait_until_idle(prefill, decode)
    assert complete(decode, prompt, max_tokens=NEW_TOKENS) == text
