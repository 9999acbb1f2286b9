"""Prefill, transfer and decode give what one worker gives."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from client import HAND_OFFS, chat, generate, text_of, words
from harness.http import Call, fetch


def complete(router, length, **fields):
    body = {"model": "m", "prompt": words(length, length), "max_tokens": 40, **fields}
    status, reply = fetch(router.url + "/v1/completions", body)
    assert status == 200, reply
    return reply["choices"][0]["text"]


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"seed": 3, "frequency_penalty": 1}])
def test_the_reply_equals_a_both_workers_and_decode_computes_no_prompt(fleet, sampling):
    prefill = fleet.worker("prefill", "--sim-instant", "--ranks", 2, "--chunk-tokens", 100)
    decode = fleet.worker("decode", "--sim-instant", "--ranks", 2, "--incremental-streaming-output")
    split = fleet.router(prefill, decode, model=HAND_OFFS)
    single = fleet.router(fleet.worker("both", "--sim-instant", "--no-prefix-cache"))

    lengths = [1, 15, 16, 17, 100, 101, 3000] * 2  # cold, and then from the cache
    for length in lengths:
        assert complete(split, length, **sampling) == complete(single, length, **sampling)
    assert decode.total("prompt_tokens_computed") == 0
    assert sum(lengths) / 2 < decode.total("prompt_tokens_received") <= sum(lengths)
    assert prefill.total("tokens_generated") == len(lengths)


def test_crowded_workers_evict_and_pause_but_give_the_same_replies(fleet):
    small = ["--sim-instant", "--capacity-tokens", 1024, "--context-length", 1024]
    crowded = fleet.router(fleet.worker("prefill", *small), fleet.worker("decode", *small))
    roomy = fleet.router(fleet.worker("both", "--sim-instant"))

    def replies(router):
        def one(i):
            return text_of(chat(router, words(i % 7, 100 + 9 * i), max_tokens=400))

        with ThreadPoolExecutor(24) as pool:
            return list(pool.map(one, range(48)))

    assert replies(crowded) == replies(roomy)


def test_a_reply_ends_at_the_models_end_token(fleet):
    flags = ["--sim-instant", "--sim-reply-tokens", 5]
    router = fleet.router(fleet.worker("prefill", *flags), fleet.worker("decode", *flags))
    reply = chat(router)
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["completion_tokens"]) == (
        "stop",
        6,
    )
    assert chat(router, ignore_eos=True)["usage"]["completion_tokens"] == 20
    assert chat(router, min_tokens=10)["usage"]["completion_tokens"] == 20


def test_when_decode_cannot_hold_a_prompt_prefill_is_told_why_and_lives(fleet):
    prefill = fleet.worker("prefill", "--sim-instant")
    decode = fleet.worker("decode", "--sim-instant", "--capacity-tokens", 512)
    body = {
        "input_ids": [1] * 1000,
        "bootstrap_host": "127.0.0.1",
        "bootstrap_port": fetch(prefill.url + "/server_info")[1]["disaggregation_bootstrap_port"],
        "bootstrap_room": 1,
    }
    with Call(prefill.url + "/generate", body) as prefill_leg:
        assert fetch(decode.url + "/generate", body)[0] == 400
        assert prefill_leg.response.status == 500
    prefill.wait_for_line("the prompt has 1000 tokens, and this worker takes at most 249", 10)
    assert prefill.total("prompt_tokens_computed") == 0
    assert chat(fleet.router(prefill, decode))["usage"]["completion_tokens"] == 20


@pytest.mark.parametrize("incremental", [False, True])
def test_a_worker_streams_sglangs_frames(fleet, incremental):
    worker = fleet.worker("both", *["--incremental-streaming-output"] * incremental)
    whole = generate(worker, [1, 2, 3], max_new_tokens=5)
    body = {"input_ids": [1, 2, 3], "sampling_params": {"temperature": 0, "max_new_tokens": 5}}
    with Call(worker.url + "/generate", body | {"stream": True}) as call:
        *frames, done = call.events()
    kept = frames if incremental else frames[-1:]
    assert [token for frame in kept for token in frame["output_ids"]] == whole["output_ids"]
    assert "".join(frame["text"] for frame in kept) == whole["text"]
    assert frames[-1]["meta_info"]["finish_reason"] == {"type": "length", "length": 5}
    assert done == "[DONE]"


def test_a_worker_can_keep_each_token_in_its_own_frame(fleet):
    flags = ["--sim-instant", "--incremental-streaming-output", "--frame-per-token"]
    body = {"input_ids": [1], "sampling_params": {"max_new_tokens": 200}, "stream": True}
    with Call(fleet.worker("both", *flags).url + "/generate", body) as call:
        *frames, _ = call.events()
    assert [len(frame["output_ids"]) for frame in frames] == [1] * 200


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"input_ids": [9999]}, "input_ids"),
        ({"routed_dp_rank": 1}, "routed_dp_rank"),
        ({"sampling_params": {"json_schema": "{}"}}, "sampling_params.json_schema"),
    ],
)
def test_a_worker_refuses_by_name(fleet, fields, cause):
    status, reply = fetch(fleet.worker("both").url + "/generate", {"input_ids": [1], **fields})
    assert status == 400
    assert cause in reply["error"]["message"]
