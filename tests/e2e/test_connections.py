"""Connections that are idle, slow, silent or very many."""

import contextlib
import http.client
import resource
import socket
import threading
import time
from urllib.parse import urlsplit

import pytest

from client import (
    chat,
    chat_body,
    chat_url,
    connect,
    deltas,
    read_reply,
    sdk,
    start_chat,
    text_of,
    words,
)
from harness.fleet import wait_for
from harness.http import fetch
from harness.load import post_all, request_bytes
from mock_worker import says


def test_a_connection_that_a_worker_closes_as_it_is_reused_costs_nothing(fleet, mock):
    def script(leg):
        is_reused = leg.server.client_ports.count(leg.client_address[1]) > 1
        leg.drop() if is_reused else says(b"ok")(leg)

    worker = mock("both", script)
    router = fleet.router(worker, threads={"io": 1}, retries={"attempts": 0})
    assert [text_of(chat(router)) for _ in range(5)] == ["ok"] * 5
    assert len(worker.requests) > 5


def test_a_workers_connection_is_retired_before_the_engine_closes_it_at_5_s(fleet, mock):
    worker = mock("both", says(b"ok"))
    router = fleet.router(worker, threads={"io": 1})
    chat(router)
    time.sleep(4.3)
    chat(router)
    assert len(set(worker.client_ports)) == 2


def test_a_pooled_client_outlasts_the_stall_timeout_but_not_the_idle_one(fleet):
    timeouts = {"client_stall": "200ms", "client_idle": "3s"}
    router = fleet.router(fleet.worker("both"), timeouts=timeouts)
    with contextlib.closing(http.client.HTTPConnection(urlsplit(router.url).netloc)) as pooled:
        for _ in range(2):
            time.sleep(0.6)
            pooled.request("GET", "/health")
            assert pooled.getresponse().read()
        assert pooled.sock.recv(1) == b""


HEAD = b"POST /v1/completions HTTP/1.1\r\n"


@pytest.mark.parametrize("start", [HEAD, HEAD + b"Content-Length: 9999\r\n\r\n"])
@pytest.mark.parametrize("trickles", [False, True])
def test_a_request_that_stalls_or_trickles_gets_a_408(fleet, start, trickles):
    router = fleet.router(fleet.worker("both"), timeouts={"client_stall": "300ms"})
    with connect(router) as connection:
        connection.sendall(start)
        for _ in range(20 if trickles else 0):
            connection.sendall(b"x")
            time.sleep(0.05)
        # It has come while bytes were still trickling.
        assert not trickles or connection.recv(12, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        assert read_reply(connection).status == 408


def test_a_connection_that_never_speaks_is_closed(fleet):
    router = fleet.router(fleet.worker("both"), timeouts={"client_stall": "200ms"})
    with connect(router) as connection:
        assert connection.recv(1) == b""


def connect_narrowly(router, body):
    """With so small a window that the router soon cannot write."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 512)
    connection.connect(("127.0.0.1", urlsplit(router.url).port))
    connection.sendall(request_bytes(chat_url(router), body))
    return connection


LONG_REPLY = chat_body(stream=True, logprobs=True)


def test_a_reader_that_pauses_loses_no_text(fleet, mock):
    text = words(0, 100_000)

    def script(leg):
        leg.begin()
        for start in range(0, len(text), 100):
            leg.write(leg.frame(text[start : start + 100].encode()))
        leg.end()

    router = fleet.router(mock("both", script, max_req_input_len=1 << 20))
    with connect_narrowly(router, LONG_REPLY | {"max_tokens": len(text)}) as connection:
        time.sleep(1)
        assert router.metric("baton_requests_in_flight") == 1
        assert read_reply(connection).text() == text


def test_readers_that_stop_hold_up_nobody_and_are_cut_off(fleet, mock):
    def endless(leg):
        leg.begin()
        while not leg.abort.is_set():
            leg.write(leg.frame(b"x" * 1000))
        leg.end(finish="abort")

    def script(leg):
        (endless if leg.body.get("return_logprob") else says(b"ok"))(leg)

    worker = mock("both", script, max_req_input_len=1 << 30)
    router = fleet.router(worker, timeouts={"client_stall": "2s"})
    body = LONG_REPLY | {"max_tokens": 1 << 29}
    with contextlib.ExitStack() as stack:
        readers = [stack.enter_context(connect_narrowly(router, body)) for _ in range(20)]

        def have_been_cut_off():
            # Sending is no excuse for not reading.
            with contextlib.suppress(ConnectionError):
                readers[0].send(b" ")
            return router.is_idle()

        wait_for(lambda: len(worker.requests) == 20, "the streams")
        assert text_of(chat(router)) == "ok"
        wait_for(have_been_cut_off, "the stall deadline", 60)
    assert router.metric("baton_requests_total", 'outcome="cancelled"') == 20


@pytest.mark.parametrize("hard_limit", [8192, 1024])
def test_4000_connections_at_once_are_served_with_few_descriptors(fleet, hard_limit):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 8192:
        pytest.skip("it needs 8,192 descriptors")
    workers = [fleet.worker(role, "--sim-instant") for role in ["prefill", "decode"]]
    router = fleet.router(*workers, launcher=["prlimit", f"--nofile=1024:{hard_limit}"])
    assert resource.prlimit(router.popen.pid, resource.RLIMIT_NOFILE)[0] == hard_limit
    replies = post_all(chat_url(router), [chat_body(max_tokens=1)] * 4000)
    assert {reply.status for reply in replies} == {200}
    assert router.log().count("cannot accept") < 10


def test_at_the_limit_an_idle_connection_makes_room(fleet):
    router = fleet.router(fleet.worker("both"), limits={"connections": 1})
    with connect(router) as idle:
        idle.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        assert idle.recv(1000).startswith(b"HTTP/1.1 200")
        assert fetch(router.url + "/health")[0] == 200


def test_a_long_silence_is_filled_with_comments_that_clients_skip(fleet, mock):
    may_speak = threading.Event()

    def script(leg):
        may_speak.wait(30)
        says(b"late")(leg)

    router = fleet.router(mock("both", script), timeouts={"keep_alive": "50ms"})
    stream = sdk(router.url).chat.completions.create(**chat_body(), stream=True)
    with start_chat(router, stream=True) as call:
        assert [call.response.readline() for _ in range(4)] == [b": waiting\n", b"\n"] * 2
        may_speak.set()
        assert "".join(deltas(call.events())) == "late"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "late"


def test_the_first_token_has_its_own_deadline_and_a_live_stream_has_none(fleet, mock):
    def script(leg):
        leg.begin()
        for token, pause in zip(b"steadily", [1.2] + [0.2] * 7, strict=True):
            time.sleep(pause)
            leg.write(leg.frame([token]))
        leg.end()

    timeouts = {"first_token": "2200ms", "between_tokens": "1s"}
    assert text_of(chat(fleet.router(mock("both", script), timeouts=timeouts))) == "steadily"


def test_a_workers_stream_gives_the_same_reply_by_the_byte_and_in_one_piece(fleet, mock):
    text = "é" * 25

    def in_pieces_of(size):
        def script(leg):
            leg.begin()
            data = b"".join(leg.frame([token]) for token in text.encode())
            data += leg.frame([], {"type": "length"}) + b"data: [DONE]\n\n"
            data = b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)
            for start in range(0, len(data), size):
                leg.wfile.write(data[start : start + size])
                time.sleep(0.00002)

        reply = chat(fleet.router(mock("both", script)), max_tokens=50)
        return reply["choices"], reply["usage"]

    choices, usage = in_pieces_of(1)
    assert (choices, usage) == in_pieces_of(1 << 20)
    assert (choices[0]["message"]["content"], usage["completion_tokens"]) == (text, 50)
