"""A worker fails a request, and another takes it over."""

import itertools

import pytest

from bench import chaos
from client import chat, chat_body, chat_url, deltas, start_chat, text_of, words
from harness.fleet import wait_for
from harness.http import fetch
from harness.load import post_all
from mock_worker import hangs, refuses, says

ALPHABET = b"abcdefghijklmnopqrstuvwxyz"
PROMPT_TOKENS = 24  # of chat_body()
# In order to fail the first attempt, wherever that goes, workers share one script.
PAIRS = ["prefill", "prefill", "decode", "decode"]


def recites(leg, limit=None):
    """Goes on with the alphabet from where the prompt has got to. False if it was cut short."""
    start = len(leg.body["input_ids"]) - PROMPT_TOKENS
    wanted = ALPHABET[start:][: leg.body["sampling_params"]["max_new_tokens"]]
    leg.begin()
    for token in wanted[:limit]:
        leg.write(leg.frame([token]))
    if limit is None:
        leg.end()


def dies_after(tokens):
    def script(leg):
        recites(leg, tokens)
        leg.drop()

    return script


def first(script, then=recites, times=1):
    """A script whose first calls differ from the rest."""
    calls = itertools.count()
    return lambda leg: (script if next(calls) < times else then)(leg)


def answers(status):
    return lambda leg: leg.reply(status, {"error": {"message": "the cause"}})


def events_of(router, **fields):
    with start_chat(router, stream=True, stream_options={"include_usage": True}, **fields) as call:
        return list(call.events())


def requests_of(workers):
    return [request for worker in workers for request in worker.requests]


def after(tokens, ending):
    def script(leg):
        recites(leg, tokens)
        ending(leg)

    return script


ENDINGS = {
    "dies": lambda leg: leg.drop(),
    "ends": lambda leg: leg.write(b""),
    "reports": lambda leg: leg.end(finish="abort", status_code=500),
    "garbles": lambda leg: (leg.write(b"data: {\n\n"), leg.run_until_aborted()),
    "stalls": lambda leg: leg.run_until_aborted(),
}


@pytest.mark.parametrize("failing", ["prefill", "decode"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_fault_at_any_step_leaves_the_reply_as_it_was(fleet, mock, failing, stream):
    scripts, computed = {}, set()

    def prefills(leg):
        computed.add(leg.body["bootstrap_room"])
        says(b"")(leg)

    def decodes(leg):
        leg.server.running[leg.body["rid"]] = leg
        wait_for(lambda: leg.body["bootstrap_room"] in computed or leg.abort.is_set(), "the cache")
        (hangs if leg.abort.is_set() else recites)(leg)

    workers = [mock(role, lambda leg, role=role: scripts[role](leg)) for role in PAIRS]
    router = fleet.router(*workers, timeouts={"first_token": "700ms", "between_tokens": "700ms"})
    steps = [0] if failing == "prefill" else [0, 1, 3]
    faults = [answers(500), answers(503), answers(429)]
    faults += [after(step, ending) for step in steps for ending in ENDINGS.values()]
    for number, fault in enumerate(faults):
        if failing == "prefill":
            scripts.update(prefill=first(fault, prefills), decode=decodes)
        else:
            scripts.update(prefill=prefills, decode=first(fault))
        body = chat_body(max_tokens=3, stream=stream, user=str(number))
        [reply] = post_all(chat_url(router), [body])
        assert reply.text() == "abc", number
        wait_for(router.is_idle, "its load to be released")
        # Output clears the workers of suspicion.
        scripts.update(prefill=prefills, decode=recites)
        post_all(chat_url(router), [chat_body()] * 8)
    rooms = [r["bootstrap_room"] for w in workers if w.role == "decode" for r in w.requests]
    assert len(rooms) == len(set(rooms))


def test_a_stream_goes_on_from_the_ids_that_were_sent_and_is_billed_once(fleet, mock):
    script = first(dies_after(5))
    workers = [mock("both", script), mock("both", script)]
    router = fleet.router(*workers)
    *events, usage, done = events_of(router, min_tokens=8)
    assert ("".join(deltas(events)), done) == (ALPHABET[:20].decode(), "[DONE]")
    assert [event["choices"][0]["delta"].get("role") for event in events].count("assistant") == 1
    assert usage["usage"]["total_tokens"] == PROMPT_TOKENS + 20

    before, sequel = sorted(requests_of(workers), key=lambda request: len(request["input_ids"]))
    assert sequel["input_ids"] == [*before["input_ids"], *b"abcde"]
    assert sequel["sampling_params"]["max_new_tokens"] == 15
    assert sequel["sampling_params"]["min_new_tokens"] == 3
    assert router.metric("baton_retries_total", 'way="resumed"') == 1


def test_a_stop_string_that_spans_the_failure_still_stops(fleet, mock):
    script = first(dies_after(5))
    router = fleet.router(mock("both", script), mock("both", script))
    assert "".join(deltas(events_of(router, stop="efg")[:-1])) == "abcd"


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({"response_format": {"type": "json_object"}}, {}),
        ({"frequency_penalty": 0.5}, {}),
        ({}, {"retries": {"resume": False}}),
    ],
)
def test_where_going_on_is_unsound_a_stream_fails_and_a_whole_reply_starts_over(
    fleet, mock, fields, settings
):
    scripts = [first(dies_after(5))]
    workers = [mock("both", lambda leg: scripts[-1](leg)) for _ in range(2)]
    router = fleet.router(*workers, **settings)
    events = events_of(router, **fields)
    assert "".join(deltas(events)) == "abcde"
    assert "worker failed" in events[-1]["error"]["message"]
    assert len(requests_of(workers)) == 1

    scripts.append(first(dies_after(5)))
    assert text_of(chat(router, **fields)) == ALPHABET[:20].decode()
    assert {len(request["input_ids"]) for request in requests_of(workers)} == {PROMPT_TOKENS}


@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
@pytest.mark.parametrize("mode", ["tokens", "passthrough"])
def test_a_failed_transfer_is_tried_again_on_engines_whose_legs_run_in_turn(
    engine, serve, kind, mode
):
    workers = [engine(kind, role) for role in PAIRS]
    workers[2].transfer_fails = True
    router = serve(*workers, model={"mode": mode})
    for seed in range(4):
        assert text_of(chat(router, words(seed, 50), max_tokens=7)) == "one two"
    assert router.metric("baton_retries_total", 'way="restarted"') > 0


def test_a_passthrough_stream_that_has_begun_gets_an_error_event(engine, serve):
    workers = [engine("vllm", "both") for _ in range(2)]
    for worker in workers:
        worker.later_gate.clear()
    router = serve(*workers, model={"mode": "passthrough"}, timeouts={"between_tokens": "300ms"})
    assert "worker failed" in events_of(router)[-1]["error"]["message"]
    assert len(requests_of(workers)) == 1


def test_a_refusal_is_the_clients_and_is_not_tried_again(fleet, mock):
    workers = [mock("both", refuses), mock("both", refuses)]
    status, reply = fetch(chat_url(fleet.router(*workers)), chat_body(stream=True))
    assert (status, len(requests_of(workers))) == (400, 1)
    assert reply["error"]["message"].endswith("the cause")


def test_full_workers_are_tried_up_to_the_limit_on_attempts(fleet, mock):
    workers = [mock("both", answers(503)) for _ in range(6)]
    assert fetch(chat_url(fleet.router(*workers)), chat_body())[0] == 503
    assert sorted(len(worker.requests) for worker in workers) == [0, 0, 1, 1, 1, 1]


def test_retries_stop_when_their_budget_is_spent(fleet, mock):
    workers = [mock("both", answers(503)) for _ in range(4)]
    router = fleet.router(*workers, retries={"budget": 5})
    post_all(chat_url(router), [chat_body()] * 100, 10)
    assert router.metric("baton_retries_total", 'way="over_budget"') > 0
    assert len(requests_of(workers)) < 300


def test_a_request_that_kills_two_workers_is_given_to_no_third(fleet, mock):
    def script(leg):
        (dies_after(0) if leg.body["input_ids"][6:12] == [*b"poison"] else says(b"ok"))(leg)

    workers = [mock("both", script) for _ in range(4)]
    router = fleet.router(*workers)
    assert fetch(chat_url(router), chat_body("poison"))[0] == 502
    status, reply = fetch(chat_url(router), chat_body("poison"))
    assert (status, reply["error"]["code"]) == (400, "request_quarantined")
    assert len(requests_of(workers)) == 2
    assert text_of(chat(router)) == "ok"


@pytest.mark.parametrize(
    ("fields", "legs"),
    [({}, 4), ({"frequency_penalty": 1}, 2), ({"frequency_penalty": 1, "stream": True}, 2)],
)
def test_a_request_that_kills_late_is_stopped_too_however_often_it_is_sent(
    fleet, mock, fields, legs
):
    def script(leg):
        leg.begin()
        leg.write(leg.frame(b"x" * 70))
        leg.drop()

    workers = [mock("both", script) for _ in range(6)]
    router = fleet.router(*workers, model={"routing": {"policy": "round_robin"}})
    replies = post_all(chat_url(router), [chat_body(max_tokens=1000, **fields)] * 5, 1)
    assert replies[-1].status == 400
    assert legs <= len(requests_of(workers)) <= legs + 2


def test_a_worker_that_overshoots_the_limit_and_dies_has_finished(fleet, mock):
    def script(leg):
        leg.begin()
        leg.write(leg.frame(b"abc"))
        leg.drop()

    workers = [mock("both", script) for _ in range(2)]
    assert chat(fleet.router(*workers), max_tokens=2)["choices"][0]["finish_reason"] == "length"
    assert len(requests_of(workers)) == 1


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_stream_outlives_its_decode_worker(fleet, fault):
    decodes = [fleet.worker("decode", "--sim-decode-step", 0.01) for _ in range(2)]
    router = fleet.router(fleet.worker("prefill"), *decodes, timeouts={"probe": "300ms"})
    with start_chat(router, max_tokens=100, stream=True) as call:
        events = call.events()
        seen = list(itertools.islice(events, 5))
        [victim] = [worker for worker in decodes if worker.total("tokens_generated")]
        with victim.frozen():
            if fault == "kill":
                victim.kill()
            seen += events
    assert "".join(deltas(seen)) == text_of(chat(router, max_tokens=100))
    assert router.metric("baton_retries_total", 'way="resumed"') == 1


def test_in_a_short_chaos_run_every_client_that_stays_gets_the_calm_reply(fleet):
    outcome = chaos.compare(fleet, requests=1200)
    assert outcome.faults
    assert outcome.stayed > 1000
    assert outcome.wrong == []
    assert outcome.counted == outcome.told
