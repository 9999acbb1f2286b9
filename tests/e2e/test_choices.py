"""Several samples, and batches of prompts, through a prefill and a decode worker."""

import threading
import time

import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion

from client import chat, chat_body, refused, sdk, start_chat, text_of
from harness.fleet import wait_for
from harness.http import fetch, fetch_ok
from mock_worker import says


def texts(reply):
    return [choice["message"]["content"] for choice in reply["choices"]]


def test_samples_differ_repeat_under_a_seed_and_count_the_prompt_once(router):
    fields = {"temperature": 1, "seed": 7, "max_tokens": 30}
    one, three = chat(router, **fields), chat(router, n=3, **fields)
    choices = ChatCompletion.model_validate(three, strict=True).choices
    assert [choice.index for choice in choices] == [0, 1, 2]
    assert (len(set(texts(three))), texts(three)[0]) == (3, text_of(one))
    assert three["usage"]["prompt_tokens"] == one["usage"]["prompt_tokens"]
    assert three["usage"]["completion_tokens"] == 90

    with sdk(router.url).chat.completions.stream(**chat_body(n=3, **fields)) as stream:
        streamed = stream.until_done().current_completion_snapshot.choices
    assert [choice.message.content for choice in streamed] == texts(three)
    assert [choice.finish_reason for choice in streamed] == ["length"] * 3


@pytest.mark.parametrize("batch", [["Once", "Upon a"], [list(b"Once"), list(b"Upon a")]])
def test_a_batch_numbers_its_choices_by_prompt_and_then_by_sample(router, batch):
    def complete(prompt, **fields):
        body = {"model": "m", "prompt": prompt, "temperature": 0, **fields}
        return Completion.model_validate(
            fetch_ok(router.url + "/v1/completions", body), strict=True
        )

    reply = complete(batch, n=2)
    alone = [complete(prompt).choices[0].text for prompt in batch for _ in range(2)]
    assert [(choice.index, choice.text) for choice in reply.choices] == list(enumerate(alone))
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (10, 64)


def test_each_sample_has_a_room_of_its_own(fleet, mock):
    prefill, decode = mock("prefill", says(b"a")), mock("decode", says(b"ab"))
    assert texts(chat(fleet.router(prefill, decode), n=3)) == ["ab"] * 3
    rooms = [{leg["bootstrap_room"] for leg in each.requests} for each in (prefill, decode)]
    assert (len(rooms[0]), rooms[0]) == (3, rooms[1])
    assert len({leg["rid"] for leg in decode.requests}) == 3


def test_samples_start_once_the_first_has_output_and_all_end_when_the_client_leaves(fleet, mock):
    may_begin = threading.Event()

    def script(leg):
        leg.begin()
        may_begin.wait(30)
        leg.write(leg.frame(b"a"))
        leg.run_until_aborted()

    worker = mock("both", script)
    with start_chat(fleet.router(worker), n=3, stream=True):
        wait_for(lambda: worker.running, "the first sample")
        time.sleep(0.2)
        assert len(worker.requests) == 1
        may_begin.set()
        wait_for(lambda: len(worker.running) == 3, "the samples to run")
    wait_for(lambda: len(worker.aborted) == 3, "the samples to be aborted")


def test_one_prompt_that_is_too_long_fails_its_batch(router):
    body = {"model": "m", "prompt": ["Hi", "x" * 5000]}
    status, reply = fetch(router.url + "/v1/completions", body)
    assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")


def test_too_many_choices_are_refused(router):
    assert refused(router, n=129)["param"] == "n"
    status, reply = fetch(
        router.url + "/v1/completions", {"model": "m", "prompt": ["a"] * 9, "n": 128}
    )
    assert (status, reply["error"]["param"]) == (400, "n")
