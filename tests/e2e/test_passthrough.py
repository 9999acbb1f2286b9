"""The client's body goes to the engine's own OpenAI route. The workers are mocks."""

import json

import pytest

import scripted
import tiny_model
from client import (
    cached_tokens,
    chat,
    chat_body,
    outlast_guesses,
    predicted_hit,
    refused,
    run_lines,
    sdk,
    start_chat,
    text_of,
    user,
    words,
)
from harness.http import fetch, fetch_ok
from mock_engine import render

PASSTHROUGH = {"mode": "passthrough"}
ENGINES_CALLS = {"tool_format": "none"}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"z": 1, "a": 2}}}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def paths(worker):
    return [path for path, _ in worker.heads]


@pytest.mark.parametrize("roles", [["both"], ["prefill", "decode"]], ids="+".join)
@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
def test_a_reply_has_our_names_and_the_true_hit_and_nothing_of_the_hand_off(
    engine, serve, kind, roles
):
    router = serve(*[engine(kind, role) for role in roles], model=PASSTHROUGH)
    with start_chat(router, words(0, 200), max_tokens=7, prompt_cache_key="k", top_k=None) as call:
        reply = json.load(call.response)
        assert reply["id"] == "chatcmpl-" + call.response.headers["x-request-id"]
    assert (reply["model"], text_of(reply), cached_tokens(reply)) == ("m", "one two", 0)
    assert "_params" not in json.dumps(reply)

    client = sdk(router.url)
    body = chat_body(words(0, 200), max_tokens=7, stream=True)
    assert all(chunk.usage is None for chunk in client.chat.completions.create(**body))
    *chunks, last = client.chat.completions.create(**body, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == "one two"
    assert last.usage.prompt_tokens_details.cached_tokens in (192, 208)
    assert client.completions.create(model="m", prompt="Hi", max_tokens=3).choices[0].text == "one"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tools": TOOLS}, "tools"),
        ({"bad_words": ["x"]}, "bad_words"),
        ({"bad_words": ["x"], "n": 2}, "bad_words"),
        (
            {"messages": [user([{"type": "text", "text": "See"}, IMAGE])]},
            "messages[0].content[1].type",
        ),
    ],
)
def test_what_tokens_mode_cannot_carry_goes_by_passthrough_as_it_was_written(
    engine, serve, fields, cause
):
    worker = engine("vllm", "both")
    router = serve(worker, model=ENGINES_CALLS, log_requests=True)
    chat(router)
    reply = chat(router, **fields)
    assert paths(worker) == ["/inference/v1/generate", "/v1/chat/completions"]
    assert json.dumps({key: worker.requests[1][key] for key in fields}) == json.dumps(fields)
    assert len(reply["choices"]) == fields.get("n", 1)
    router.wait_for_line("passthrough=")
    assert f" passthrough={cause} " in router.log()
    assert router.metric("baton_passthrough_requests_total") == 1


@pytest.mark.parametrize(
    ("kind", "fields", "param"),
    [
        ("vllm", {"stop_regex": "a+"}, "stop_regex"),
        ("vllm", {"tools": TOOLS, "ebnf": "root ::= x"}, "ebnf"),
        ("vllm", {"functions": [{"name": "f"}]}, "functions"),
        ("vllm", {"tools": TOOLS, "n": 3}, "n"),
        ("vllm", {"truncate_prompt_tokens": 5}, "truncate_prompt_tokens"),
        ("vllm", {"prompt_logprobs": 0}, "prompt_logprobs"),
        ("trtllm", {"bad_words": ["x"]}, "bad_words"),
        ("trtllm", {"tools": TOOLS, "n": 3}, "n"),
    ],
)
def test_a_field_that_a_pair_would_drop_is_refused_by_name(engine, serve, kind, fields, param):
    pair = engine(kind, "prefill"), engine(kind, "decode")
    error = refused(serve(*pair, model=ENGINES_CALLS), **fields)
    assert (error["param"], param in error["message"]) == (param, True)
    assert not pair[0].requests


def test_a_request_goes_only_to_the_workers_that_can_honour_it(engine, serve):
    prefill, decode, both = (engine("vllm", role) for role in ["prefill", "decode", "both"])
    router = serve(prefill, decode, both)
    for i in range(4):
        chat(router, words(i, 50), echo=True)
    assert (len(both.requests), prefill.requests) == (4, [])


def test_trtllms_logprobs_come_from_its_own_route(engine, serve):
    worker = engine("trtllm", "both")
    chat(serve(worker), logprobs=True, top_logprobs=2)
    assert (paths(worker), worker.requests[0]["top_logprobs"]) == (["/v1/chat/completions"], 2)


def test_a_chat_that_the_engine_renders_as_we_do_is_routed_by_its_cache(engine, serve):
    router = serve(engine("vllm", "both", ranks=4), model=PASSTHROUGH)
    chat(router, words(0, 200))
    outlast_guesses()
    assert predicted_hit(router, words(0, 200)) == (208, 208)
    with_image = [user([{"type": "text", "text": words(0, 200)}, IMAGE])]
    assert predicted_hit(router, with_image)[0] == 0


def test_a_chat_that_the_engine_renders_otherwise_gets_no_cache_credit(engine, serve):
    worker = engine(
        "vllm", "both", version="0.34.0", render=lambda messages: [1, *render(messages)]
    )
    router = serve(worker, model=ENGINES_CALLS)
    chat(router, words(0, 200))
    assert [predicted_hit(router, words(0, 200), tools=TOOLS)[0] for _ in range(2)] == [0, 0]
    assert router.log().count("get no cache credit until the two agree") == 1


def test_a_salt_on_trtllm_goes_by_its_chat_route_or_is_refused(engine, serve):
    pair = engine("trtllm", "prefill"), engine("trtllm", "decode")
    router = serve(*pair)
    chat(router, "Hi", cache_salt="a")
    for worker in pair:
        sent = worker.requests[0]
        assert (sent["cache_salt"], sent["prompt_token_ids"]) == ("a", render([user("Hi")]))

    body = {"model": "m", "prompt": "Hi"}
    status, reply = fetch(router.url + "/v1/completions", body | {"cache_salt": "a"})
    assert (status, reply["error"]["param"]) == (400, "cache_salt")
    assert fetch_ok(router.url + "/v1/completions", body)


def test_gpt_oss_with_a_salt_and_no_tools_needs_a_trtllm_that_is_vouched_for(
    engine, serve, fleet, tmp_path
):
    fleet.model = tiny_model.write_harmony_model(tmp_path / "model")
    doubtful = engine("trtllm", "both")
    vouched = engine("trtllm", "both", settings={"honours_salt": True})
    fields = {"cache_salt": "a", "tools": []}
    error = refused(serve(doubtful), **fields)
    assert (error["param"], "honours_salt" in error["message"]) == ("cache_salt", True)

    router = serve(doubtful, vouched)
    messages = [user(words(0, 200))]
    chat(router, messages, **fields)
    outlast_guesses()
    predicted, reported = predicted_hit(router, messages, **fields)
    assert predicted == reported > 200
    assert predicted_hit(router, messages, cache_salt="b", tools=[]) == (0, 0)
    assert not doubtful.requests

    sent = vouched.requests[0]
    (plain,) = run_lines(["tokenize", "--model", fleet.model], [{"messages": messages}])
    assert (sent["prompt_token_ids"], "tools" in sent) == (plain["ids"], False)


@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
def test_the_models_sampling_defaults_go_along(engine, serve, fleet, tmp_path, kind):
    fleet.model = tiny_model.write_text_files(tmp_path / "model")
    (fleet.model / "generation_config.json").write_text('{"temperature": 0.6, "top_k": 20}')
    worker = engine(kind, "both")
    router = serve(worker, model=PASSTHROUGH)
    chat(router, temperature=None)
    chat(router, top_p=0)
    settings = [(leg["temperature"], leg["top_p"], leg["top_k"]) for leg in worker.requests]
    assert settings == [(0.6, 1, 20), (0, 1, 1)]


@pytest.mark.parametrize("takes_ids", [True, False])
def test_a_chat_gets_cache_credit_at_once_only_from_a_vllm_that_uses_our_ids(
    engine, serve, takes_ids
):
    traits = {"takes_chat_ids": takes_ids, "render": lambda messages: [1, *render(messages)]}
    router = serve(engine("vllm", "both", **traits), model=ENGINES_CALLS)
    chat(router, words(0, 200))
    assert predicted_hit(router, words(0, 200), tools=TOOLS) == (
        (208, 208) if takes_ids else (0, 0)
    )


def test_a_forced_call_on_trtllm_goes_without_our_ids_and_never_to_a_pair(engine, serve):
    fields = {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "f"}}}
    worker = engine("trtllm", "both")
    assert text_of(chat(serve(worker, model=ENGINES_CALLS), **fields))
    pair = engine("trtllm", "prefill"), engine("trtllm", "decode")
    assert refused(serve(*pair, model=ENGINES_CALLS), **fields)["param"] == "tool_choice"


@pytest.mark.parametrize("thinks", [True, False])
def test_trtllm_is_told_whether_our_ids_have_opened_the_reasoning(
    engine, serve, fleet, tmp_path, thinks
):
    fleet.model = scripted.write_model(tmp_path / "model")
    opening = "{{ '<think>' if think else '<think></think>' }}"
    template = tiny_model.CHAT_TEMPLATE + opening
    (tmp_path / "template.jinja").write_text(template)
    model = PASSTHROUGH | {"chat_template": "template.jinja", "reasoning_format": "think"}
    both, decode = engine("trtllm", "both"), engine("trtllm", "decode")
    new, old = (
        engine("trtllm", "prefill", more_params=p) for p in [{"resolved_thinking": None}, {}]
    )
    for workers in [[both], [new, decode], [old, decode]]:
        chat(serve(*workers, model=model), chat_template_kwargs={"think": thinks})

    told = dict.fromkeys(["think", "thinking", "enable_thinking"], thinks)
    assert both.requests[0]["chat_template_kwargs"] == told
    modes = [leg["disaggregated_params"].get("resolved_thinking") for leg in decode.requests]
    assert modes == [thinks, None]


def test_trtllms_generation_gets_contexts_ids_for_an_image_and_no_hints_for_a_router(engine, serve):
    prefill, decode = engine("trtllm", "prefill"), engine("trtllm", "decode")
    messages = [user([{"type": "text", "text": "See"}, IMAGE])]
    chat(
        serve(prefill, decode), messages, conversation_params={"conversation_id": "a"}, kv_hints={}
    )
    assert "prompt_token_ids" not in prefill.requests[0]
    assert decode.requests[0]["prompt_token_ids"] == render(messages)
