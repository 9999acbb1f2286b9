"""baton in front of the official engines, started in less usual ways."""

import contextlib
import json

import pytest

import tiny_model
from client import chat, chat_body, outlast_guesses, predicted_hit, refused, text_of, words
from harness.fleet import Fleet, wait_for
from harness.http import fetch_ok
from real_engines.connector_servers import NO_DECODE, loaded_tokens, up, wait_until_idle
from real_engines.real_fleet import ENVIRONMENT_SETTINGS, environment
from real_engines.sglang_server import SglangServer
from real_engines.test_real_engines import check
from real_engines.vllm_server import VllmServer
from test_check import row


@pytest.fixture
def fleet(tmp_path):
    model = tiny_model.write_with_weights(tmp_path / "model", "llama")
    with contextlib.closing(Fleet(tmp_path, model)) as fleet:
        yield fleet


@pytest.fixture
def start(fleet):
    with contextlib.ExitStack() as stack:

        def start(kind, role, **options):
            if not environment(kind.engine):
                pytest.skip(f"{ENVIRONMENT_SETTINGS[kind.engine]} names no environment")
            log = fleet.directory / f"{role}.log"
            server = kind(environment(kind.engine), fleet.model, role, log, **options)
            server.settings = {}  # baton is to find the event ports by itself.
            stack.callback(server.stop)
            return server

        yield start


def start_pair(start, decode_flags=(), **connector):
    prefill = start(VllmServer, "prefill", connector=connector)
    return up(prefill, start(VllmServer, "decode", connector=connector, flags=decode_flags))


def test_hits_on_vllms_hybrid_cache_are_as_predicted(fleet, start):
    options = {"flags": ["--block-size", 32], "environment": {"STUB_WINDOW": 64}}
    (server,) = up(start(VllmServer, "both", **options))
    assert row(check(fleet.directory, fleet.model, server), server)["EVENTS"] == "flowing"
    router = fleet.router(server)
    chat(router)
    shared = words("shared", 400)
    hits = []
    # The first branch finds no window there, and makes vLLM keep one. The last is a next turn.
    for text in [words(0, 300), words(1, 300), words(2, 300), words(0, 300) + words(3, 100)]:
        hits.append(predicted_hit(router, shared + text, max_tokens=2))
        outlast_guesses()
    assert hits == [(0, 0), (0, 0), (384, 384), (704, 704)]


def test_a_vllm_with_no_tokenizer_serves_stop_strings(fleet, start):
    router = fleet.router(*up(start(VllmServer, "both", flags=["--tokens-only"])))
    whole = text_of(chat(router))
    assert text_of(chat(router, stop=whole[8:14])) == whole[:8]
    assert "--tokens-only" in refused(router, regex="a+")["message"]
    assert refused(router, temperature=3)["param"] == "temperature"


def test_each_vllm_rank_is_followed_at_its_own_address_and_a_hung_one_is_found(fleet, start):
    events = {"enable_kv_cache_events": True, "endpoint": "tcp://*:0"}
    options = {"flags": ["--kv-events-config", json.dumps(events)], "ranks": 2}
    (server,) = up(start(VllmServer, "both", environment={"VLLM_HOST_IP": "127.0.0.2"}, **options))
    assert row(check(fleet.directory, fleet.model, server), server)["EVENTS"] == "flowing"

    router = fleet.router(server, timeouts={"probe": "1s"})
    server.set_step_delay(8)
    wait_for(lambda: not router.is_ready(), "the worker to be taken out")
    server.set_step_delay(0)
    router.wait_until_all_are_up()


def test_nixls_push_connector_hands_the_cache_over(fleet, start):
    prefill, decode = start_pair(start, kv_connector="NixlPushConnector")
    for mode in ["tokens", "passthrough"]:
        router = fleet.router(prefill, decode, model={"mode": mode, **NO_DECODE})
        before = loaded_tokens(decode)
        reply = text_of(chat(router, words(mode, 200)))
        assert loaded_tokens(decode) - before >= 208
        wait_until_idle(prefill, decode)
        alone = decode.url + "/v1/chat/completions"
        assert reply == text_of(fetch_ok(alone, chat_body(words(mode, 200), cache_salt="new")))


def test_a_refusal_by_decode_frees_prefills_cache_before_its_lease_ends(fleet, start):
    prefill, decode = start_pair(start, ["--max-logprobs", 1], kv_connector="NixlPullConnector")
    router = fleet.router(prefill, decode, model=NO_DECODE)
    chat(router)
    assert (
        "decode worker refused"
        in refused(router, words(0, 200), logprobs=True, top_logprobs=2)["message"]
    )
    wait_until_idle(prefill, seconds=10)


def test_baton_check_finds_bidirectional_transfer(fleet, start):
    pair = start_pair(start, kv_connector_extra_config={"bidirectional_kv_xfer": True})
    assert (
        "start it without bidirectional_kv_xfer"
        in check(fleet.directory, fleet.model, *pair).stdout
    )


@pytest.mark.parametrize("ranks", [1, 2])
def test_sglangs_rust_front_end_serves_only_with_one_rank(fleet, start, ranks):
    (server,) = up(start(SglangServer, "both", ranks=ranks, environment={"SGLANG_RUST_SERVER": 1}))
    router = fleet.router(server, wait=ranks == 1)
    if ranks == 1:
        passing = fleet.router(server, model={"mode": "passthrough"})
        replies = [chat(each, "a<|im_end|>b", max_tokens=2) for each in [router, passing]]
        # It ignores our ids for a chat, and so counts the three bytes of a zero-width space.
        assert [reply["usage"]["prompt_tokens"] for reply in replies] == [31, 34]
    else:
        router.wait_for_line("start it without SGLANG_RUST_SERVER", seconds=20)
