"""The router says what it did, holds requests back, and notices when it is wrong."""

import contextlib
import json
import time

import pytest

from client import HAND_OFFS, chat, chat_body, chat_url, predicted_hit, start_chat, words
from harness.fleet import wait_for
from harness.http import Call, fetch, fetch_ok

# A prompt of 3,000 tokens takes 1.5 s.
SLOW = ["--sim-prefill-rate", 2000]


def send(router, name, text, **fields):
    return Call(chat_url(router), chat_body(text, **fields), {"X-Request-Id": name})


def record_of(router, name):
    def ended():
        status, record = fetch(f"{router.admin_url}/requests/{name}")
        return status == 200 and record["outcome"] not in ("waiting", "running") and record

    return wait_for(ended, f"request {name} to end")


def test_explain_routes_a_request_without_sending_it(fleet):
    prefill = fleet.worker("prefill", "--sim-instant", "--ranks", 2)
    decode = fleet.worker("decode", "--sim-instant")
    router = fleet.router(prefill, decode)
    chat(router, words(0, 300))
    answer = fetch_ok(router.admin_url + "/explain", chat_body(words(0, 200) + words(1, 100)))
    assert (answer["reason"], answer["policy"]) == ("cache", "predictive")
    assert answer["prefill"] == {"worker": prefill.url, "rank": 0}
    assert answer["decode"] == {"worker": decode.url, "rank": None}
    assert answer["predicted_hit"] == answer["diverges_at"] == 192
    assert [(c["rank"], c["overlap_tokens"]) for c in answer["candidates"]] == [(0, 192), (1, 0)]
    assert router.metric("baton_routed_requests_total", 'role="prefill"') == 1

    completion = {"model": "m", "prompt": words(2, 5000)}
    status, reply = fetch(router.admin_url + "/explain", completion)
    assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
    assert fetch(router.url + "/explain", chat_body())[0] == 404


def test_a_recent_request_shows_its_decision_hits_and_phases_and_no_text(fleet):
    router = fleet.router(fleet.worker("prefill", *SLOW), fleet.worker("decode"), model=HAND_OFFS)
    chat(router, "secret " * 100)
    with send(router, "second", "secret " * 100 + words(0, 400), max_tokens=10) as call:
        call.response.read()
    record = record_of(router, "second")
    assert (record["outcome"], record["reason"]) == ("ok", "only_candidate")
    assert record["predicted_hit"] == record["reported_hit"] == record["diverges_at"] == 704
    assert record["phases_s"].keys() == {"prepare", "queue", "first_token", "decode"}
    assert record["phases_s"]["first_token"] > 400 / 2000
    assert "secret" not in json.dumps(record)

    with send(router, "refused", [{"role": "user", "content": "x"}], model="secret") as call:
        assert call.response.status == 404
    assert "secret" not in json.dumps(record_of(router, "refused"))
    assert fetch(router.admin_url + "/requests/unknown")[0] == 404


@pytest.fixture
def busy(fleet):
    """A router that has learned its one rank's speed, and a long prefill that is running there."""
    prefill = fleet.worker("prefill", *SLOW)
    router = fleet.router(prefill, fleet.worker("decode", "--sim-instant"))
    for length in (50, 100, 1000):
        chat(router, words(length, length))
    with start_chat(router, words("running", 4000)):
        wait_for(lambda: router.metric("baton_booked_prefill_tokens"), "the long prefill")
        yield router


def wait_until_holding(router, count):
    wait_for(lambda: router.metric("baton_waiting_requests") == count, "requests to be held")


def test_held_requests_leave_shortest_first(busy):
    # Two may leave together, as a probe of whether the rank overlaps prefills.
    lengths = {"long": 1500, "medium": 900, "short": 300}
    with contextlib.ExitStack() as stack:
        calls = []
        for name, length in lengths.items():
            calls.append(stack.enter_context(send(busy, name, words(name, length))))
            wait_until_holding(busy, len(calls))
        assert [call.response.status for call in calls] == [200] * 3
    waits = {name: record_of(busy, name)["phases_s"]["queue"] for name in lengths}
    assert 0.1 < waits["short"] < waits["long"] - 0.2
    assert 1500 < busy.ranks("prefill")[0]["prefill_tokens_per_second"] < 2300


def test_a_client_that_leaves_while_held_reaches_no_worker(busy):
    with send(busy, "left", words(1, 2000)):
        wait_until_holding(busy, 1)
        assert fetch_ok(busy.admin_url + "/requests/left")["outcome"] == "waiting"
    assert record_of(busy, "left")["outcome"] == "cancelled"
    assert busy.metric("baton_waiting_requests") == 0
    assert busy.metric("baton_routed_requests_total", 'role="prefill"') == 4


def test_a_held_request_leaves_on_time_though_the_one_before_it_has_gone(busy, fleet):
    first = send(busy, "first", words(1, 2000))
    wait_until_holding(busy, 1)
    with send(busy, "second", words(2, 2000)):
        wait_until_holding(busy, 2)
        # With no word from the worker, only the clock can release a request.
        with fleet.processes[0].frozen():
            first.close()
            wait_until_holding(busy, 0)
        assert busy.metric("baton_routed_requests_total", 'role="prefill"') == 5


def test_a_held_request_is_answered_when_its_worker_dies(busy, fleet):
    with send(busy, "held", words(1, 2000)) as call:
        wait_until_holding(busy, 1)
        fleet.processes[0].kill()
        assert call.response.status in (502, 503)


def alerts(router, name):
    return router.metric("baton_cache_alert", f'alert="{name}"')


def test_a_worker_with_no_events_is_named_and_still_gets_its_conversations(engine, fleet):
    worker = engine("vllm", "both", ranks=4)
    worker.ports = []
    router = fleet.router(worker)
    for i in range(4):
        chat(router, words(i, 200))
    assert [predicted_hit(router, words(i, 200)) for i in (2, 0, 3)] == [(208, 208)] * 3
    assert (alerts(router, "no_events"), "no_events" in router.log()) == (4, True)


def test_hits_that_fall_short_raise_an_alert_and_lower_the_trust(engine, serve):
    worker = engine("vllm", "both")
    router = serve(worker)
    for _ in range(7):
        chat(router, words(0, 200))
        worker.caches[0].clear()  # It evicts and does not say so.
    wait_for(lambda: alerts(router, "hit_shortfall"), "the alert")
    assert router.metric("baton_cache_trust") < 0.5
    assert router.log().count("hit_shortfall") == 1


def test_events_that_stop_raise_an_alert_until_they_return(engine, serve):
    worker = engine("vllm", "both")
    router = serve(worker)
    worker.publish = lambda *_: None
    prompts = (words(i, 200) for i in range(10_000))

    def alerts_after_a_request():
        chat(router, next(prompts))
        time.sleep(0.1)
        return alerts(router, "events_silent")

    wait_for(alerts_after_a_request, "the alert")
    assert router.metric("baton_cache_trust") == 0.5
    del worker.publish
    wait_for(lambda: not alerts_after_a_request(), "the alert to end")
    assert "events_silent is over" in router.log()


def test_events_of_another_block_size_raise_an_alert(engine, serve):
    worker = engine("vllm", "both")
    router = serve(worker)
    worker.block_size = 32
    for i in range(3):
        chat(router, words(i, 200))
    wait_for(lambda: alerts(router, "block_size_mismatch"), "the alert")
    assert "block_size_mismatch" in router.log()


@pytest.mark.parametrize(
    ("block_sizes", "is_raised"), [([32, 32, 32], True), ([32, 32, 16, 32, 32], False)]
)
def test_batches_that_are_read_together_count_one_by_one(engine, serve, block_sizes, is_raised):
    worker = engine("vllm", "both")
    router = serve(worker)
    with router.frozen():
        for i, size in enumerate(block_sizes):
            worker.block_size = size
            worker.compute(0, (None, None), [i] * 64)
    if is_raised:
        wait_for(lambda: alerts(router, "block_size_mismatch"), "the alert")
    else:
        wait_for(lambda: router.metric("baton_indexed_blocks") == 4, "the events")
        assert "block_size_mismatch" not in router.log()
