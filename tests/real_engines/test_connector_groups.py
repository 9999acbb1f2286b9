"""BatonConnector under the official vLLM, with several cache groups and with overlapping legs.

The stub in vllm_stub/mixed_worker.py reads every byte that a kernel would, so a wrong one changes
the text.
"""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tiny_model
from client import start_chat, words
from harness.fleet import Fleet, wait_for
from real_engines.connector_servers import (
    NO_DECODE,
    ConnectorServers,
    complete,
    first_computed,
    loaded_tokens,
    prompt_of,
    up,
    vllm_environment,
    wait_until_idle,
)

STUB = {
    "STUB_WORKER": "mixed_worker.MixedWorker",
    "STUB_BACKEND": "TRITON_ATTN",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}
HYBRID = "state,full,state,window"
CHUNKED = ["--max-num-batched-tokens", 128, "--max-num-seqs", 8]
UNCACHED = ["--no-enable-prefix-caching"]
SECOND_CALL = "is called again"


def ranks(tp, pp):
    shape = json.dumps({"num_attention_heads": 4, "num_key_value_heads": 4, "num_hidden_layers": 4})
    return ["--distributed-executor-backend", "mp", "-tp", tp, "-pp", pp, "--hf-overrides", shape]


# The layers, prefill's and decode's flags, and the environment.
PAIRS = {
    "hybrid": (HYBRID, CHUNKED, [], {}),
    "hybrid from pp2 to tp2": (HYBRID, CHUNKED + ranks(1, 2), ranks(2, 1), {}),
    "hybrid from tp2 to pp2 with no prefix cache": (
        HYBRID,
        UNCACHED + ranks(2, 1),
        UNCACHED + ranks(1, 2),
        {"VLLM_SSM_CONV_STATE_LAYOUT": "DS"},
    ),
    "windows and chunks": ("window,full,chunk,window", CHUNKED, [], {}),
    "only windows": ("window,window", CHUNKED, [], {}),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    vllm_environment()
    return tiny_model.write_with_weights(tmp_path_factory.mktemp("groups") / "model", "llama")


@contextlib.contextmanager
def serving(model, folder, layers, prefill_flags, decode_flags, variables):
    with (
        ConnectorServers(model, folder, STUB | {"STUB_LAYERS": layers} | variables) as servers,
        contextlib.closing(Fleet(folder, model)) as fleet,
    ):
        # On the CPU it reserves nothing, but vLLM must accept it.
        extension = ["--worker-extension-cls", "baton_vllm.ReserveMemory"]
        prefill, decode = up(
            servers.start("prefill", "prefill", *prefill_flags, settings={"lease_seconds": 3600}),
            servers.start("decode", "decode", *decode_flags, *extension),
        )
        yield prefill, decode, fleet.router(prefill, decode, model=NO_DECODE)
        wait_until_idle(prefill, decode)


def alone(server, prompt, **fields):
    return complete(server, prompt, cache_salt=f"alone{time.monotonic()}", **fields)


@pytest.mark.parametrize("shape", PAIRS)
def test_a_pair_gives_one_engines_text_and_decode_computes_one_token(model, tmp_path, shape):
    with serving(model, tmp_path, *PAIRS[shape]) as (prefill, decode, router):
        # Around the edges of blocks, of the window and of a chunk.
        for length in [300, 1, 2, 16, 17, 33, 40, 41, 49, 55, 56, 57, 128, 129, 1000]:
            prompt = prompt_of(length, length)
            text, first = first_computed(decode, lambda prompt=prompt: complete(router, prompt))
            assert (text, first) == (alone(prefill, prompt), length - 1)

        # Both sides now have a cached start of each prompt.
        for length in [1000, 1001, 1010, 1200]:
            prompt = prompt_of(1000, length)
            assert complete(router, prompt) == alone(prefill, prompt)

        prompts = [prompt_of("shared", 70) + prompt_of(i, 37 * i) for i in range(16)]
        with ThreadPoolExecutor(8) as pool:
            texts = list(pool.map(lambda prompt: complete(router, prompt), prompts))
        assert texts == [alone(prefill, prompt) for prompt in prompts]
        assert loaded_tokens(decode) > 0
        assert SECOND_CALL not in router.log()


def test_decode_takes_blocks_only_for_prefills_last_steps(model, tmp_path):
    with serving(model, tmp_path, HYBRID, CHUNKED, [], {}) as (prefill, decode, router):
        complete(router, prompt_of("first", 20))
        prefill.set_step_delay(0.5)
        prompt, before = prompt_of("slow", 8 * 128), len(prefill.computed())
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(complete, router, prompt)
            wait_for(lambda: decode.metric("num_requests_waiting"), "it to wait on decode")
            assert not decode.metric("kv_cache_usage_perc")
            wait_for(lambda: decode.metric("kv_cache_usage_perc"), "decode to take blocks")
            assert 4 <= len(prefill.computed()) - before < 7
            text = reply.result()

        for steps in (1, 6):
            before = len(prefill.computed())
            with start_chat(router, words(f"leaves{steps}", 1000)):
                wait_for(lambda n=before + steps: len(prefill.computed()) >= n, "prefill to run")
            wait_until_idle(prefill, decode)
        prefill.set_step_delay(0)
        assert text == alone(prefill, prompt)


def test_a_prefill_that_preempts_still_serves_every_request(model, tmp_path):
    small = ["--max-model-len", 512, "--max-num-seqs", 16, "--num-gpu-blocks-override", 40]
    eager = ["--max-num-batched-tokens", 128, "--long-prefill-token-threshold", 32]
    flags = [*small, *eager, "--no-scheduler-reserve-full-isl"]
    with serving(model, tmp_path, "full,full", flags, small, {}) as (prefill, decode, router):
        complete(router, prompt_of("first", 20))
        prefill.set_step_delay(0.02)
        prompts = [prompt_of(f"small{i}", 200 + 9 * i) for i in range(24)]
        with ThreadPoolExecutor(12) as pool:
            texts = list(pool.map(lambda prompt: complete(router, prompt), prompts))
        prefill.set_step_delay(0)
        assert texts == [alone(prefill, prompt) for prompt in prompts]
        assert prefill.metric("num_preemptions_total") > 0
        assert SECOND_CALL in router.log()
