"""No client can stall or starve another. The scenes are those of `./dev bench overload`."""

import asyncio
import contextlib
import json
import socket
from pathlib import Path

import pytest

import tiny_model
from bench.overload import blame, cost, shares
from bench.overload.costly_requests import CASES
from client import (
    chat,
    chat_body,
    chat_url,
    connect,
    deltas,
    key,
    refused,
    start_chat,
    text_of,
    user,
    words,
)
from harness.fleet import wait_for
from harness.http import Call, fetch, fetch_ok
from harness.load import request_bytes
from mock_worker import hangs

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.mark.skipif(not DATA.is_dir(), reason="there is no ../shared/data")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.title)
def test_a_costly_request_is_served_or_refused_in_little_memory(fleet, case, unsanitized):
    with cost.serving(fleet, DATA, case) as router:
        outcome = cost.measure(router, case)
    assert outcome.outcomes == {case.outcome}
    assert outcome.peak_bytes < 200e6


def test_a_template_that_would_run_for_hours_is_refused_with_the_limit(fleet, tmp_path):
    cubic = "{% for a in messages %}{% for b in messages %}{% for c in messages %}"
    cubic += "{% endfor %}{% endfor %}{% endfor %}" + tiny_model.CHAT_TEMPLATE
    fleet.model = tiny_model.write_text_files(tmp_path / "model", template=cubic)
    router = fleet.router(fleet.worker("both", "--sim-instant"))
    error = refused(router, [user("")] * 20_000)
    assert (error["code"], "steps" in error["message"]) == ("request_too_complex", True)
    assert chat(router, [user("")] * 100)


def test_a_reply_that_is_not_read_counts_as_bytes_in_flight(fleet, tmp_path):
    fleet.model = tiny_model.write_text_files(tmp_path / "model", ["<|im_start|>", "x" * 128])
    router = fleet.router(fleet.worker("both", "--sim-instant"))
    body = {"model": "m", "tokens": [257] * 60_000}
    with connect(router) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sendall(request_bytes(router.url + "/detokenize", body))
        wait_for(lambda: router.metric("baton_bytes_in_flight") > 7_000_000, "the reply")
    wait_for(lambda: router.metric("baton_bytes_in_flight") == 0, "its release")


def test_a_whole_reply_stops_growing_at_its_limit(fleet, mock):
    def script(leg):
        leg.begin()
        for _ in range(4):
            leg.write(leg.frame([tiny_model.VOCAB_SIZE] * 1000))
        leg.end()

    long_token = [*tiny_model.SPECIAL_TOKENS, "x" * 1000]
    fleet.model = tiny_model.write_text_files(fleet.directory / "model", long_token)
    router = fleet.router(mock("both", script))
    fields = {"n": 32, "max_tokens": 4000, "skip_special_tokens": False}
    assert refused(router, **fields)["code"] == "reply_too_large"


@pytest.mark.parametrize("stream", [False, True])
def test_a_worker_that_runs_past_max_tokens_is_cut_off(fleet, mock, stream):
    def script(leg):
        leg.begin()
        leg.write(leg.frame(b"abc") + leg.frame(b"def"))
        leg.run_until_aborted()

    worker = mock("both", script)
    router = fleet.router(worker)
    if stream:
        with start_chat(router, max_tokens=4, stream=True) as call:
            assert "".join(deltas(list(call.events())[:-1])) == "abcd"
    else:
        reply = chat(router, max_tokens=4)
        assert (text_of(reply), reply["usage"]["completion_tokens"]) == ("abcd", 4)
    wait_for(lambda: worker.aborted, "the abort")


def test_a_client_that_sends_much_more_and_leaves_is_noticed(fleet, mock):
    worker = mock("both", hangs)
    router = fleet.router(worker)
    with connect(router) as connection:
        connection.sendall(request_bytes(chat_url(router), chat_body()))
        wait_for(lambda: worker.running, "the request to run")
        connection.sendall(b"x" * 300_000)
    wait_for(lambda: worker.aborted, "the abort")


def test_a_quiet_tenant_goes_before_most_of_anothers_sixty_prompts(fleet):
    router = shares.start_pair(fleet, 12_000, loud=1, quiet=1)
    _, went_before = asyncio.run(shares.wait_behind(router, 60))
    assert went_before <= 3


def test_tenants_that_saturate_prefill_get_tokens_by_their_weights(fleet):
    router = shares.start_pair(fleet, 60_000, light=1, heavy=3)
    tokens = asyncio.run(shares.saturate(router, {"light": 1000, "heavy": 1500}, 4))
    assert tokens["heavy"] / tokens["light"] == pytest.approx(3, rel=0.2)


def test_a_tenants_many_choices_leave_descriptors_for_another(fleet, tenant):
    worker = fleet.worker("both")
    tenants = [tenant("loud"), tenant("quiet")]
    router = fleet.router(worker, tenants=tenants, launcher=["prlimit", "--nofile=2000"])
    body = chat_body(n=128, max_tokens=4000)
    with contextlib.ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(Call(chat_url(router), body, key("loud")))
        wait_for(lambda: router.metric("baton_slot_queue") > 3000, "its choices to wait")
        assert fetch_ok(chat_url(router), chat_body(max_tokens=1), key("quiet"))


def test_with_no_tenants_a_flood_of_choices_leaves_room_for_a_small_request(fleet):
    router = fleet.router(fleet.worker("both"), limits={"concurrency": 400})
    with contextlib.ExitStack() as stack:
        for _ in range(10):
            stack.enter_context(start_chat(router, n=128, max_tokens=4000))
        wait_for(lambda: router.metric("baton_slot_queue") > 800, "the choices to wait")
        assert chat(router, max_tokens=1)
        assert router.metric("baton_slot_queue") > 800


@pytest.mark.parametrize("said", [b"", b"G", b"GET /health HTTP/1.1\r\n\r\n"])
def test_connections_with_no_key_lock_out_neither_keys_nor_health(fleet, tenant, said):
    worker = fleet.worker("both", "--sim-instant")
    router = fleet.router(worker, tenants=[tenant("quiet")], limits={"connections": 50})
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(connect(router)).sendall(said)
        assert fetch(router.url + "/health")[0] == 200
        assert fetch_ok(chat_url(router), chat_body(), key("quiet"))


@pytest.mark.parametrize("has_tenants", [False, True])
def test_uploads_that_never_end_lock_out_nobody(fleet, tenant, has_tenants):
    tenants = {"tenants": [tenant("loud"), tenant("quiet")]} if has_tenants else {}
    worker = fleet.worker("both", "--sim-instant")
    router = fleet.router(
        worker, limits={"connections": 50}, timeouts={"client_stall": "1h"}, **tenants
    )
    unfinished = request_bytes(chat_url(router), chat_body(), "secret-of-loud")[:-10]
    with contextlib.ExitStack() as stack:
        for _ in range(150):
            stack.enter_context(connect(router)).sendall(unfinished)
        assert fetch(router.url + "/health")[0] == 200
        assert fetch_ok(chat_url(router), chat_body(), key("quiet"))


@pytest.mark.parametrize("urgent", [{"priority": 5}, {"messages": [user("Hi")]}])
def test_priority_and_short_prompts_go_first_among_those_that_wait_for_a_slot(
    fleet, tenant, urgent
):
    worker = fleet.worker("both", "--max-running", 4)
    router = fleet.router(worker, tenants=[tenant("a", max_priority=5), tenant("b")])
    with contextlib.ExitStack() as stack:
        for seed in range(40):
            stack.enter_context(Call(chat_url(router), chat_body(words(seed, 2000)), key("a")))
        wait_for(lambda: router.metric("baton_slot_queue") > 30, "a queue")
        fetch_ok(chat_url(router), chat_body(words("late", 2000)) | urgent, key("a"))
        assert router.metric("baton_slot_queue") > 10


def test_a_batch_of_fatal_prompts_behind_a_harmless_one_takes_only_two_workers(fleet):
    script = fleet.directory / "fatal.json"
    script.write_text(json.dumps({"poison": None}))
    workers = [fleet.worker("both", "--sim-script", script) for _ in range(6)]
    router = fleet.router(*workers)
    body = {"model": "m", "prompt": ["Hello", *[f"{number} poison" for number in range(12)]]}
    assert [fetch(router.url + "/v1/completions", body)[0] for _ in range(2)] == [502, 400]
    # A process closes its sockets a moment before it is seen to have ended.
    wait_for(lambda: sum(not worker.alive for worker in workers) >= 2, "the workers to end")
    dead = [worker for worker in workers if not worker.alive]
    for worker in dead:
        worker.kill()
    assert len(dead) == 2


@pytest.mark.parametrize(("megabytes", "status"), [(3, 200), (68, 400)])
def test_an_engines_whole_reply_is_bounded_and_never_asked_for_twice(
    engine, serve, megabytes, status
):
    choice = {
        "index": 0,
        "finish_reason": "length",
        "message": {"content": "x" * (megabytes << 20)},
    }
    workers = [engine("vllm", "both") for _ in range(2)]
    for worker in workers:
        worker.respond = lambda exchange, *_: exchange.reply(200, {"choices": [choice]})
    got, reply = fetch(chat_url(serve(*workers, model={"mode": "passthrough"})), chat_body())
    assert (got, sum(len(worker.requests) for worker in workers)) == (status, 1)
    assert (
        reply["choices"] == [choice] if got == 200 else reply["error"]["code"] == "reply_too_large"
    )


def test_what_a_failed_attempt_sent_does_not_count_against_the_retry(engine, serve):
    choice = {"index": 0, "finish_reason": "length", "message": {"content": "x" * (40 << 20)}}
    workers = [engine("vllm", "both") for _ in range(2)]

    def respond(exchange, *_):
        if sum(len(worker.requests) for worker in workers) > 1:
            return exchange.reply(200, {"choices": [choice]})
        exchange.send_response(200)
        exchange.send_header("Content-Length", str(40 << 20))
        exchange.end_headers()
        exchange.wfile.write(b" " * (30 << 20))
        exchange.close_connection = True

    for worker in workers:
        worker.respond = respond
    status, reply = fetch(chat_url(serve(*workers, model={"mode": "passthrough"})), chat_body())
    assert (status, reply.get("choices") == [choice]) == (200, True)


@pytest.mark.parametrize("scene", blame.SCENES)
def test_no_innocent_request_is_refused_and_no_healthy_worker_leaves(fleet, scene):
    outcome = blame.SCENES[scene](fleet)
    assert [json.dumps(reply.body.decode()[-300:]) for reply in outcome.refused] == []
    assert (outcome.healthy_workers_out, outcome.culprit_is_out) == (0, True)
