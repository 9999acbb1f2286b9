"""A prompt's own logprobs, as evaluations ask for them."""

import pytest

from harness.http import Call, fetch, fetch_ok
from mock_vllm import TOKEN_ROUTE

SHAPES = [["both"], ["prefill", "decode"]]


def score(router, prompt, **fields):
    body = {"model": "m", "prompt": prompt, "echo": True, "logprobs": 2, "max_tokens": 0}
    return fetch(router.url + "/v1/completions", body | fields)


def logprobs_of(text):
    return [None, *(-byte / 256 for byte in text.encode()[1:])]


@pytest.mark.parametrize("roles", SHAPES)
@pytest.mark.parametrize("max_tokens", [0, 1])
def test_a_batch_of_ids_is_scored_by_one_worker_each(engine, serve, roles, max_tokens):
    workers = [engine("vllm", role) for role in roles]
    prompts = ["A cat", "Two dogs"]
    status, reply = score(
        serve(*workers), [list(p.encode()) for p in prompts], max_tokens=max_tokens
    )
    assert status == 200, reply
    for prompt, choice in zip(prompts, reply["choices"], strict=True):
        text, logprobs = prompt + "o" * max_tokens, choice["logprobs"]
        assert (choice["text"], choice["finish_reason"]) == (text, "length")
        assert logprobs["tokens"] == list(text)
        assert logprobs["token_logprobs"] == logprobs_of(text)
        assert logprobs["text_offset"] == list(range(len(text)))
        assert logprobs["top_logprobs"][0] is None
        assert logprobs["top_logprobs"][1] == {
            "\0": 0,
            "\1": -1 / 256,
            text[1]: -ord(text[1]) / 256,
        }
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (
        13,
        2 * max_tokens,
    )
    assert [path for worker in workers for path, _ in worker.heads] == [TOKEN_ROUTE] * 2
    assert len(workers[0].requests) == 2


def test_a_stream_has_the_same_scores(engine, serve):
    body = {"model": "m", "prompt": "A cat", "echo": True, "logprobs": 0, "max_tokens": 3}
    with Call(
        serve(engine("vllm", "both")).url + "/v1/completions", body | {"stream": True}
    ) as call:
        choices = [event["choices"][0] for event in list(call.events())[:-1]]
    assert "".join(choice["text"] for choice in choices) == "A catone"
    scores = [s for choice in choices for s in (choice["logprobs"] or {}).get("token_logprobs", [])]
    assert scores == logprobs_of("A catone")


def test_a_pair_cannot_score_and_go_on_but_can_echo(engine, serve):
    router = serve(engine("vllm", "prefill"), engine("vllm", "decode"))
    status, reply = score(router, "A cat", max_tokens=3)
    assert (status, reply["error"]["param"]) == (400, "echo")
    assert (
        score(router, "A cat", max_tokens=3, logprobs=None)[1]["choices"][0]["text"] == "A catone"
    )


def test_no_output_may_be_asked_for_without_an_echo(router):
    reply = fetch_ok(
        router.url + "/v1/completions", {"model": "m", "prompt": "Hi", "max_tokens": 0}
    )
    assert (reply["choices"][0]["text"], reply["usage"]["completion_tokens"]) == ("", 0)


def test_a_reply_that_lacks_scores_is_never_passed_on(engine, serve):
    worker = engine("vllm", "both")
    worker.describe_prompt = lambda body, ids: {"prompt_logprobs": [None]}
    status, reply = score(serve(worker), "A cat")
    assert status == 502
    assert "lacks logprobs" in reply["error"]["message"]
