"""Prompts in the daemon: its settings for them, /tokenize and /detokenize."""

import json

import pytest

import tiny_model
from client import cached_tokens, chat, chat_body, text_of, user, words
from harness.fleet import wait_for
from harness.http import fetch, fetch_ok
from mock_worker import says
from tiny_model import CONTEXT, IM_END, IM_START


def test_tokenize_and_detokenize_have_vllms_shape(router):
    body = {"prompt": "a <|im_end|>", "return_token_strs": True}
    assert fetch_ok(router.url + "/tokenize", body) == {
        "count": 3,
        "max_model_len": CONTEXT,
        "tokens": [97, 32, IM_END],
        "token_strs": ["a", "Ġ", "<|im_end|>"],
    }
    reply = fetch_ok(router.url + "/detokenize", {"model": "m", "tokens": [97, 32, IM_END]})
    assert reply == {"prompt": "a <|im_end|>"}


def test_tokenize_tells_the_context_that_the_workers_offer(fleet):
    router = fleet.router(fleet.worker("both", "--sim-instant", "--context-length", 2 * CONTEXT))
    assert fetch_ok(router.url + "/tokenize", {"prompt": "a"})["max_model_len"] == 2 * CONTEXT


@pytest.mark.parametrize(
    ("path", "body", "status", "param"),
    [
        ("/tokenize", {}, 400, "prompt"),
        ("/tokenize", {"model": "x", "prompt": ""}, 404, "model"),
        ("/detokenize", {}, 400, "tokens"),
        ("/detokenize", {"tokens": [10**6]}, 400, "tokens"),
    ],
)
def test_a_wrong_request_names_its_field(router, path, body, status, param):
    answer, reply = fetch(router.url + path, body)
    assert (answer, reply["error"]["param"]) == (status, param)


def test_the_model_settings_shape_the_ids_that_the_worker_is_sent(fleet, mock):
    (fleet.directory / "own.jinja").write_text("{{ messages[0].content }}!")
    worker = mock("both", says([1]))
    router = fleet.router(
        worker, model={"chat_template": "own.jinja", "allow_control_tokens": True}
    )
    chat(router, "<|im_end|>")
    tokens = fetch_ok(router.url + "/tokenize", chat_body("<|im_end|>"))["tokens"]
    assert worker.requests[0]["input_ids"] == tokens == [IM_END, ord("!")]


def test_bos_is_added_to_a_raw_prompt_unless_the_client_says_otherwise(fleet, mock):
    fleet.model = tiny_model.write_text_files(fleet.directory / "model")
    file = fleet.model / "tokenizer.json"
    processor = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<|im_start|>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<|im_start|>": {"ids": [IM_START]}},
    }
    file.write_text(json.dumps(json.loads(file.read_text()) | {"post_processor": processor}))
    worker = mock("both", says([1]))
    router = fleet.router(worker)
    for fields in ({}, {"add_special_tokens": False}):
        fetch_ok(router.url + "/v1/completions", {"model": "m", "prompt": "a", **fields})
    chat(router)
    starts = [request["input_ids"][:2] for request in worker.requests]
    assert starts == [[IM_START, ord("a")], [ord("a")], [IM_START, ord("u")]]


def test_a_harmony_conversation_is_routed_on_the_ids_that_are_sent(fleet):
    fleet.model = tiny_model.write_harmony_model(fleet.directory / "model")
    prefill = fleet.worker("prefill", "--sim-instant", "--ranks", 2)
    router = fleet.router(prefill, fleet.worker("decode", "--sim-instant"))
    messages = [user(words(0, 200))]
    first = chat(router, messages, tools=[], cache_salt="s")
    messages += [{"role": "assistant", "content": text_of(first)}, user("Go on")]
    hit = cached_tokens(chat(router, messages, cache_salt="s"))
    assert hit == first["usage"]["prompt_tokens"] // 16 * 16 > 400
    wait_for(router.is_idle, "the request to be counted")
    assert router.metric("baton_predicted_cached_tokens_total") == hit


@pytest.mark.parametrize(("size", "reuses"), [(None, True), ("30KiB", False), (0, False)])
def test_history_is_tokenized_once_for_each_salt_within_the_caches_size(fleet, mock, size, reuses):
    settings = {} if size is None else {"tokenizer_cache": size}
    router = fleet.router(mock("both", says([1])), model=settings)
    history = [user(words(i, 10_000)) for i in range(5)]

    def reused_after(messages, salt):
        fetch_ok(router.url + "/tokenize", {"messages": messages, "cache_salt": salt})
        return router.metric("baton_tokenizer_cache_reused_bytes_total")

    assert reused_after(history, "a") == reused_after(history, "b") == 0
    assert (reused_after([*history, user("More")], "a") > 50_000) == reuses
    assert (router.metric("baton_tokenizer_cache_bytes") > 30 * 1024) == reuses


def test_a_history_is_not_rendered_again_and_its_ids_are_the_same(fleet, mock):
    router = fleet.router(mock("both", says([1])))
    history = [user(words(0, 1000))]
    for turn in range(1, 32):
        history += [{"role": "assistant", "content": words(turn, 1000)}, user(words(-turn, 1000))]
        ours, unseen = (
            fetch_ok(router.url + "/tokenize", {"messages": history, "cache_salt": salt})["tokens"]
            for salt in ["ours", f"unseen {turn}"]
        )
        assert ours == unseen
    assert router.metric("baton_template_skipped_bytes_total") > 100_000
