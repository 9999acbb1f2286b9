"""Clients leave and workers die. The `fleet` fixture then checks that nothing has leaked."""

import openai
import pytest

from client import chat, chat_body, chat_url, sdk, start_chat, words
from harness.fleet import wait_for
from harness.http import fetch
from mock_worker import hangs

# With these, a prompt of 3,000 tokens or a reply of 3,000 takes a minute.
SLOW_PREFILL = ["--sim-prefill-rate", 50, "--chunk-tokens", 8]
LONG = 3000


def wait_until_running(worker):
    wait_for(lambda: worker.loads()[0]["num_running_reqs"], "the request to start")


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_the_queue_never_reaches_a_worker(fleet, mock, stream):
    worker = mock("both", hangs)
    router = fleet.router(worker, limits={"concurrency": 1})
    with start_chat(router):
        wait_for(lambda: worker.requests, "the first request")
        with start_chat(router, stream=stream):
            wait_for(lambda: router.metric("baton_slot_queue"), "the second to wait")
        wait_for(lambda: router.metric("baton_requests_in_flight") == 1, "the second to end")
    fleet.wait_until_idle()
    assert len(worker.requests) == 1


def test_a_short_request_does_not_wait_behind_a_prefill_whose_client_has_left(fleet):
    # The long prompt would take an hour.
    flags = ["--context-length", 131072, "--chunk-tokens", 8]
    prefill = fleet.worker("prefill", *flags, "--sim-prefill-rate", 35)
    router = fleet.router(prefill, fleet.worker("decode", *flags))
    with start_chat(router, words(0, 128_000)):
        wait_until_running(prefill)
    assert chat(router, max_tokens=1)["usage"]["completion_tokens"] == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_during_prefill_ends_both_legs(fleet, stream):
    prefill, decode = fleet.worker("prefill", *SLOW_PREFILL), fleet.worker("decode")
    router = fleet.router(prefill, decode)
    with start_chat(router, words(0, LONG), stream=stream):
        wait_until_running(prefill)
        assert router.metric("baton_requests_in_flight") == 1
        assert router.metric("baton_booked_prefill_tokens") > LONG
    fleet.wait_until_idle()
    assert prefill.total("prompt_tokens_computed") < LONG
    assert router.metric("baton_requests_total", 'outcome="cancelled"') == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_during_decode_ends_it(fleet, stream):
    decode = fleet.worker("decode")
    router = fleet.router(fleet.worker("prefill"), decode)
    with start_chat(router, max_tokens=LONG, stream=stream):
        wait_for(lambda: decode.total("tokens_generated"), "output")
        wait_for(lambda: router.metric("baton_booked_prefill_tokens") == 0, "prefill's release")
        assert router.metric("baton_booked_requests", 'role="decode"') == 1
    fleet.wait_until_idle()
    assert decode.total("tokens_generated") < LONG - 1


def test_clients_that_leave_at_once_leak_nothing(fleet):
    router = fleet.router(fleet.worker("prefill", "--ranks", 2), fleet.worker("decode"))
    for i in range(200):
        with start_chat(router, words(i, 500), max_tokens=LONG, stream=True) as call:
            if i % 10 == 0:
                next(call.events())
    fleet.wait_until_idle()
    assert chat(router, max_tokens=2)["usage"]["completion_tokens"] == 2


@pytest.mark.parametrize("victim", ["prefill", "decode"])
def test_a_worker_killed_before_the_first_token_gives_a_5xx(fleet, victim):
    workers = {"prefill": fleet.worker("prefill", *SLOW_PREFILL), "decode": fleet.worker("decode")}
    router = fleet.router(*workers.values())
    with start_chat(router, words(0, LONG), stream=True) as call:
        wait_until_running(workers["prefill"])
        workers[victim].kill()
        assert call.response.status == 502
        assert b"worker failed" in call.response.read()

    wait_for(lambda: not router.is_ready(), "the worker to be missed")
    status, reply = fetch(chat_url(router), chat_body())
    assert (status, reply["error"]["message"]) == (503, f"no {victim} worker is up")


def test_decode_killed_mid_stream_gives_an_error_event_and_its_successor_serves(fleet):
    decode = fleet.worker("decode")
    router = fleet.router(fleet.worker("prefill"), decode)
    stream = sdk(router.url).chat.completions.create(**chat_body(max_tokens=LONG), stream=True)
    next(stream)
    decode.kill()
    with pytest.raises(openai.APIError, match="the decode worker failed"):
        list(stream)
    wait_for(lambda: not router.is_ready(), "the worker to be missed")

    fleet.restart(decode)
    wait_for(router.is_ready, "the new worker")
    assert chat(router, max_tokens=2)["usage"]["completion_tokens"] == 2


def test_prefill_killed_after_the_transfer_does_no_harm(fleet):
    prefill = fleet.worker("prefill")
    router = fleet.router(prefill, fleet.worker("decode"))
    with start_chat(router, stream=True) as call:
        events = call.events()
        next(events)
        prefill.kill()
        assert list(events)[-1] == "[DONE]"


def test_a_frozen_worker_gives_a_504(fleet):
    decode = fleet.worker("decode")
    timeouts = {"first_token": "500ms", "connect": "500ms"}
    router = fleet.router(fleet.worker("prefill"), decode, timeouts=timeouts)
    with decode.frozen():
        assert fetch(chat_url(router), chat_body(max_tokens=LONG))[0] == 504


def test_the_router_starts_without_its_workers(fleet):
    worker = fleet.worker("both")
    worker.kill()
    router = fleet.router(worker, wait=False)
    assert (fetch(router.url + "/health")[0], router.is_ready()) == (200, False)
    fleet.restart(worker)
    wait_for(router.is_ready, "the worker")


def test_a_worker_in_another_role_is_kept_out_and_the_reason_shown(fleet):
    worker = fleet.worker("prefill")
    worker.role = "both"
    router = fleet.router(worker, wait=False)
    reason = "it runs in the role prefill, but the config says both"
    wait_for(lambda: router.workers()[0]["down_because"] == reason, "the reason")


def test_stopping_the_router_ends_its_requests_on_the_workers(fleet):
    router = fleet.router(fleet.worker("prefill"), fleet.worker("decode"))
    with start_chat(router, max_tokens=LONG, stream=True) as call:
        next(call.events())
        assert router.stop() is None
    fleet.wait_until_idle()
