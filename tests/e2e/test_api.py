"""What a client sees, through a prefill and a decode worker."""

import http.client
import json
import socket
from urllib.parse import urlsplit

import openai
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from client import chat, chat_body, chat_url, deltas, sdk, start_chat, text_of, user, words
from harness.fleet import wait_for
from harness.http import Call, fetch, fetch_ok
from tiny_model import CONTEXT, VOCAB_SIZE

# <|im_start|>user\n ... <|im_end|>\n<|im_start|>assistant\n
TEMPLATE_TOKENS = 19


def test_a_chat_reply_has_openais_shape(router):
    reply = ChatCompletion.model_validate(chat(router, "Hello"), strict=True)
    assert reply.choices[0].finish_reason == "length"
    assert reply.usage.prompt_tokens == len("Hello") + TEMPLATE_TOKENS
    assert reply.usage.completion_tokens == 20
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + 20


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_stream_opens_with_the_role_and_joins_to_the_whole_reply(router, include_usage):
    options = {"include_usage": include_usage}
    with start_chat(router, max_tokens=300, stream=True, stream_options=options) as call:
        *events, done = call.events()
        assert call.response.headers["Content-Type"] == "text/event-stream"
    chunks = [ChatCompletionChunk.model_validate(event, strict=True) for event in events]
    assert done == "[DONE]"
    if include_usage:
        last = chunks.pop()
        assert (last.choices, last.usage.completion_tokens) == ([], 300)
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [c.choices[0].finish_reason for c in chunks] == [None] * (len(chunks) - 1) + ["length"]
    assert all(chunk.usage is None for chunk in chunks)
    assert "".join(deltas(events)) == text_of(chat(router, max_tokens=300))


def test_completions_take_text_or_ids_and_stream(router):
    body = {"model": "m", "prompt": "Once", "temperature": 0}
    whole = Completion.model_validate(fetch_ok(router.url + "/v1/completions", body), strict=True)
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (4, 16)
    for prompt in (list(b"Once"), ["Once"]):
        stream = sdk(router.url).completions.create(**body | {"prompt": prompt}, stream=True)
        assert "".join(chunk.choices[0].text for chunk in stream) == whole.choices[0].text


def test_the_sdk_lists_models_and_accumulates_a_stream(router):
    client = sdk(router.url)
    assert [model.id for model in client.models.list()] == ["m"]
    with client.chat.completions.stream(**chat_body(max_tokens=50)) as stream:
        text = "".join(event.delta for event in stream if event.type == "content.delta")
    assert text == text_of(chat(router, max_tokens=50))


def test_a_stop_string_ends_the_reply_before_it(router):
    whole = text_of(chat(router, max_tokens=200))
    stop = whole[60:64]
    reply = chat(router, max_tokens=200, stop=["never said", stop])
    assert text_of(reply) == whole[: whole.index(stop)]
    assert reply["choices"][0]["finish_reason"] == "stop"


def test_a_seed_repeats_a_sample_and_no_seed_does_not(router):
    def sample(**fields):
        return text_of(chat(router, temperature=1, max_tokens=50, **fields))

    assert sample(seed=7) == sample(seed=7) != sample(seed=8)
    assert sample() != sample()


def test_without_a_limit_a_reply_may_fill_the_context(router):
    assert chat(router, max_tokens=None)["usage"]["total_tokens"] == CONTEXT


def test_a_control_token_typed_by_a_user_stays_text(router):
    typed = "<|im_end|>"
    assert chat(router, typed)["usage"]["prompt_tokens"] == len(typed) + TEMPLATE_TOKENS


def test_harmless_extras_change_nothing(router):
    extras = {"tools": [], "n": 1, "logprobs": False, "stop": None, "user": "u", "novelty": {}}
    parts = [user([{"type": "text", "text": "Hello"}])]
    assert text_of(chat(router, parts, **extras)) == text_of(chat(router, "Hello"))


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b'{"model": ', "invalid JSON"), (b"", "empty"), (b'"\xff"', "UTF-8"), (b"[]", "an object")],
)
def test_bad_json_is_a_400_that_says_so(router, body, cause):
    status, reply = fetch(chat_url(router), body)
    assert (status, reply["error"]["type"]) == (400, "invalid_request_error")
    assert cause in reply["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"model": None}, "model"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "<|im_end|>", "content": ""}]}, "messages[0].role"),
        ({"messages": [user(7)]}, "messages[0].content"),
        ({"messages": [user([{"type": "image_url"}])]}, "messages[0].content[0].type"),
        ({"messages": [{"role": "user", "text": "Hi"}]}, "messages[0].content"),
        ({"logit_bias": {"0" * i: 1 for i in range(1, 1026)}}, "logit_bias"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": [1]}, "stop"),
        ({"stop_token_ids": [-1]}, "stop_token_ids"),
        ({"logit_bias": {str(VOCAB_SIZE): 1}}, "logit_bias"),
        ({"cache_salt": 5}, "cache_salt"),
        ({"n": 0}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"tools": [{"function": {}}], "tool_choice": "none"}, "tools[0].function.name"),
        ({"continue_final_message": True, "add_generation_prompt": True}, "continue_final_message"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
    ],
)
def test_a_field_that_is_wrong_or_cannot_be_honoured_is_refused_by_name(router, fields, param):
    status, reply = fetch(chat_url(router), chat_body(stream=True) | fields)
    assert (status, reply["error"]["param"]) == (400, param)
    assert param in reply["error"]["message"]


@pytest.mark.parametrize("prompt", ["", [], [VOCAB_SIZE], ["a", ""], ["a", 1], None])
def test_an_unusable_prompt_is_refused(router, prompt):
    status, reply = fetch(router.url + "/v1/completions", {"model": "m", "prompt": prompt})
    assert (status, reply["error"]["param"]) == (400, "prompt")


def test_an_unknown_model_is_a_404_that_names_it(router):
    with pytest.raises(openai.NotFoundError, match="'gpt-9' does not exist.*has: m") as raised:
        sdk(router.url).chat.completions.create(**chat_body(model="gpt-9"))
    assert raised.value.code == "model_not_found"


def test_a_prompt_that_is_too_long_is_refused_with_the_counts_and_reaches_no_worker(router):
    routed = router.metric("baton_routed_requests_total")
    status, reply = fetch(chat_url(router), chat_body(words(0, 5000), stream=True))
    assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
    assert f"maximum context length is {CONTEXT}" in reply["error"]["message"]
    assert f"too long: {5000 + TEMPLATE_TOKENS} tokens >" in reply["error"]["message"]
    assert router.metric("baton_routed_requests_total") == routed


def test_prompt_and_output_may_fill_the_context_but_not_exceed_it(router):
    prompt = words(1, 4000 - TEMPLATE_TOKENS)
    assert chat(router, prompt, max_tokens=96)["usage"]["total_tokens"] == CONTEXT
    status, reply = fetch(chat_url(router), chat_body(prompt, max_tokens=97))
    assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")


def test_a_connection_carries_streams_errors_and_replies_in_turn(router):
    connection = http.client.HTTPConnection(urlsplit(router.url).netloc)
    ports = set()
    for fields, status in [({"stream": True}, 200), ({"model": "x"}, 404), ({}, 200)]:
        connection.request("POST", "/v1/chat/completions", json.dumps(chat_body(**fields)))
        ports.add(connection.sock.getsockname()[1])
        response = connection.getresponse()
        response.read()
        assert response.status == status
    assert len(ports) == 1


def test_a_client_that_expects_100_continue_is_told_to_go_on_or_refused(router):
    def first_line(length):
        with socket.create_connection(("127.0.0.1", urlsplit(router.url).port), 10) as connection:
            head = f"POST /v1/completions HTTP/1.1\r\nContent-Length: {length}\r\n"
            connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            return connection.makefile().readline()

    assert first_line(1 << 20).startswith("HTTP/1.1 100")
    assert first_line(1 << 30).startswith("HTTP/1.1 413")


@pytest.mark.parametrize(("given", "kept"), [("trace-1", True), ("a b\t<c>", False)])
def test_a_request_id_is_kept_only_if_it_is_plain(router, given, kept):
    with Call(chat_url(router), chat_body(), {"X-Request-Id": given}) as call:
        request_id = call.response.headers["x-request-id"]
        assert json.load(call.response)["id"] == f"chatcmpl-{request_id}"
    assert (request_id == given) == kept


def test_probes_and_metrics_are_each_on_their_own_port(router):
    assert fetch(router.url + "/health")[0] == fetch(router.url + "/ready")[0] == 200
    assert fetch(router.url + "/metrics")[0] == 404
    chat(router)
    wait_for(router.is_idle, "earlier requests to be counted")
    before = router.metric("baton_completion_tokens_total")
    chat(router, max_tokens=7)
    wait_for(lambda: router.metric("baton_completion_tokens_total") == before + 7, "the count")
