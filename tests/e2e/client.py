"""Shorthands for the requests that tests make."""

import json
import os
import random
import shutil
import socket
import string
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import openai
import pytest

from harness.fleet import BUILD, wait_for
from harness.http import TIMEOUT_S, Call, fetch, fetch_ok
from harness.load import Reply

# A model's settings under which every prompt is handed off.
HAND_OFFS = {"routing": {"prefill_on_decode": False}}


def sdk(url):
    return openai.OpenAI(base_url=url + "/v1", api_key="none", max_retries=0, timeout=120)


def words(seed, length):
    """Text of that many bytes, and so tokens, that shares no block with another seed's."""
    return "".join(random.Random(seed).choices(string.ascii_lowercase + " ", k=length))


def user(text):
    return {"role": "user", "content": text}


def key(name):
    """The header for what the `key_file` fixture writes."""
    return {"Authorization": f"Bearer secret-of-{name}"}


def chat_body(messages="Hello", **fields):
    messages = [user(messages)] if isinstance(messages, str) else messages
    return {"model": "m", "messages": messages, "temperature": 0, "max_tokens": 20, **fields}


def chat_url(router):
    return router.url + "/v1/chat/completions"


def chat(router, messages="Hello", **fields):
    return fetch_ok(chat_url(router), chat_body(messages, **fields))


def start_chat(router, messages="Hello", **fields):
    return Call(chat_url(router), chat_body(messages, **fields))


def text_of(reply):
    return reply["choices"][0]["message"]["content"]


def cached_tokens(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def deltas(events):
    choices = [choice for event in events if "choices" in event for choice in event["choices"]]
    return [choice["delta"]["content"] for choice in choices if choice["delta"].get("content")]


def generate(worker, ids, **sampling):
    """Straight to a worker, in SGLang's protocol."""
    body = {"input_ids": ids, "sampling_params": {"temperature": 0, **sampling}}
    return fetch_ok(worker.url + "/generate", body)


def run_baton(*arguments):
    command = [BUILD / "baton", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def program(name):
    """Its path. The test is skipped without it."""
    folders = [Path(sys.executable).parent, os.environ["PATH"], "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return found or pytest.skip(f"{name} is not installed")


def run_lines(arguments, lines):
    """Pipes JSON Lines through a baton command, and returns its answers."""
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
    command = [BUILD / "baton", *arguments]
    result = subprocess.run(command, input=text.encode(), capture_output=True, timeout=300)
    assert result.returncode == 0, result.stderr.decode()
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(answers) == len(lines)
    return answers


def tokenize(model, lines, *flags):
    return run_lines(["tokenize", "--model", model, "--date", "2026-12-25", *flags], lines)


def refused(router, messages="Hello", **fields):
    """The error of a chat that must get a 400."""
    status, reply = fetch(chat_url(router), chat_body(messages, **fields))
    assert status == 400, reply
    return reply["error"]


def predicted_hit(router, messages, **fields):
    """The cache hit that routing expects for a chat, and the one that its reply reports."""
    name = "baton_predicted_cached_tokens_total"
    wait_for(router.is_idle, "earlier requests to be counted")
    before = router.metric(name)
    reply = chat(router, messages, **fields)
    wait_for(router.is_idle, "the request to be counted")
    return router.metric(name) - before, cached_tokens(reply)


def outlast_guesses():
    """For 2 s the router counts a prompt as cached without any event."""
    time.sleep(2.1)


def connect(router):
    address = urlsplit(router.url)
    return socket.create_connection((address.hostname, address.port), TIMEOUT_S)


def read_reply(connection):
    """Up to the end of the connection."""
    with connection.makefile("rb") as stream:
        return Reply.parse(stream.read())
