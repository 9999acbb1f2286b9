"""What the engines are told for `response_format` and `tool_choice`. They are mocks here, and
tests/real_engines/test_grammars.py runs the same tags through xgrammar."""

import json

import pytest

import scripted
from client import chat, refused, text_of
from mock_worker import says
from scripted import CITY, TOOLS

AS_CITY = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
OPENED = {"chat_template_kwargs": {"opens_thinking": True}, "max_tokens": 200}
NAMED = {"type": "function", "function": {"name": "weather"}}


@pytest.fixture
def sglang(fleet, mock, agent_model):
    """A worker that says `output`, and a router in front of it."""

    def start(output, **info):
        fleet.model = agent_model
        worker = mock("both", says(output.encode()), **info)
        return worker, fleet.router(worker)

    return start


def last_tag(worker):
    return json.loads(worker.requests[-1]["sampling_params"]["structural_tag"])["format"]


def test_json_begins_where_the_reasoning_ends_and_lands_in_the_content(sglang):
    worker, router = sglang('Hm.\n</think>\n\n{"city": "Oslo"}')
    reply = chat(router, response_format=AS_CITY, **OPENED)
    assert (reply["choices"][0]["message"]["reasoning"], text_of(reply)) == (
        "Hm.",
        '{"city": "Oslo"}',
    )
    reasoning, _, answer = last_tag(worker)["elements"]
    assert (reasoning["begin"], reasoning["end"], answer["json_schema"]) == ("", "</think>", CITY)


def test_with_thinking_off_the_schema_goes_as_it_is(sglang):
    worker, router = sglang("{}")
    chat(router, response_format=AS_CITY, reasoning_effort="none")
    assert json.loads(worker.requests[0]["sampling_params"]["json_schema"]) == CITY


@pytest.mark.parametrize("choice", ["required", NAMED])
def test_a_forced_call_follows_the_reasoning_in_the_models_own_format(sglang, choice):
    worker, router = sglang("Hm.\n</think>\n" + scripted.call("weather", city="Oslo"))
    message = chat(router, tools=TOOLS, tool_choice=choice, **OPENED)["choices"][0]["message"]
    assert (message["reasoning"], message["tool_calls"][0]["function"]["name"]) == (
        "Hm.",
        "weather",
    )
    calls = last_tag(worker)["elements"][-1]
    assert (calls["stop_after_first"], calls["tags"][0]["content"]["json_schema"]) == (
        choice == NAMED,
        CITY,
    )


def test_none_forbids_the_marker_and_auto_needs_no_grammar(sglang):
    worker, router = sglang("Hi")
    chat(router, tools=TOOLS, tool_choice="none")
    assert last_tag(worker) == {"type": "any_text", "excludes": ["<tool_call>"]}
    chat(router, tools=TOOLS)
    assert "structural_tag" not in worker.requests[-1]["sampling_params"]


def test_a_worker_without_xgrammar_is_left_to_apply_it_on_its_own_route(sglang):
    worker, router = sglang("", grammar_backend="outlines")
    worker.script = lambda leg: leg.reply(400, {"message": "enough"})
    refused(router, response_format=AS_CITY)
    assert worker.heads[0][0] == "/v1/chat/completions"
    assert worker.requests[0]["response_format"] == AS_CITY


def test_a_worker_that_cannot_enforce_it_refuses_by_name(agent):
    assert refused(agent, tools=TOOLS, tool_choice="required")["param"] == "tool_choice"
    assert refused(agent, response_format=AS_CITY)["param"] == "response_format"


@pytest.mark.parametrize("kind", ["vllm", "trtllm"])
def test_the_other_engines_get_the_tag_along_with_token_ids(
    engine, serve, fleet, agent_model, kind
):
    fleet.model = agent_model
    worker = engine(kind, "both", settings={"guided_decoding": True} if kind == "trtllm" else {})
    chat(serve(worker), response_format=AS_CITY, **OPENED)
    assert "messages" not in worker.requests[0]
    assert "structural_tag" in json.dumps(worker.requests[0])


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_choice": "required"},
        {"tools": TOOLS, "tool_choice": "any"},
        {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "other"}}},
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(agent, fields):
    assert refused(agent, **fields)["param"] == "tool_choice"
