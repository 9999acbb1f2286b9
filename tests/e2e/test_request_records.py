"""What the metrics and the log say of each request, and that usage adds up."""

import contextlib
import itertools
import json
import re
from collections import Counter

import pytest

import scripted
from client import chat, chat_body, chat_url, connect, key, read_reply, start_chat, words
from harness.fleet import BUILD, free_ports, wait_for
from harness.http import Call, fetch, fetch_ok, fetch_text
from harness.usage import KINDS, counted_usage, told_usage
from mock_worker import hangs, says

CHAT = "/v1/chat/completions"
ALWAYS = {"request_id", "route", "status", "tenant", "model", "duration_s"}
ALWAYS |= {"prompt_tokens", "completion_tokens"}


def start_logging(fleet, *workers, **settings):
    path = fleet.next_path("baton.yaml")
    path.write_text(json.dumps(fleet.config(*workers, log_requests=True, **settings)))
    router = fleet.start_router(BUILD / "baton", "serve", "--config", path, "--log-json")
    router.wait_until_it_listens()
    router.wait_until_all_are_up()
    return router


def logged(router, count):
    def lines():
        whole = router.log().rpartition("\n")[0].splitlines()
        return [line for line in map(json.loads, whole) if "request_id" in line]

    wait_for(lambda: len(lines()) >= count, "the requests' lines")
    assert len(lines()) == count
    return lines()


def responses(router):
    text = fetch_text(router.admin_url + "/metrics")[1]
    found = re.findall(r'^baton_http_responses_total{route="(.*)",status="(.*)"} (.*)', text, re.M)
    return {(route, int(status)): int(count) for route, status, count in found}


def send_raw(router, data):
    with connect(router) as connection:
        connection.sendall(data)
        return read_reply(connection).status


def test_every_response_is_counted_and_logged_whoever_refuses_it(fleet, mock, tenant):
    tenants = [tenant("a"), tenant("poor", tokens_per_minute=1)]
    router = start_logging(fleet, mock("both", says(b"ok")), tenants=tenants, limits={"body": 999})
    body, private = chat_body("A private word"), "/v1/private"
    cases = [
        (CHAT, body, "a", (CHAT, 200, "a", "m")),
        (CHAT, body, "wrong", (CHAT, 401, "", "")),
        (CHAT, body | {"model": "private"}, "a", (CHAT, 404, "a", "")),
        (CHAT, body | {"temperature": -1}, "a", (CHAT, 400, "a", "m")),
        (CHAT, b"private", "a", (CHAT, 400, "a", "")),
        (CHAT, chat_body(words(0, 2000)), "a", (CHAT, 413, "a", "")),
        (CHAT, None, "a", (CHAT, 405, "a", "")),
        (CHAT, body, "poor", (CHAT, 200, "poor", "m")),
        (CHAT, body, "poor", (CHAT, 429, "poor", "")),
        ("/v1/messages", body, "wrong", ("/v1/messages", 401, "", "")),
        ("/tokenize", {"model": "m", "prompt": "private"}, "a", ("/tokenize", 200, "a", "m")),
        ("/v1/models/private", None, "a", ("/v1/models/", 404, "a", "")),
        (private, None, "a", ("other", 404, "a", "")),
    ]
    expected = {}
    for path, sent, name, line in cases:
        with Call(router.url + path, sent, key(name)) as call:
            assert call.response.status == line[1]
            expected[call.response.getheader("x-request-id")] = line
            call.response.read()
    assert fetch(router.url + "/health")[0] == 200
    assert send_raw(router, b"private\r\n\r\n") == 400

    lines = logged(router, len(cases) + 1)
    assert all(line.keys() >= ALWAYS for line in lines)
    found = {
        line["request_id"]: (line["route"], line["status"], line["tenant"], line["model"])
        for line in lines
    }
    assert found.items() >= expected.items()
    counts = Counter(line[:2] for line in found.values()) + Counter([("/health", 200)])
    wait_for(lambda: responses(router) == counts, "the metrics to agree with the log")
    assert router.metric("baton_requests_total", "unauthorized") == 2
    assert not re.search("private|secret", router.log())

    refused = next(name for name, line in expected.items() if line[1] == 401)
    assert router.ask_admin(f"/requests/{refused}")["outcome"] == "unauthorized"
    assert refused not in {each["id"] for each in router.ask_admin("/requests")["requests"]}


def test_a_client_that_leaves_in_its_upload_is_no_failure_of_ours(fleet, mock):
    router = fleet.router(mock("both", hangs))
    with connect(router) as connection:
        connection.sendall(f"POST {CHAT} HTTP/1.1\r\nContent-Length: 9\r\n\r\n{{".encode())
    assert wait_for(lambda: responses(router), "the request to be counted") == {(CHAT, 499): 1}


def test_a_wrong_admin_key_is_counted(fleet, mock, key_file):
    router = fleet.router(mock("both", hangs), admin_key_file=key_file("admin"))
    assert fetch(router.admin_url + "/workers", headers=key("wrong"))[0] == 401
    wait_for(lambda: router.metric("baton_admin_responses_total", "401") == 1, "the count")


def test_usage_is_what_clients_were_told_in_every_protocol(fleet, agent_model, tenant):
    fleet.model = agent_model
    router = scripted.start_pair(fleet, tenants=[tenant("a"), tenant("b")])
    assert counted_usage(router, "a") == dict.fromkeys(KINDS, 0)
    text = words(0, 300) + " Ponder"
    bodies = {
        CHAT: chat_body(text, max_tokens=99, n=2),
        "/v1/completions": {"model": "m", "prompt": [text, text + "!"], "max_tokens": 9},
        "/v1/responses": {"model": "m", "input": text},
        "/v1/messages": chat_body(text, max_tokens=99),
    }
    for name, rounds in [("a", 1), ("b", 2)]:
        told = Counter()
        for path, body in rounds * [*bodies.items()]:
            told.update(told_usage(fetch_ok(router.url + path, body, key(name))["usage"]))
        wait_for(router.is_idle, "the requests to be counted")
        assert counted_usage(router, name) == told
        assert min(told.values()) > 0


def test_in_passthrough_it_is_what_the_engine_told(engine, serve):
    worker = engine("vllm", "both")
    usage = {"prompt_tokens": 50, "completion_tokens": 7}
    usage |= {"prompt_tokens_details": {"cached_tokens": 32}}
    usage |= {"completion_tokens_details": {"reasoning_tokens": 3}}
    choice = {"index": 0, "finish_reason": "stop", "message": {"content": "ok"}}
    worker.respond = lambda exchange, *_: exchange.reply(200, {"choices": [choice], "usage": usage})
    router = serve(worker, model={"mode": "passthrough"})
    told = told_usage(chat(router)["usage"])
    wait_for(router.is_idle, "the request to be counted")
    assert counted_usage(router) == told == dict(zip(KINDS, [50, 32, 7, 3], strict=True))


def stops_after(ids, ending):
    def script(leg):
        leg.begin()
        leg.write(leg.frame(ids))
        ending(leg)

    return script


def test_a_retried_request_counts_once(fleet, mock):
    scripts = [stops_after(b"abc", lambda leg: leg.drop()), says(b"de")]
    router = start_logging(fleet, *[mock("both", lambda leg: scripts.pop(0)(leg)) for _ in "12"])
    with start_chat(router, stream=True, stream_options={"include_usage": True}) as call:
        told = told_usage(list(call.events())[-2]["usage"])
    [line] = logged(router, 1)
    assert counted_usage(router) == told
    assert (told["output"], line["completion_tokens"], line["retries"]) == (5, 5, 1)


def test_a_client_that_leaves_is_counted_what_it_used(fleet, mock):
    script = stops_after(b"abc", lambda leg: leg.run_until_aborted())
    router = start_logging(fleet, mock("both", script))
    with start_chat(router, stream=True) as call:
        list(itertools.islice(call.events(), 1))
    [line] = logged(router, 1)
    assert (line["status"], line["outcome"], line["completion_tokens"]) == (200, "cancelled", 3)
    assert counted_usage(router) == dict(zip(KINDS, [line["prompt_tokens"], 0, 3, 0], strict=True))
    assert line["prompt_tokens"] > 0


@pytest.mark.parametrize(("stream", "status", "output"), [(False, 502, 0), (True, 200, 3)])
def test_a_request_that_we_fail_is_billed_only_if_its_client_got_output(
    fleet, mock, stream, status, output
):
    worker = mock("both", stops_after(b"abc", lambda leg: leg.drop()))
    router = start_logging(fleet, worker, retries={"attempts": 0, "resume": False})
    assert fetch_text(chat_url(router), chat_body(stream=stream))[0] == status
    [line] = logged(router, 1)
    assert (line["level"], line["outcome"]) == ("warning", "unreachable")
    assert counted_usage(router)["output"] == line["completion_tokens"] == output
    assert bool(counted_usage(router)["prompt"]) == stream


def test_each_request_meets_or_misses_the_targets(fleet):
    worker = fleet.worker("both", "--sim-decode-step", 0.02)
    router = fleet.router(worker, model={"targets": {"first_token": "1h", "token_gap": "1ms"}})

    def counts():
        wait_for(router.is_idle, "the request to be counted")
        return [
            router.metric("baton_target_requests_total", f'met="{met}",model="m",target="{name}"')
            for name in ["first_token", "token_gap"]
            for met in ["true", "false"]
        ]

    chat(router, max_tokens=5)
    assert counts() == [1, 0, 0, 1]
    worker.kill()
    assert fetch(chat_url(router), chat_body())[0] >= 500
    assert counts() == [1, 1, 0, 1]
    assert router.metric("baton_target_seconds", "first_token") == 3600


def test_a_request_that_finds_the_queue_full_misses_the_target(fleet, mock):
    worker = mock("both", hangs)
    model, limits = {"targets": {"first_token": "1h"}}, {"concurrency": 1, "queue": 0}
    router = fleet.router(worker, model=model, limits=limits)
    with start_chat(router):
        wait_for(lambda: worker.running, "the first request")
        assert fetch(chat_url(router), chat_body())[0] == 503
    wait_for(router.is_idle, "the requests to be counted")
    assert router.metric("baton_target_requests_total", 'met="false"') == 1


def test_a_client_that_leaves_a_batch_is_counted_only_the_prompts_that_were_sent(fleet, mock):
    worker = mock("both", hangs)
    router = fleet.router(worker)
    with Call(router.url + "/v1/completions", {"model": "m", "prompt": 20 * [50 * [7]]}):
        wait_for(lambda: worker.running, "the first prompt")
    wait_for(router.is_idle, "the request to be counted")
    assert counted_usage(router)["prompt"] == 50


@pytest.mark.parametrize("log", ["2>/dev/full", "2> >(:)"])
def test_lines_that_cannot_be_written_are_counted_and_it_serves_on(fleet, mock, log):
    port = free_ports(2)
    ports = {"listen": f"127.0.0.1:{port}", "admin_listen": f"127.0.0.1:{port + 1}"}
    path = fleet.next_path("baton.yaml")
    path.write_text(json.dumps(fleet.config(mock("both", says(b"ok")), log_requests=True, **ports)))
    command = [BUILD / "baton", "serve", "--config", path]
    router = fleet.start_router("bash", "-c", f'exec {log}; wait; exec "$@"', "-", *command)
    router.url, router.admin_url = (f"http://{address}" for address in ports.values())

    def dropped():
        with contextlib.suppress(ConnectionError):
            is_quiet = router.is_ready() and router.is_idle()
            return is_quiet and router.metric("baton_dropped_log_lines_total")

    before = wait_for(dropped, "it to serve")
    chat(router)
    wait_for(lambda: dropped() > before, "the request's line to be counted")


def test_the_flag_logs_requests_where_there_is_no_file(fleet):
    flags = ["--model", fleet.model, "--name", "m", "--log-requests"]
    flags += ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
    worker = fleet.worker("both", "--sim-instant")
    router = fleet.start_router(BUILD / "baton", "serve", *flags, "--worker", worker.url)
    router.wait_until_it_listens()
    router.wait_until_all_are_up()
    chat(router)
    router.wait_for_line(r"request \w+ model=m .* status=200 .* ok$", seconds=20)
