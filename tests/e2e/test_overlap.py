"""baton calls decode while prefill still runs, on mocks of vLLM workers that have BatonConnector.

The `engine` fixture fails a test that leaves a cache pinned.
"""

import contextlib
import json
import time

import pytest

from client import cached_tokens, chat, start_chat, text_of, words
from harness.fleet import wait_for

MODES = ["tokens", "passthrough"]


def start_pair(engine, contact, ranks=1):
    prefill = engine("vllm", "prefill", ranks=ranks, takes_releases=True, contact=contact)
    return prefill, engine("vllm", "decode")


def ran_ahead(decode):
    return ["baton_notice_room" in each["kv_transfer_params"] for each in decode.requests]


@pytest.mark.parametrize("mode", MODES)
def test_from_its_second_request_on_a_rank_has_decode_called_at_once(engine, serve, mode):
    prefill, decode = start_pair(engine, "here", ranks=2)
    router = serve(prefill, decode, model={"mode": mode})
    for count in range(4):
        reply = chat(router, words(count, 100), max_tokens=3)
        assert (text_of(reply), "baton_" in json.dumps(reply)) == ("one", False)
        assert cached_tokens(reply) == 0
    assert ran_ahead(decode) == [False, False, True, True]

    prefill.first_gate.clear()
    with start_chat(router, words("slow", 100), max_tokens=3) as call:
        wait_for(lambda: prefill.waiting and decode.waiting, "both legs")
        prefill.first_gate.set()
        assert text_of(json.load(call.response)) == "one"
    assert not prefill.releases


@pytest.mark.parametrize("old", ["gone", "silent"])
def test_a_stale_contact_costs_one_more_call_to_decode_and_no_retry(engine, serve, old):
    prefill, decode = start_pair(engine, old)
    router = serve(prefill, decode, retries={"attempts": 0})
    chat(router, words("first", 100))
    prefill.contact = "new"
    prefill.first_gate.clear()
    with start_chat(router, words("stale", 100), max_tokens=3) as call:
        wait_for(lambda: len(decode.requests) == 2, "the decode leg")
        prefill.first_gate.set()
        assert text_of(json.load(call.response)) == "one"
    chat(router, words("fresh", 100))
    assert (ran_ahead(decode), len(prefill.requests)) == ([False, True, False, True], 3)


def test_a_client_that_leaves_during_prefill_frees_both(engine, serve):
    prefill, decode = start_pair(engine, "here")
    router = serve(prefill, decode)
    chat(router, words("first", 100))
    prefill.notices_disconnects = False
    prefill.first_gate.clear()
    with start_chat(router, words("leaves", 100)):
        wait_for(lambda: prefill.waiting and decode.waiting, "both legs")
    wait_for(lambda: decode.aborted, "decode to let go", 2)
    prefill.first_gate.set()
    wait_for(lambda: prefill.releases, "the release")
    assert (prefill.pinned, len(decode.requests)) == ({}, 2)


def test_only_a_few_legs_run_ahead_on_a_rank_and_their_places_come_back(engine, serve):
    prefill, decode = start_pair(engine, "here")
    router = serve(prefill, decode)
    chat(router, words("first", 100))
    for wave in range(2):
        before, asked = len(decode.requests), len(prefill.requests)
        prefill.first_gate.clear()
        with contextlib.ExitStack() as stack:
            prompts = [words(f"{wave}-{count}", 100) for count in range(6)]
            calls = [
                stack.enter_context(start_chat(router, each, max_tokens=3)) for each in prompts
            ]
            wait_for(lambda n=asked + 6: len(prefill.requests) == n, "all prefill legs")
            wait_for(lambda n=before + 4: len(decode.requests) >= n, "the legs that run ahead")
            prefill.first_gate.set()
            assert [text_of(json.load(call.response)) for call in calls] == ["one"] * 6
        assert ran_ahead(decode)[before:] == [True] * 4 + [False] * 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("decode_answers", [True, False])
def test_decodes_first_token_is_timed_from_its_turn(engine, serve, mode, decode_answers):
    prefill, decode = start_pair(engine, "here")
    limits = {"timeouts": {"first_token": "2s"}, "retries": {"attempts": 0}}
    router = serve(prefill, decode, model={"mode": mode}, **limits)
    chat(router, words("first", 100))
    prefill.first_gate.clear()
    decode.first_gate.clear()
    with start_chat(router, words("slow", 100), max_tokens=3) as call:
        time.sleep(1)
        prefill.first_gate.set()
        turn = time.monotonic()
        if decode_answers:
            time.sleep(1.4)
            decode.first_gate.set()
            assert text_of(json.load(call.response)) == "one"
        else:
            assert call.response.status == 504
            assert 2 <= time.monotonic() - turn < 2.8
    assert ran_ahead(decode) == [False, True]


def test_a_client_cannot_name_a_contact(engine, serve):
    prefill, decode = start_pair(engine, "here")
    router = serve(prefill, decode, model={"mode": "passthrough"})
    forged = {"baton_contact": ["client-chosen", 1], "baton_notice_room": "client-chosen"}
    for count in range(2):
        chat(router, words(count, 100), kv_transfer_params=forged)
    assert ran_ahead(decode) == [False, True]
    assert "client-chosen" not in json.dumps([prefill.requests, decode.requests])
