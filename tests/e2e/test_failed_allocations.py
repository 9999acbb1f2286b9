"""An allocation may fail on any thread, and the daemon goes on. A streamed token needs none."""

import asyncio
import struct

import pytest

from client import chat, chat_body, chat_url, text_of, words
from harness.fleet import BUILD, wait_for
from harness.http import TIMEOUT_S
from harness.load import post, run_all


@pytest.fixture
def failing(fleet, unsanitized):
    """What starts a router, and what has one of its allocations in so many fail."""
    path = fleet.directory / "one-in"
    launcher = ["env", f"LD_PRELOAD={BUILD / 'libfailing_new.so'}", f"FAILING_NEW={path}"]
    with path.open("wb", buffering=0) as file:

        def set_rate(one_in):
            file.seek(0)
            file.write(struct.pack("I", one_in))

        file.write(bytes(8))
        yield lambda *workers: fleet.router(*workers, launcher=launcher), set_rate


def texts_of(router, bodies):
    async def ask(body):
        try:
            return (await asyncio.wait_for(post(chat_url(router), body), TIMEOUT_S)).text()
        except (ConnectionError, IndexError, ValueError):  # it was cut off
            return None

    return run_all(ask, bodies, 16)


@pytest.mark.parametrize("one_in", [3000, 300, 30])
def test_a_request_fails_or_is_right_and_nothing_stays_booked(fleet, failing, one_in):
    start_router, set_rate = failing
    workers = [fleet.worker(role, "--sim-instant") for role in ["prefill", "decode"] * 2]
    router = start_router(*workers)
    bodies = [
        chat_body(words(n, 200), stream=n % 2 == 0, n=1 + n % 3 // 2 * (n % 2)) for n in range(600)
    ]
    calm = texts_of(router, bodies)

    set_rate(one_in)
    texts = texts_of(router, bodies)
    set_rate(0)
    assert None in texts
    assert all(text in (None, right) for text, right in zip(texts, calm, strict=True))

    router.wait_until_all_are_up()
    wait_for(router.is_idle, "all load to be released")
    assert text_of(chat(router, words(0, 200))) == calm[0]
    assert texts_of(router, bodies) == calm


def test_a_streamed_token_allocates_nothing(fleet, failing):
    start_router, _ = failing
    flags = ["--sim-decode-step", 0.001, "--frame-per-token", "--incremental-streaming-output"]
    router = start_router(fleet.worker("both", *flags))

    def allocations_for(tokens):
        def count():
            return struct.unpack("II", (fleet.directory / "one-in").read_bytes())[1]

        before = count()
        body = chat_body("Go", stream=True, max_tokens=tokens, ignore_eos=True)
        assert all(len(text) > tokens / 2 for text in texts_of(router, [body] * 16))
        return count() - before

    allocations_for(10)
    # Health probes allocate meanwhile, and so does a reply's text as it grows.
    more = allocations_for(1100) - allocations_for(100)
    assert 0 < more < 16 * 1000
