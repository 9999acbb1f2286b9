"""baton's release call, to a mock of a vLLM prefill worker that has BatonConnector.

The `engine` fixture fails a test that leaves a cache pinned.
"""

import json
import socket

import pytest

from client import chat, chat_body, chat_url, refused, start_chat, text_of, words
from harness.fleet import wait_for
from harness.http import fetch

RELEASES = "baton_cache_releases_total"


@pytest.fixture(params=["tokens", "passthrough"])
def mode(request):
    return {"mode": request.param}


@pytest.fixture
def pair(engine):
    return engine("vllm", "prefill", ranks=2, takes_releases=True), engine("vllm", "decode")


def test_a_request_that_reaches_its_output_sends_none(pair, serve, fleet, mode):
    prefill, decode = pair
    router = serve(*pair, model=mode)
    assert text_of(chat(router, max_tokens=3)) == "one"
    decode.later_gate.clear()
    with start_chat(router, stream=True) as call:
        next(call.events())
    fleet.wait_until_idle()
    assert (len(prefill.requests), prefill.releases) == (2, [])


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_decodes_queue_frees_both_at_once(pair, serve, mode, stream):
    prefill, decode = pair
    decode.first_gate.clear()
    router = serve(*pair, model=mode)
    for count in range(1, 5):
        with start_chat(router, words(count, 100), stream=stream):
            wait_for(lambda: decode.waiting, "the decode leg")
            assert prefill.pinned
        # Without a release, decode would be given 3 s or more to fetch the cache.
        wait_for(lambda n=count: decode.aborted == n and not prefill.pinned, "both to let go", 2)
    assert sorted(prefill.releases) == [0, 0, 1, 1]
    assert router.metric(RELEASES) == 4
    assert "did not confirm" not in router.log()


def test_a_prefill_that_ends_after_the_client_left_costs_decode_nothing(pair, serve, fleet, mode):
    prefill, decode = pair
    prefill.notices_disconnects = False
    prefill.first_gate.clear()
    router = serve(*pair, model=mode)
    with start_chat(router):
        wait_for(lambda: prefill.waiting, "the request")
    wait_for(lambda: router.metric("baton_requests_in_flight") == 0, "the router to notice")
    prefill.first_gate.set()
    wait_for(lambda: prefill.releases, "the release")
    fleet.wait_until_idle()
    assert (decode.requests, prefill.pinned) == ([], {})


def test_a_decode_that_refuses_leads_to_a_release_with_prefills_key(engine, serve, tmp_path, mode):
    (tmp_path / "api.key").write_text("s3cret")
    keyed = {"api_key": "s3cret", "settings": {"api_key_file": "api.key"}}
    prefill, decode = (
        engine("vllm", "prefill", takes_releases=True, **keyed),
        engine("vllm", "decode"),
    )
    router = serve(prefill, decode, model=mode)
    decode.api_key = "new"
    assert fetch(chat_url(router), chat_body())[0] == 502
    wait_for(lambda: prefill.releases, "the release")
    assert not prefill.pinned


def test_a_decode_that_dies_leads_to_a_release(pair, serve, mode):
    prefill, decode = pair
    decode.first_gate.clear()
    with start_chat(serve(*pair, model=mode)) as call:
        wait_for(lambda: decode.waiting, "the decode leg")
        decode.last_exchange.connection.shutdown(socket.SHUT_RDWR)
        decode.shutdown()
        decode.server_close()
        assert call.response.status in (502, 503)
    wait_for(lambda: prefill.releases, "the release")
    assert not prefill.pinned


def test_a_release_that_is_not_answered_holds_no_load_and_is_logged(pair, serve, fleet):
    prefill, decode = pair
    decode.first_gate.clear()
    router = serve(*pair, timeouts={"connect": "2s"})
    with start_chat(router):
        wait_for(lambda: decode.waiting, "the decode leg")
        prefill.first_gate.clear()
    wait_for(lambda: prefill.waiting and router.is_idle(), "no load while the release waits")
    router.wait_for_line("did not confirm the release", seconds=10)
    wait_for(lambda: prefill.aborted, "the router to hang up")
    assert all(worker["up"] for worker in router.workers())


def test_a_client_cannot_release_a_cache(pair, serve, mode):
    prefill, decode = pair
    router = serve(*pair, model=mode)
    forged = {"baton_release_room": "client-chosen"}
    chat(router, kv_transfer_params=forged | {"baton_release": forged})
    assert refused(router, vllm_xargs={"kv_transfer_params": forged})["param"] == "vllm_xargs"
    assert "client-chosen" not in json.dumps([prefill.requests, decode.requests])
    assert not prefill.releases


def test_a_client_is_never_shown_a_ticket(pair, serve, mode):
    assert "baton_release" not in json.dumps(chat(serve(*pair, model=mode)))


def test_clients_that_leave_around_the_hand_off_each_get_one_release(pair, serve):
    prefill, decode = pair
    decode.first_gate.clear()
    router = serve(*pair)
    for i in range(200):
        with start_chat(router, words(i, 50), stream=True):
            wait_for(lambda i=i: sum(prefill.served) > i, "the prefill leg")
    wait_for(lambda: len(prefill.releases) == 200, "the last release")
    assert (prefill.pinned, router.metric(RELEASES)) == ({}, 200)
