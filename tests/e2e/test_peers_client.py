"""The side-by-side benchmark counts only replies that are complete."""

import json

import pytest

from bench.peers.client import Exchange

TOKEN = json.dumps({"choices": [{"delta": {"content": "a"}, "finish_reason": None}]})
FINISH = json.dumps({"choices": [{"delta": {}, "finish_reason": "length"}]})
USAGE = json.dumps({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}})
EVENTS = [TOKEN, TOKEN, FINISH, USAGE, "[DONE]"]


def exchange_of(events):
    parts = [f"data: {event}\n\n" for event in events]
    body = "".join(f"{len(part):x}\r\n{part}\r\n" for part in [*parts, ""])
    return Exchange(0, bytearray(f"HTTP/1.1 200 OK\r\n\r\n{body}".encode()))


def test_a_whole_reply_is_counted():
    reply = exchange_of(EVENTS).read(output_tokens=2)
    assert (reply.prompt_tokens, reply.text, reply.text_events) == (7, "aa", 2)


@pytest.mark.parametrize("lost", range(len(EVENTS)))
def test_a_reply_that_lacks_an_event_fails_the_run(lost):
    with pytest.raises(RuntimeError, match="not complete"):
        exchange_of(EVENTS[:lost] + EVENTS[lost + 1 :]).read(output_tokens=2)
