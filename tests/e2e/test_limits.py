"""Past a bound the answer is a quick refusal, and the daemon lives."""

import contextlib
import json
import resource
from collections import Counter

import pytest

import scripted
from client import (
    chat,
    chat_body,
    chat_url,
    connect,
    read_reply,
    refused,
    start_chat,
    text_of,
    tokenize,
    user,
    words,
)
from harness.fleet import wait_for
from harness.http import fetch, fetch_ok
from harness.load import exchange, post_all, request_bytes, run_all
from mock_worker import hangs, says


def announce(router, length):
    """Sends only the head of a chat."""
    connection = connect(router)
    connection.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % length)
    return connection


def test_a_10_mb_body_is_served_and_one_past_the_limit_refused_before_it_is_sent(router):
    assert text_of(chat(router, padding="x" * 10_000_000)) == text_of(chat(router))
    with announce(router, (64 << 20) + 1) as connection:
        reply = read_reply(connection)
    assert reply.status == 413
    assert "67108864" in json.loads(reply.body)["error"]["message"]


def test_a_head_past_the_limit_is_refused(router):
    assert fetch(router.url + "/health", headers={"x-long": "x" * 70_000})[0] == 413


def test_json_that_is_nested_too_deeply_is_refused(router):
    status, reply = fetch(chat_url(router), b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}")
    assert status == 400
    assert "128" in reply["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": [user("")] * 65537}, "messages"),
        ({"n": 129}, "n"),
        ({"n": 128, "response_format": {"type": "json_object"}, "stop": ["x" * 1025]}, "stop"),
    ],
)
def test_too_much_of_something_is_refused_by_name(router, fields, param):
    assert refused(router, **fields)["param"].startswith(param)


def test_bytes_in_flight_count_what_has_arrived_until_the_reply_ends(fleet, mock):
    router = fleet.router(mock("both", hangs), limits={"bytes_in_flight": "1MB"})
    with announce(router, 900_000), start_chat(router, padding="x" * 600_000):
        wait_for(lambda: router.metric("baton_bytes_in_flight") > 600_000, "the upload")
        with announce(router, 600_000) as connection:
            reply = read_reply(connection)
        assert (reply.status, "Retry-After" in reply.head) == (503, True)
    wait_for(lambda: router.metric("baton_bytes_in_flight") == 0, "the bytes to be released")


def test_ten_times_the_concurrency_fills_the_queue_and_the_rest_is_turned_away(fleet):
    worker = fleet.worker("both")
    router = fleet.router(worker, limits={"concurrency": 4, "queue": 6}, timeouts={"queue": "3s"})
    with contextlib.ExitStack() as stack:
        streams = [
            stack.enter_context(start_chat(router, max_tokens=3000, stream=True)) for _ in range(40)
        ]
        wait_for(lambda: router.metric("baton_slot_queue") == 6, "the queue to fill")
        assert fetch(router.url + "/health")[0] == fetch(router.url + "/ready")[0] == 200

        refusals = [call.response for call in streams if call.response.status != 200]
        assert {(r.status, r.getheader("Retry-After")) for r in refusals} == {(503, "1")}
        causes = Counter(json.load(r)["error"]["message"].split(": ")[1] for r in refusals)
        assert causes == {"its queue is full": 30, "the request waited too long for its turn": 6}
        assert worker.loads()[0]["num_running_reqs"] == 4


def test_a_queued_request_takes_the_slot_that_comes_free(fleet):
    router = fleet.router(fleet.worker("both", "--sim-instant"), limits={"concurrency": 2})
    replies = post_all(chat_url(router), [chat_body(n=n) for n in [1, 5] * 25])
    assert {reply.status for reply in replies} == {200}


def test_a_burst_of_growing_conversations_is_served_with_the_ids_of_cold_ones(fleet, agent_model):
    fleet.model = agent_model
    router = scripted.start_pair(fleet)
    earlier = [[user(words(seed, 40_000))] for seed in range(50)]
    answer = {"role": "assistant", "content": "Yes."}
    later = [[*messages, answer, user("Greet")] for messages in earlier]
    bodies = [chat_body(messages, max_tokens=1) for messages in earlier + later]
    assert {reply.status for reply in post_all(chat_url(router), bodies)} == {200}

    warm = [fetch_ok(router.url + "/tokenize", {"messages": each})["tokens"] for each in later]
    assert router.metric("baton_tokenizer_cache_reused_bytes_total") > 0
    assert warm == [line["ids"] for line in tokenize(agent_model, [{"messages": m} for m in later])]
    assert router.metric("baton_preparation_queue") == 0
    assert router.metric("baton_event_loop_lag_seconds_count") > 0


def test_a_small_request_overtakes_big_ones_that_wait_to_be_prepared(fleet):
    router = fleet.router(fleet.worker("both", "--sim-instant"), threads={"prepare": 1})
    body = chat_body([user(words(0, 50))] * 20_000)
    with contextlib.ExitStack() as stack:
        request = request_bytes(chat_url(router), body)
        for _ in range(60):
            stack.enter_context(connect(router)).sendall(request)
        wait_for(lambda: router.metric("baton_preparation_queue") > 10, "a queue")
        chat(router)
        assert router.metric("baton_preparation_queue", 'size="large"') > 0


def test_under_a_memory_cap_greedy_requests_are_refused_and_the_daemon_lives(fleet, unsanitized):
    worker = fleet.worker("both", "--sim-instant")
    router = fleet.router(worker, launcher=["prlimit", f"--data={600 << 20}"])
    url = chat_url(router)
    greedy = [
        chat_body("x" * 60_000_000),
        chat_body(tools=[{"type": "function", "function": {"name": "f", "x": [0] * 20_000_000}}]),
        chat_body([user("hi")] * 1_500_000),
    ]
    requests = [request_bytes(url, body) for body in greedy] * 4
    statuses = {reply.status for reply in run_all(lambda data: exchange(url, data), requests)}
    assert 503 in statuses
    assert statuses <= {400, 503}
    assert chat(router)["usage"]["completion_tokens"] == 20


def test_a_workers_frame_that_memory_cannot_hold_fails_only_its_request(fleet, mock, unsanitized):
    def script(leg):
        leg.begin()
        leg.write(b"data: " + b" " * (60 << 20))

    worker = mock("both", script)
    router = fleet.router(worker)
    limit = router.memory("VmData") + (40 << 20)
    resource.prlimit(router.popen.pid, resource.RLIMIT_DATA, (limit, limit))
    assert fetch(chat_url(router), chat_body())[0] == 503
    worker.script = says(b"ok")
    assert text_of(chat(router)) == "ok"


def test_memory_levels_off_under_unique_prompts_and_a_lost_workers_index_goes(fleet, unsanitized):
    flags = ["--sim-instant", "--context-length", 65536, "--capacity-tokens", 200_000]
    worker = fleet.worker("both", *flags)
    router = fleet.router(worker, model={"tokenizer_cache": "4MiB"})
    filler = words(0, 50_000)

    def memory_after(numbers):
        bodies = [chat_body(f"{number} {filler}", max_tokens=1) for number in numbers]
        assert {reply.status for reply in post_all(chat_url(router), bodies, 4)} == {200}
        return router.memory()

    # The ids of these 300 prompts alone would take 60 MB.
    before = memory_after(range(150))
    memory_after(range(150, 450))
    # What a burst has freed goes back to the system within 10 s.
    wait_for(lambda: router.memory() - before < 12 << 20, "memory to level off", seconds=40)
    assert 0 < router.metric("baton_indexed_blocks") <= 2 * 200_000 / 16
    worker.kill()
    wait_for(lambda: not router.is_ready(), "the worker to be missed")
    assert sum(rank["indexed_blocks"] for rank in router.ranks("both")) == 0
    assert router.metric("baton_event_backlog") == 0
